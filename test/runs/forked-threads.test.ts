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
    agents: { agent: iterativeAgent(TOOLS) },
  },
});

const invoke = async (fields) => (await service.api.invoke({ active_tool_set: TOOLS, ...fields })).body;

/** The ids of calls are left out, because only the run that was given an id by the model sends that one back. */
const lastSent = () =>
  service.model.requests
    .at(-1)
    .messages.map(({ role, content, tool_calls }) => [role, content, tool_calls?.map((call) => call.function)]);

async function forkBeforeModel(run) {
  const { items } = await service.api.read(run, "/checkpoints");
  const { checkpoint_id } = items.find(({ next }) => next.includes("model"));
  return invoke({ from: { invocation_id: run.invocation_id, checkpoint_id } });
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
  const turn = await invoke({ thread_id, input: "Next." });
  const inThread = lastSent();
  expect(JSON.stringify(inThread)).toMatch(given.sees);

  service.model.requests.length = 0;
  const fork = await forkBeforeModel(turn);
  expect([fork.status, lastSent()]).toEqual(["succeeded", inThread]);

  await eraseAllBefore(fork);
  expect((await service.api.read(turn)).erased_at).not.toBeNull();
  service.model.requests.length = 0;
  expect([(await forkBeforeModel(fork)).status, lastSent()]).toEqual(["succeeded", inThread]);
});
