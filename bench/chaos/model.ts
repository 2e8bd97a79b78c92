import type { ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { obedientModel } from "../../test/support/graph-judge/world.ts";
import { respond } from "../../test/support/loopback.ts";
import type { Dice } from "./dice.ts";
import { deedOf, LONGEST_CALL_MS, type Stage, tryCounter } from "./stage.ts";

const ERROR_SHARE = 0.02;

type Call = { name: string; arguments: Record<string, unknown> };
type Message = {
  role: string;
  content: string;
  tool_call_id?: string;
  tool_calls?: { id: string; function: { name: string; arguments: string } }[];
};

/** A prompt is the agent's role and name. This gives the calls of its next turn, or else its answer. */
function scriptedTurn(messages: Message[], dice: Dice): Call[] | string {
  const [role, agent] = String(messages[0].content).split(/\s/);
  const run = messages[1].content;
  const turn = messages.filter((message) => message.role === "assistant").length;
  if (role === "critic") return '{"approved":true}';
  const call = (name: string, more = {}) => ({ name, arguments: { run, agent, amount: 10, ...more } });
  const sometimes = (name: string, share: number) => (dice(run, agent, name) < share ? [call(name)] : []);
  const scripts: Record<string, Call[][]> = {
    boss: [["delegate_to_panel", "delegate_to_own"].map((name) => ({ name, arguments: { task: run } }))],
    worker: [
      [call("look"), call("note"), ...sometimes("wipe", 0.1)],
      [call("send"), ...sometimes("pay", 0.4)],
    ],
    clerk: [
      [call("note"), call("build", { part: 1 }), call("build", { part: 2 })],
      [call("send"), ...sometimes("build", 0.3), ...sometimes("refund", 0.7), ...sometimes("purge", 0.7)],
    ],
  };
  return scripts[role][turn] ?? '{"vote":"yes"}';
}

/** What the conversation gives as the result of each call of `build`. */
function buildResultsIn(messages: Message[]) {
  return messages.flatMap(({ tool_calls = [] }, index) =>
    tool_calls
      .filter((call) => call.function.name === "build")
      .map((call) => ({
        deed: deedOf("build", JSON.parse(call.function.arguments)),
        text: String(messages.slice(index).find(({ tool_call_id }) => tool_call_id === call.id)?.content),
      })),
  );
}

/** The model of every agent. It notes in `askedAt` when it first asked for each deed. */
export function scriptedModel(stage: Stage, askedAt: Map<string, number>) {
  const nextTry = tryCounter();
  return async (response: ServerResponse, { messages }: { messages: Message[] }) => {
    const isGraphs = messages[0].role === "user";
    const question = JSON.stringify([messages[0].content, messages[1]?.content, messages.length]);
    for (const result of buildResultsIn(messages)) stage.logbook.of(messages[1].content).told.push(result);
    await sleep(stage.dice(question) * LONGEST_CALL_MS);
    if (stage.fails(ERROR_SHARE, question, "error") && nextTry(question) === 1)
      return respond(response, { status: 503 });
    const turn = isGraphs ? obedientModel({ input: messages[0].content }).calls : scriptedTurn(messages, stage.dice);
    const calls = typeof turn === "string" ? [] : turn;
    for (const deed of calls.map((call) => deedOf(call.name, call.arguments)))
      if (!askedAt.has(deed)) askedAt.set(deed, performance.now());
    const tool_calls = calls.map(({ name, arguments: args }) => ({
      id: "call_0",
      type: "function",
      function: { name, arguments: JSON.stringify(args) },
    }));
    const message = { role: "assistant", ...(calls.length > 0 ? { content: null, tool_calls } : { content: turn }) };
    respond(response, { body: { choices: [{ message, finish_reason: calls.length > 0 ? "tool_calls" : "stop" }] } });
  };
}
