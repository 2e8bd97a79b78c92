import { describe, expect, test } from "vitest";
import { createCodec } from "../../src/store/codec.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { canDump, readableDump } from "../support/dump.ts";
import { hasPostgres } from "../support/postgres.ts";
import { eventually } from "../support/store.ts";

const TOOLS = ["look", "pay", "remember", "recall"];
const service = shareDeployment({
  registry: {
    tools: { look: httpTool("look", { effect: "read" }), pay: httpTool("pay", { approval: "always" }) },
    agents: { agent: iterativeAgent(["look", "pay"], { memory_profile: { long_term: true } }) },
  },
  env: ({ TOOL_URL }) => ({ CALLBACK_ALLOWED_ORIGINS: TOOL_URL, EVENTS_URL: `${TOOL_URL}/events` }),
});

type Run = { invocation_id: string };
const run = async (fields: object = {}) =>
  service.api.rested((await service.api.invoke({ active_tool_set: TOOLS, ...fields })).body);
const erase = (path: string) => service.api.send("DELETE", `/v1/${path}`);
const isErased = async (of: Run) => (await service.api.read(of)).erased_at !== null;

async function forkOf({ invocation_id }: Run, fields: object = {}) {
  const [{ checkpoint_id }] = (await service.api.read(invocation_id, "/checkpoints")).items;
  return run({ from: { invocation_id, checkpoint_id }, ...fields });
}

function remember(text: string, fields: object) {
  service.model.script(callsInTurn([["remember", { text }]]));
  return run(fields);
}

async function recall(subject_id: string): Promise<string> {
  service.model.script(callsInTurn([["recall"]]));
  return (await run({ subject_id })).output;
}

describe("erasure", () => {
  test.skipIf(!canDump)("leaves none of the subject's text in pg_dump, and every chain still verifies", async () => {
    const places = [
      "input",
      "metadata",
      "callback",
      "argument",
      "result",
      "refusal",
      "memory",
      "comment",
      "edit",
      "output",
      "long",
    ];
    service.tools.handle(({ path }) =>
      path === "/look" ? { body: "private-result" } : { status: 400, body: "private-echo" },
    );
    const calls = callsInTurn([
      ["look", { a: "private-argument" }],
      ["nothing", { a: "private-refusal" }],
      ["remember", { text: "private-memory" }],
      ["pay"],
    ]);
    service.model.script((request) =>
      request.turn === 0 && request.input === "private-input" ? calls(request) : "private-output",
    );
    const paused = await run({
      subject_id: "s",
      thread_id: "of-s",
      input: "private-input",
      metadata: { a: "private-metadata" },
      callback_url: `${service.tools.url}/private-callback`,
    });
    await service.api.decide(paused.approvals[0], {
      decision: "edit",
      arguments: { a: "private-edit" },
      comment: "private-comment",
    });
    const later = await run({ thread_id: "of-s", input: "private-long ".repeat(2000) });
    const runs = [paused, later, await forkOf(later, { subject_id: "another" })];
    service.model.script(() => "ok");
    await run({ subject_id: "bystander", input: "kept-input" });
    const heads = await Promise.all(runs.map(async (each) => (await service.api.read(each)).audit_head));
    const before = await readableDump(service.database.url);
    expect(places.filter((place) => !before.includes(`private-${place}`))).toEqual([]);

    const { body } = await erase("subjects/s");
    expect(body.erased).toBe(3);
    expect(body.trace_ids.sort()).toEqual(runs.map(({ trace_id }) => trace_id).sort());
    const after = await readableDump(service.database.url);
    expect([after.match(/private-\w+/g), after.includes("kept-input")]).toEqual([null, true]);
    expect(await Promise.all(runs.map((each) => service.api.read(each, "/audit")))).toEqual(
      heads.map((head) => ({ valid: true, head })),
    );
  });

  test("of an invocation takes its forks and memories, and its id stays used", async () => {
    const fields = { invocation_id: "gone", subject_id: "p" };
    const other = await remember("likes tea", { subject_id: "p" });
    const original = await remember("likes coffee", fields);
    const fork = await forkOf(await forkOf(original));
    const { body } = await erase("invocations/gone");
    expect([body.erased, await isErased(fork), await isErased(other)]).toEqual([3, true, false]);
    expect(await service.api.read("gone")).toMatchObject({
      status: "succeeded",
      output: null,
      audit_head: original.audit_head,
    });
    expect(await service.api.read("gone", "/audit")).toMatchObject({ valid: true });
    expect((await recall("p")).match(/likes \w+/g)).toEqual(["likes tea"]);
    expect(await service.api.invoke({ ...fields, active_tool_set: TOOLS })).toMatchObject({
      status: 409,
      body: { code: "invocation_conflict" },
    });
    expect(await service.api.invoke({ from: { invocation_id: "gone", checkpoint_id: "any" } })).toMatchObject({
      status: 409,
      body: { code: "erased" },
    });
    expect((await erase("invocations/gone")).body).toEqual({ ...body, erased: 0 });
  });

  test("of a thread takes every turn, never one alone, and the thread starts afresh in its old mode", async () => {
    const first = await remember("likes milk", { thread_id: "t", subject_id: "q", deployment_mode: "air-gapped" });
    await run({ thread_id: "t" });
    expect(await erase(`invocations/${first.invocation_id}`)).toMatchObject({
      status: 409,
      body: { code: "not_erasable" },
    });
    expect((await erase("threads/t")).body.erased).toBe(2);
    expect(await recall("q")).not.toContain("milk");
    service.model.script(({ messages }) => `${messages.length} messages`);
    expect(await run({ thread_id: "t" })).toMatchObject({ output: "2 messages", deployment_mode: "air-gapped" });
  });

  test("is refused whole while one of the runs is live", async () => {
    const ended = await run({ subject_id: "busy" });
    service.model.script(callsInTurn([["pay"]]));
    const waiting = await run({ subject_id: "busy" });
    expect(await erase("subjects/busy")).toMatchObject({ status: 409, body: { code: "not_erasable" } });
    expect(await isErased(ended)).toBe(false);
    await service.api.cancel(waiting);
    expect((await erase("subjects/busy")).body.erased).toBe(2);
    expect((await service.api.get(`/v1/approvals/${waiting.approvals[0].approval_id}`)).status).toBe(404);
    expect((await erase("subjects/nobody")).status).toBe(404);
  });
});

describe.skipIf(!hasPostgres)("the audit", () => {
  const RUN = "(select id from synedrix.runs where invocation_id = $1)";
  type Change = string | ((invocationId: string) => Promise<void>);
  const codec = createCodec([]);
  /** It goes through the codec, because longer content is stored deflated. */
  const replacing = (column: string, from: string, to: string) => async (invocationId: string) => {
    const ofRun = `run_id = ${RUN} and ${column} is not null`;
    const rows = await service.database.query(`select revision, ${column} from synedrix.journal where ${ofRun}`, [
      invocationId,
    ]);
    for (const row of rows) {
      const text = codec.open(row[column], "");
      if (!text.includes(from)) continue;
      await service.database.query(`update synedrix.journal set ${column} = $3 where ${ofRun} and revision = $2`, [
        invocationId,
        row.revision,
        codec.seal(text.replaceAll(from, to), ""),
      ]);
    }
  };
  const audited = async (...changes: Change[]) => {
    service.model.script(callsInTurn([["look", { amount: 100 }]]));
    const envelope = await run();
    for (const change of changes) {
      if (typeof change === "string") await service.database.query(change, [envelope.invocation_id]);
      else await change(envelope.invocation_id);
    }
    return { envelope, audit: await service.api.read(envelope, "/audit") };
  };

  test("names the event that was changed", async () => {
    const { envelope, audit } = await audited(replacing("events", '"amount":100', '"amount":1'));
    const { items } = await service.api.read(envelope, "/events");
    const { seq } = items.find(({ type }: { type: string }) => type === "tool.requested");
    expect(audit).toEqual({ valid: false, head: envelope.audit_head, first_bad_seq: seq });
  });

  test.each([
    ["changed state", replacing("state", "Go.", "No.")],
    ["a changed note of the runtime's", replacing("events", '"step":"', '"step":"x')],
    [
      "a changed type",
      `update synedrix.journal set links = replace(links, 'tool.started', 'node.started') where run_id = ${RUN}`,
    ],
    ["a removed commit", `delete from synedrix.journal where run_id = ${RUN} and revision = 2`],
    ["emptied content", `update synedrix.journal set events = null where run_id = ${RUN} and revision = 2`],
    ["damaged content", `update synedrix.journal set events = '\\x09' where run_id = ${RUN} and revision = 2`],
    ["a dropped tail", `delete from synedrix.journal where run_id = ${RUN} and links like '%invocation.ended%'`],
    ["a dropped log", `delete from synedrix.journal where run_id = ${RUN}`],
    ["a changed status", "update synedrix.runs set status = 'failed' where invocation_id = $1"],
    [
      "reordered commits",
      `update synedrix.journal set revision = revision - 5 where run_id = ${RUN} and revision in (2, 3)`,
      `update synedrix.journal set revision = -revision where run_id = ${RUN} and revision < 0`,
    ],
    [
      "events reordered within a commit",
      `update synedrix.journal set links = regexp_replace(links, '^([^,]+),([^,]+)', '\\2,\\1') where run_id = ${RUN} and revision = 1`,
    ],
  ])("finds %s", async (_name, ...changes) => {
    expect((await audited(...changes)).audit).toMatchObject({ valid: false, first_bad_seq: expect.any(Number) });
  });

  test("still finds a removed commit after erasure", async () => {
    const { envelope } = await audited(`delete from synedrix.journal where run_id = ${RUN} and revision = 2`);
    await erase(`invocations/${envelope.invocation_id}`);
    expect(await service.api.read(envelope, "/audit")).toMatchObject({ valid: false });
  });
});

test.skipIf(!hasPostgres)(
  "retention erases old runs and whole old threads, and keeps waiting runs and memories",
  async () => {
    const old = [
      await remember("likes rain", { subject_id: "r" }),
      await run({ thread_id: "old" }),
      await run({ thread_id: "old" }),
    ];
    const oldTurnOfLiveThread = await run({ thread_id: "live" });
    service.model.script(callsInTurn([["pay"]]));
    const waiting = await run();
    await service.database.query(
      `update synedrix.runs set created_at = created_at - interval '3 days', ended_at = ended_at - interval '3 days'
     where invocation_id = any($1)`,
      [[...old, oldTurnOfLiveThread, waiting].map(({ invocation_id }) => invocation_id)],
    );
    service.model.script(() => "ok");
    const kept = [oldTurnOfLiveThread, waiting, await run({ thread_id: "live" }), await run()];

    await service.start({ RETENTION_DAYS: "2" });
    await eventually(async () => expect(await Promise.all(old.map(isErased))).not.toContain(false));
    expect(await Promise.all(kept.map(isErased))).not.toContain(true);
    expect(await service.api.read(old[0], "/audit")).toMatchObject({ valid: true });
    expect(await recall("r")).toContain("likes rain");
    await erase("subjects/r");
    expect(await recall("r")).not.toContain("likes rain");
  },
);
