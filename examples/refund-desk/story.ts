import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../src/contract/errors.ts";
import { GRAPHS_DIR, openDesk } from "./desk.ts";
import { type Narrator, SCENES } from "./scenes.ts";

/** Plays the scenes until one does not go as it is told, and gives the exit code. */
export async function tellStory(print: (line: string) => void, graphsDir = GRAPHS_DIR): Promise<0 | 1> {
  const desk = await openDesk(graphsDir);
  const check = (claim: string, actual: unknown, expected: unknown) => {
    if (!isDeepStrictEqual(actual, expected))
      throw new Error(`${claim}\n  expected ${JSON.stringify(expected)}\n   but got ${JSON.stringify(actual)}`);
  };
  const story: Narrator = {
    says(sentence, actual, expected) {
      check(sentence, actual, expected);
      print(`  ${sentence}`);
    },
    received(...lines) {
      const received = desk.takeReceived();
      check("The stand-ins received what the story says.", received, lines);
      for (const line of received.length > 0 ? received : ["nothing paid, nothing mailed"]) print(`      > ${line}`);
    },
  };
  try {
    for (const [title, play] of Object.entries(SCENES)) {
      print(`\n${title}.`);
      await play(desk, story);
    }
    check("Nothing else was paid or mailed.", desk.takeReceived(), []);
    return 0;
  } catch (error) {
    print(`  NOT SO: ${messageOf(error)}`);
    return 1;
  } finally {
    await desk.close();
  }
}
