import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { GRAPHS_DIR } from "../../examples/refund-desk/desk.ts";
import { SCENES } from "../../examples/refund-desk/scenes.ts";
import { tellStory } from "../../examples/refund-desk/story.ts";
import { scratchFolder } from "../support/scratch-folder.ts";

async function told(graphsDir?: string) {
  const lines: string[] = [];
  const code = await tellStory((line) => lines.push(line), graphsDir);
  return { code, story: lines.join("\n") };
}

test("every scene goes as the story says", { timeout: 180_000 }, async () => {
  const { code, story } = await told();
  expect(code, story).toBe(0);
  for (const title of Object.keys(SCENES)) expect(story).toContain(title);
});

test("the story fails when the stand-ins receive something else", { timeout: 180_000 }, async () => {
  const folder = scratchFolder();
  cpSync(GRAPHS_DIR, folder, { recursive: true });
  const actions = join(folder, "actions.yaml");
  // The run still succeeds, but the payment API refuses a JSON body.
  writeFileSync(actions, readFileSync(actions, "utf8").replace("body: form", "body: json"));
  expect(await told(folder)).toEqual({
    code: 1,
    story: expect.stringMatching(/NOT SO: The stand-ins received.*\n.*paid 20 USD.*\n.*could not refund/),
  });
});
