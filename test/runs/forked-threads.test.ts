import { randomUUID } from "node:crypto";
import { expect, onTestFinished, test } from "vitest";
import { createCodec } from "../../src/store/codec.ts";
import { eraseEndedBefore } from "../../src/store/erasure.ts";
import { createStore } from "../../src/store/store.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { hasPostgres } from "../support/postgres.ts";
import { attached, samplePdf } from "../support/sample-files.ts";
import { openWith } from "../support/store.ts";

const TOOLS = ["send", "pay"];
const TOO_LONG = { status: 400, body: { error: { code: "context_length_exceeded" } } };
const service = shareDeployment({
  registry: {
    tools: { send: httpTool("send"), pay: httpTool("pay", { approval: "always" }) },
    agents: { agent: iterativeAgent(TOOLS), nested: iterativeAgent(TOOLS, { graph: "nested.ts" }) },
  },
  files: {
    "nested.ts": `import { Annotation, START, StateGraph } from "@langchain/langgraph";
      const chat = Annotation({ reducer: (old, added) => ({ lines: [...old.lines, ...added] }), default: () => ({ lines: [] }) });
      export const toInput = (content) => ({ chat: [{ role: "user", content }] });
      export const toOutput = () => "ok";
      export default ({ model, tools }) => new StateGraph(Annotation.Root({ chat }))
        .addSequence({
          async model({ chat }) {
            const { content, tool_calls } = await model.bindTools(tools).invoke(chat.lines);
            return { chat: [{ role: "assistant", content, tool_calls }] };
          },
          async act({ chat }) {
            for (const call of chat.lines.at(-1).tool_calls) await tools.find(({ name }) => name === call.name).invoke(call);
            return {};
          },
        })
        .addEdge(START, "model");`,
  },
});

const invoke = async (fields) => (await service.api.invoke({ active_tool_set: TOOLS, ...fields })).body;

/** The ids of calls are left out, because only the run that was given an id by the model sends that one back. */
const lastSent = () =>
  service.model.requests
    .at(-1)
    .messages.map(({ role, content, tool_calls }) => [role, content, tool_calls?.map((call) => call.function)]);

async function forkBeforeModel(run, { agent_id = "agent", update = undefined } = {}) {
  const { items } = await service.api.read(run, "/checkpoints");
  const { checkpoint_id } = items.find(({ next }) => next.includes("model"));
  const state = update?.((await service.api.read(run, `/checkpoints/${checkpoint_id}`)).state);
  return invoke({ agent_id, from: { invocation_id: run.invocation_id, checkpoint_id, state } });
}

async function eraseAllBefore(run) {
  const database = await openWith({ databaseUrl: service.database.url });
  onTestFinished(() => database.close());
  await eraseEndedBefore(createStore(database, createCodec([]), { withJobs: false }), new Date(run.ended_at));
}

test.skipIf(!hasPostgres).each([
  {
    left: "an input that overflowed",
    sees: /test\.",null\],\["user","Next\."/,
    async firstTurn(thread_id) {
      service.model.script(() => TOO_LONG);
      await invoke({ thread_id });
    },
  },
  {
    left: "a file that the server refused",
    sees: /attachment has been left out/,
    async firstTurn(thread_id) {
      service.model.script(() => ({ status: 400, body: { error: { message: "No PDFs." } } }));
      await invoke({ thread_id, attachments: [attached(samplePdf())] });
    },
  },
  {
    left: "a result that overflowed",
    sees: /result was too long/,
    async firstTurn(thread_id) {
      service.model.script(({ turn }) => (turn === 0 ? { calls: [{ name: "send", arguments: {} }] } : TOO_LONG));
      await invoke({ thread_id });
    },
  },
  {
    left: "an open call that took effect",
    sees: /receipt 7/,
    async firstTurn(thread_id) {
      service.tools.handle(() => ({ body: "receipt 7" }));
      service.model.script(callsInTurn([["send"], ["pay"]]));
      await service.api.cancel(await invoke({ thread_id }));
    },
  },
  {
    left: "an open call that a graph keeps deep in its state",
    agent_id: "nested",
    sees: /receipt 8/,
    async firstTurn(thread_id) {
      service.tools.handle(() => ({ body: "receipt 8" }));
      service.model.script(callsInTurn([["send"]]));
      await invoke({ agent_id: "nested", thread_id });
    },
  },
  {
    left: "an edited call that was cut off",
    sees: /amount\\":5.*whether it took effect is unknown/,
    async firstTurn(thread_id) {
      service.tools.handle(({ closed }) => closed);
      service.model.script(callsInTurn([["pay", { amount: 900 }]]));
      const paused = await invoke({ thread_id });
      const deciding = service.api.decide(paused.approvals[0], { decision: "edit", arguments: { amount: 5 } });
      await service.tools.waitFor(({ path }) => path === "/pay");
      await service.api.cancel(paused);
      await deciding;
    },
  },
])("a fork tells the model of $left what its thread did, even once the thread is erased", async (given) => {
  const thread_id = randomUUID();
  await given.firstTurn(thread_id);
  service.model.script(() => "ok");
  const turn = await invoke({ agent_id: given.agent_id ?? "agent", thread_id, input: "Next." });
  const inThread = lastSent();
  expect(JSON.stringify(inThread)).toMatch(given.sees);

  service.model.requests.length = 0;
  const fork = await forkBeforeModel(turn, given);
  expect([fork.status, lastSent()]).toEqual(["succeeded", inThread]);

  await eraseAllBefore(fork);
  expect((await service.api.read(turn)).erased_at).not.toBeNull();
  service.model.requests.length = 0;
  expect([(await forkBeforeModel(fork, given)).status, lastSent()]).toEqual(["succeeded", inThread]);
});

test("a message that a fork replaces is sent as it was written, whatever became of the one before", async () => {
  const thread_id = randomUUID();
  service.model.script(({ turn }) =>
    turn === 0 ? { calls: [{ name: "pay", arguments: { amount: 900 } }] } : TOO_LONG,
  );
  await service.api.decide((await invoke({ thread_id })).approvals[0], { decision: "edit", arguments: { amount: 5 } });
  service.model.script(() => "ok");
  const turn = await invoke({ thread_id, input: "Next." });
  const fork = await forkBeforeModel(turn);
  expect(JSON.stringify(lastSent())).toMatch(/amount\\":5.*result was too long/);

  const update = ({ messages: [, request, result] }) => ({
    messages: [
      { ...request, tool_calls: [{ ...request.tool_calls[0], args: { amount: 777 } }] },
      { ...result, content: "A summary." },
    ],
  });
  for (const original of [turn, fork]) {
    service.model.requests.length = 0;
    await forkBeforeModel(original, { update });
    expect(JSON.stringify(lastSent())).toMatch(/amount\\":777.*A summary/);
  }
});

test.skipIf(!hasPostgres)("a fork that copies large results of open calls is a heavy run", async () => {
  const thread_id = randomUUID();
  service.tools.handle(() => ({ body: "x".repeat(60_000) }));
  service.model.script(callsInTurn([...[1, 2, 3, 4, 5].map((to) => ["send", { to }]), ["pay"]]));
  await service.api.cancel(await invoke({ thread_id }));
  service.model.script(() => "ok");
  const fork = await forkBeforeModel(await invoke({ thread_id, input: "Next." }));
  expect(fork.status).toBe("succeeded");
  expect(lastSent().filter(([, content]) => content?.length === 60_000)).toHaveLength(5);
  const sql = "select weight, listed_weight from synedrix.runs where invocation_id = $1";
  const [{ weight, listed_weight }] = await service.database.query(sql, [fork.invocation_id]);
  expect([weight > 300_000, listed_weight < 1000]).toEqual([true, true]);
});
