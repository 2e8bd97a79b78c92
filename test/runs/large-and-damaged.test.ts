import { randomUUID } from "node:crypto";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { MemoryBudget } from "../../src/policy/memory-budget.ts";
import { createCodec } from "../../src/store/codec.ts";
import { claimQueued } from "../../src/store/leases.ts";
import { StateLog } from "../../src/store/state/state-log.ts";
import { createStore } from "../../src/store/store.ts";
import { ASYNC, invocation } from "../support/api.ts";
import { holdModel } from "../support/callers.ts";
import { command } from "../support/command.ts";
import { callsInTurn, deploy, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import type { Body } from "../support/dialects.ts";
import { hasPostgres } from "../support/postgres.ts";
import { openWith } from "../support/store.ts";

const rows = (count: number) => Array.from({ length: count }, (_, id) => ({ id, tags: ["a"] }));
const OF_RUN = "run_id = (select id from synedrix.runs where invocation_id = $1)";
const registry = {
  tools: { pay: httpTool("pay", { approval: "always" }) },
  agents: { agent: iterativeAgent(["pay"]), hasty: iterativeAgent(["pay"], { approval_ttl_ms: 1 }) },
};

describe.skipIf(!hasPostgres)("in the service", () => {
  const service = shareDeployment({ registry, env: { MAX_BODY_BYTES: String(32 * 2 ** 20) } });
  const pause = async (fields: object = {}) => {
    service.model.script(callsInTurn([["pay", { amount: 1 }]]));
    return (await service.api.invoke({ active_tool_set: ["pay"], ...fields })).body;
  };
  const list = async (query: string) => (await service.api.get(`/v1/${query}`)).body;

  test("a large input is whole after a pause, in a later turn, in a fork and in the audit", async () => {
    const [input, thread_id] = [{ rows: rows(3000), ["__proto__"]: 1 }, randomUUID()];
    const paused = await pause({ input, thread_id });
    expect((await service.api.decide(paused.approvals[0])).body.status).toBe("succeeded");
    service.model.script(() => "ok");
    expect((await service.api.invoke({ thread_id })).body.status).toBe("succeeded");
    const { checkpoint_id } = (await service.api.read(paused, "/checkpoints")).items.at(-1);
    const { body: fork } = await service.api.invoke({ from: { invocation_id: paused.invocation_id, checkpoint_id } });
    const sent = service.model.requests.map(({ messages }) => messages[1]?.content === JSON.stringify(input));
    expect(sent).toEqual([true, true, true, true]);
    const [last] = (await service.api.read(fork, "/checkpoints")).items;
    const { state } = await service.api.read(fork, `/checkpoints/${last.checkpoint_id}`);
    expect(JSON.stringify(state.input)).toBe(JSON.stringify(input));
    expect((await service.api.read(paused, "/audit")).valid).toBe(true);
  });

  test("the lists give all their fields without reading a large input", async () => {
    const paused = await pause({ input: rows(3000), untrusted_input: "x".repeat(70_000), metadata: { a: 1 } });
    const sql = `update synedrix.journal set events = '\\x01' where revision = 1 and ${OF_RUN}`;
    await service.database.query(sql, [paused.invocation_id]);
    expect((await list("invocations?limit=1")).items).toEqual([paused]);
    expect((await list("approvals?limit=1")).items).toEqual(paused.approvals);
    expect((await list("actions?limit=1")).items).toMatchObject([{ arguments: { amount: 1 } }]);
    expect((await service.api.read(paused, "/audit")).valid).toBe(false);
  });

  test("a large input that the last release accepted is weighed when it is indexed", async () => {
    const { body } = await service.api.invoke({ input: rows(3000) });
    const weights = () =>
      service.database.query("select weight from synedrix.runs where invocation_id = $1", [body.invocation_id]);
    const before = await weights();
    await service.database.query(
      `with brief as (delete from synedrix.briefs where ${OF_RUN}),
       run as (update synedrix.runs set weight = null, listed_weight = null where invocation_id = $1 returning id)
       insert into synedrix.unindexed select id, 0, 1 from run`,
      [body.invocation_id],
    );
    expect((await list("invocations?limit=1")).items).toEqual([body]);
    await vi.waitFor(async () => expect(await weights()).toEqual(before), 20_000);
    expect((await list("invocations?limit=1")).items).toEqual([body]);
  });

  test("a page with much metadata ends early, and the next page has the rest", async () => {
    const fields = { correlation_id: "wordy", metadata: { text: "x".repeat(4_500_000) } };
    for (const invocation_id of ["w1", "w2", "w3"]) await service.api.invoke({ ...fields, invocation_id });
    const idsOf = ({ items }: Body) => items.map(({ invocation_id }: Body) => invocation_id);
    const first = await list("invocations?correlation_id=wordy");
    const second = await list(`invocations?correlation_id=wordy&cursor=${first.next_cursor}`);
    expect([idsOf(first), idsOf(second), second.next_cursor]).toEqual([["w3", "w2"], ["w1"], null]);
  });

  test("too many values, and a thread that has grown too heavy, are refused", async () => {
    const crowded = JSON.stringify(invocation({ input: "?" })).replace('"?"', `[${"0,".repeat(2 ** 21)}0]`);
    expect((await service.api.send("POST", "/v1/invocations", crowded)).body.detail).toContain("2097152 JSON values");
    const { body } = await service.api.invoke({ thread_id: "heavy", input: rows(3000) });
    await service.database.query("update synedrix.runs set weight = 192 << 20 where invocation_id = $1", [
      body.invocation_id,
    ]);
    const reply = await service.api.invoke({ thread_id: "heavy" });
    expect(reply).toMatchObject({ status: 413, body: { detail: expect.stringContaining("Start a new thread") } });
  });

  test.each([
    ["its first row", `delete from synedrix.journal where revision = 1 and ${OF_RUN}`, "lacks the journal's row"],
    ["a middle row", `delete from synedrix.journal where revision = 2 and ${OF_RUN}`, "lacks the journal's row"],
    [
      "its last row",
      `delete from synedrix.journal where links like '%paused%' and ${OF_RUN}`,
      "lacks the journal's row",
    ],
    ["every row", `delete from synedrix.journal where ${OF_RUN}`, "lacks the journal's row"],
    ["whole JSON", `update synedrix.journal set events = substring(events for 30) where ${OF_RUN}`, "is damaged"],
    ["one row's content", `update synedrix.journal set events = null where revision = 1 and ${OF_RUN}`, "is damaged"],
    [
      "its key",
      `update synedrix.journal set events = '\\x03016b'::bytea || events where ${OF_RUN}`,
      "ENCRYPTION_KEYS lacks",
    ],
  ])("a run that lacks %s says so in each list, harms no other, and can be cancelled", async (_, damage, cause) => {
    const [whole, damaged] = [await pause(), await pause()];
    const { invocation_id, approvals } = damaged;
    await service.database.query(damage, [invocation_id]);
    const warnings = expect.arrayContaining([expect.stringContaining(cause)]);
    expect((await list("invocations?limit=2")).items).toMatchObject([
      { invocation_id, status: "awaiting_approval", unreadable: true, warnings },
      whole,
    ]);
    expect((await list("approvals?limit=2&mine=true")).items).toMatchObject([
      { approval_id: approvals[0].approval_id, invocation_id, kind: "unreadable", tool: "pay", warnings },
      whole.approvals[0],
    ]);
    expect((await list("actions?limit=2")).items).toMatchObject([
      { invocation_id, unreadable: true },
      { arguments: { amount: 1 } },
    ]);
    const place = { cwd: service.folder, env: { SYNEDRIX_URL: service.api.url } };
    expect((await command(["approvals", "list", "--limit", "2"], place)).out).toMatch(
      /unreadable, pending.*tool_call/s,
    );
    expect((await command(["actions", "--limit", "2"], place)).out).toMatch(/cannot be read\n.*"amount":1/);

    expect((await service.api.decide(approvals[0])).body.code).toBe("content_unreadable");
    expect((await service.api.cancel(damaged)).body.status).toBe("cancelled");
    expect((await service.api.send("DELETE", `/v1/invocations/${invocation_id}`)).body.erased).toBe(1);
    expect(service.tools.requests).toEqual([]);
  });

  test("a damaged run whose approval is overdue holds up no other expiry", async () => {
    const { invocation_id } = await pause();
    await service.database.query(`delete from synedrix.journal where revision = 2 and ${OF_RUN}`, [invocation_id]);
    await service.database.query(`update synedrix.approvals set expires_at = '2001-01-01' where ${OF_RUN}`, [
      invocation_id,
    ]);
    const hasty = await pause({ agent_id: "hasty" });
    await vi.waitFor(async () => expect((await service.api.read(hasty)).status).toBe("succeeded"), 20_000);
  });
});

test.skipIf(!hasPostgres)("a claim takes the heavy runs that fit, and the light ones behind them", async () => {
  const deployment = await deploy({ registry, env: { MAX_CONCURRENT_RUNS: "1" } });
  const api = await deployment.start();
  const held = holdModel(deployment);
  onTestFinished(held.release);
  const inputs = { held: "Go.", a: "a".repeat(1e5), b: "b".repeat(1e5), c: "c".repeat(1e5), light: "Go." };
  for (const [invocation_id, input] of Object.entries(inputs)) await api.invoke({ invocation_id, input }, ASYNC);
  const database = await openWith({ databaseUrl: deployment.database.url });
  onTestFinished(() => database.close());
  const store = createStore(database, createCodec([]), { withJobs: false });
  const [replica] = await database.query<{ offers: string[] }>("select offers from synedrix.replicas");
  const claim = async (room: number, isIdle: boolean) => {
    const record = { id: randomUUID(), timeoutMs: 10_000, offers: replica?.offers ?? [] };
    const runs = await claimQueued(store, record, { count: 9, judgesOthers: false, memory: { room, isIdle } });
    return runs.map(({ invocation_id }) => invocation_id).sort();
  };
  expect(await claim(500_000, false)).toEqual(["a", "light"]);
  expect(await claim(300_000, false)).toEqual([]);
  expect(await claim(300_000, true)).toEqual(["b"]);
});

test("a memory budget admits in order, passes over those who gave up, and lets the heaviest go alone", async () => {
  const [budget, gaveUp, admitted] = [new MemoryBudget(10), new AbortController(), [] as string[]];
  const first = budget.take(6);
  const wait = async (name: string, weight: number, signal?: AbortSignal) => {
    const share = await budget.wait(weight, undefined, signal);
    if (share) admitted.push(name);
    return share;
  };
  const [, heavy, light] = [wait("gone", 5, gaveUp.signal), wait("heavy", 99), wait("light", 1)];
  gaveUp.abort();
  await new Promise(setImmediate);
  expect([admitted, budget.fits(4), budget.fits(5)]).toEqual([[], true, false]);
  first.release();
  first.release();
  (await heavy)?.release();
  await light;
  expect([admitted, budget.room]).toEqual([["heavy", "light"], 9]);
});

describe("a large value in the state", () => {
  function logOf(allowance: number) {
    const lines: string[] = [];
    const log = new StateLog((line) => lines.push(line), { allowance, mayBeEdited: true });
    const put = (value: unknown) => {
      const [before, id] = [lines.length, String(lines.length)];
      log.putWrites("", id, "task", "", [["channel", value]]);
      const reloaded = new StateLog();
      reloaded.load(lines.join("\n"));
      expect(reloaded.getWrites("", id)[0]?.[2]).toStrictEqual(value);
      return lines.length - before;
    };
    return put;
  }

  test("is one line, however it is copied or wrapped, and an edit in place is seen", () => {
    const [put, input] = [logOf(1e6), rows(1000)];
    expect([input, structuredClone(input), { task: input, draft: "x" }].map(put)).toEqual([6, 2, 3]);
    input[500]?.tags.push("edited");
    expect(put(input)).toBe(3);
  });

  test("is taken apart past the allowance, or if JSON would change it", () => {
    expect(logOf(100)(rows(1000))).toBeGreaterThan(1000);
    for (const odd of [new Date(0), undefined, Number.NaN, -0]) logOf(1e6)([...rows(1000), { odd }]);
  });
});
