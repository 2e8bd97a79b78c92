import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createLocalJWKSet, jwtVerify } from "jose";
import { describe, expect, test } from "vitest";
import { ASYNC, invocation } from "../support/api.ts";
import { callBack, PUBLIC_URL } from "../support/callbacks.ts";
import { command } from "../support/command.ts";
import { callsInTurn, deploy } from "../support/deployment.ts";
import { canDump, readableDump } from "../support/dump.ts";
import { latch } from "../support/latch.ts";
import { hasPostgres } from "../support/postgres.ts";
import {
  active_tool_set,
  type Loose,
  newKey,
  RESULT,
  registry,
  SIGNING_KEYS,
  shareReceiptRig,
  verify,
} from "../support/receipt-rig.ts";
import { scratchFolder } from "../support/scratch-folder.ts";
import { eventually } from "../support/store.ts";

const { service, keysOf, expectReceipt, paidRun } = shareReceiptRig();
const OUTPUT_GATE = { approval_requirements: [{ output: true }] };

describe("every ending has a receipt", () => {
  const expectProven = async (envelope: Loose, status: string) => {
    await expectReceipt(envelope, status);
    expect((await service.api.read(envelope)).receipt).toBe(envelope.receipt);
    const { code, json } = await verify(await service.api.read(envelope, "/audit/export"), await keysOf());
    expect(code).toBe(0);
    return json.actions;
  };
  const sendThen = (...turns: Parameters<typeof callsInTurn>) => {
    service.model.script(callsInTurn([["send"]], ...turns));
    service.tools.handle(() => ({ body: RESULT }));
  };

  test.each(["sync", "exit"])("a failure, with durability %s", async (durability) => {
    sendThen([["look"]]);
    const { body } = await service.api.invoke({ active_tool_set, durability, limits: { max_tool_calls: 1 } });
    expect(await expectProven(body, "failed")).toMatchObject([{ result: RESULT }]);
  });

  test("a turn, a later turn and a fork, with a large input and text that JSON libraries change", async () => {
    const odd = '{"id":12345678901234567890123,"__proto__":{"2":-0,"1":"\\ud800\\u0000"},"$exactNumber":"7"}';
    service.model.script(({ messages }) =>
      messages.at(-1)?.role === "tool" ? "done" : { calls: [{ name: "send", arguments: odd }] },
    );
    service.tools.handle(() => ({ body: odd }));
    const input = { rows: Array.from({ length: 2000 }, (_, row) => ({ row })) };
    const turn = async () => (await service.api.invoke({ active_tool_set, input, thread_id: "odd" })).body;
    const [first, second] = [await turn(), await turn()];
    const { checkpoint_id } = (await service.api.read(first, "/checkpoints")).items.at(-1);
    const from = { invocation_id: first.invocation_id, checkpoint_id };
    const { body: asking } = await service.api.invoke({ active_tool_set, from });
    const { body: fork } = await service.api.decide(asking.approvals[0]);
    for (const run of [first, second, fork])
      expect(await expectProven(run, "succeeded")).toMatchObject([{ status: "succeeded", result: odd }]);
  });

  test("a cancellation while it waits for a person", async () => {
    sendThen([["pay", { amount: 5 }]]);
    const { body } = await service.api.cancel((await service.api.invoke({ active_tool_set })).body);
    expect(await expectProven(body, "cancelled")).toMatchObject([
      { result: RESULT },
      { status: "failed", result: null },
    ]);
  });

  test("a cancellation while an action is out", async () => {
    const answer = latch();
    sendThen();
    service.tools.handle(() => answer.opened.then(() => undefined));
    const { body: run } = await service.api.invoke({ active_tool_set }, ASYNC);
    await service.tools.waitFor(({ path }) => path === "/send");
    const { body } = await service.api.cancel(run);
    answer.open();
    expect(await expectProven(body, "cancelled")).toMatchObject([{ status: "unknown", result: null }]);
  });

  test.skipIf(!hasPostgres)(
    "a cancellation elsewhere, which takes in a callback that the run's own replica has not",
    async () => {
      const answer = latch();
      service.model.script(callsInTurn([["job"]]));
      service.tools.handle(() => answer.opened.then(() => undefined));
      const elsewhere = await service.start();
      const { body: run } = await service.api.invoke({ agent_id: "patient", active_tool_set: ["job"] }, ASYNC);
      await callBack(elsewhere, await service.tools.waitFor(({ path }) => path === "/job"), {
        status: "succeeded",
        result: RESULT,
      });
      const { body } = await elsewhere.cancel(run);
      answer.open();
      await elsewhere.stop();
      expect(await expectProven(body, "cancelled")).toMatchObject([{ status: "succeeded", result: RESULT }]);
    },
  );

  test("a rejected output, and an expired one", async () => {
    sendThen();
    const { body: paused } = await service.api.invoke({ active_tool_set, ...OUTPUT_GATE });
    const { body: rejected } = await service.api.decide(paused.approvals[0], { decision: "reject" });
    expect(await expectProven(rejected, "failed")).toMatchObject([{ result: RESULT }]);
    const { body: run } = await service.api.invoke({ agent_id: "hasty", active_tool_set: ["send"], ...OUTPUT_GATE });
    await eventually(async () => expect((await service.api.read(run)).status).toBe("failed"));
    expect(await expectProven(await service.api.read(run), "failed")).toMatchObject([{ result: RESULT }]);
  });

  test.skipIf(!hasPostgres)("a run that is set aside for having lost too many replicas", async () => {
    sendThen([["pay", { amount: 5 }]]);
    const { body: run } = await service.api.invoke({ active_tool_set });
    const sql = "update synedrix.runs set status = 'queued', moves = 99 where invocation_id = $1";
    await service.database.query(sql, [run.invocation_id]);
    const ended = await service.api.rested(run);
    expect(ended.failure.code).toBe("recovery_exhausted");
    expect((await expectProven(ended, "failed"))[0].result).toBe(RESULT);
  });

  test.skipIf(!hasPostgres).each(["events", "state"])("a cancellation of a run with damaged %s", async (column) => {
    sendThen([["pay", { amount: 5 }]]);
    const { body: run } = await service.api.invoke({ active_tool_set });
    await service.database.query(
      `update synedrix.journal set ${column} = '\\xff' where run_id = (select id from synedrix.runs where invocation_id = $1)`,
      [run.invocation_id],
    );
    const { body } = await service.api.cancel(run);
    const { payload } = await jwtVerify(body.receipt, createLocalJWKSet(await keysOf()));
    const actions = column === "events" ? null : [{ tool: "send" }, { tool: "pay" }];
    expect(payload).toMatchObject({ status: "cancelled", audit_head: body.audit_head, actions });
    expect((await verify(await service.api.read(run, "/audit/export"), await keysOf())).json.fault).toMatch(/breaks/);
  });
});

test("the receipt is in callbacks, lists, MCP, A2A and the command's output", async () => {
  const { api, tools } = service;
  await api.invoke({ callback_url: `${tools.url}/wait` });
  const { body: called } = await tools.waitFor(({ path }) => path === "/wait");
  await expectReceipt(called, "succeeded");
  expect((await api.get("/v1/invocations?limit=1")).body.items[0].receipt).toBe(called.receipt);

  const rpc = async (path: string, method: string, params: object, headers: object) => {
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
    const options = { method: "POST", body, headers: { "content-type": "application/json", ...headers } };
    return JSON.parse(/{.*}/.exec(await (await fetch(api.url + path, options)).text())?.[0] ?? "").result;
  };
  const accept = "application/json, text/event-stream";
  const overMcp = await rpc("/mcp", "tools/call", { name: "agent", arguments: invocation() }, { accept });
  await expectReceipt(overMcp.structuredContent, "succeeded");
  const task = await rpc("/a2a", "GetTask", { id: called.invocation_id }, { "a2a-version": "1.0" });
  expect(task.artifacts[0].parts[0].data.receipt).toBe(called.receipt);
  const place = { cwd: scratchFolder(), env: { SYNEDRIX_URL: api.url } };
  const { err } = await command(["invoke", "agent", "Go.", "--id", "by-command"], place);
  const { receipt } = await api.read("by-command");
  expect(err).toContain("receipt signed");
  expect(err).not.toContain(receipt);
  const { json } = await command(["invoke", "agent", "Go.", "--id", "by-command", "--json"], place);
  expect(json.receipt).toBe(receipt);
});

test.skipIf(!canDump)("a receipt outlives new keys, rekey and erasure, and gives no content away", async () => {
  const deployment = await deploy({ registry, env: { PUBLIC_URL } });
  const [k1, k2] = [newKey("k1"), newKey("k2")];
  const unsigned = await deployment.start({ ENCRYPTION_KEYS: k1 });
  const { body: before } = await unsigned.invoke({ agent_id: "hasty" });
  expect([before.receipt, await keysOf(unsigned)]).toEqual([undefined, { keys: [] }]);
  const inFormat2 = () => deployment.database.query("select from synedrix.runs where guard is not null");
  expect(await inFormat2()).toEqual([]);
  await unsigned.stop();

  const first = await deployment.start({ ENCRYPTION_KEYS: k1, SIGNING_KEYS });
  expect(await first.read(before)).toEqual(before);
  await first.invoke({ agent_id: "hasty" });
  expect(await inFormat2()).toHaveLength(1);
  const run = await paidRun(first, deployment);
  const [{ x }] = (await keysOf(first)).keys;
  await first.stop();
  const dump = await readableDump(deployment.database.url);
  const decoded = Buffer.from(run.receipt.split(".")[1], "base64url").toString();
  expect(dump).toContain(run.receipt);
  expect(dump + decoded).not.toMatch(/acct-4410|payment-7731|"Ada"|Not below zero/);

  const cwd = scratchFolder();
  const { value: next } = (await command(["keygen", "signing", "--name", "s2", "--json"], { cwd })).json;
  writeFileSync(join(cwd, ".env"), `ENCRYPTION_KEYS=${k2},${k1}`);
  expect((await command(["rekey"], { cwd, env: deployment.env })).code).toBe(0);
  const second = await deployment.start({ ENCRYPTION_KEYS: k2, SIGNING_KEYS: `${next}, s1:public:${x}` });
  const keys = await keysOf(second);
  expect(JSON.stringify(keys)).not.toContain('"d"');
  const check = async (which: Loose) => (await verify(await second.read(which, "/audit/export"), keys)).json;
  expect(await check(run)).toMatchObject({ valid: true, key_id: "s1", actions: [{}, {}, { result: RESULT }] });
  deployment.model.script(() => `My key is ${next.slice("s2:".length)}`);
  const { body: later } = await second.invoke();
  expect([later.output, await check(later)]).toMatchObject(["My key is [redacted]", { valid: true, key_id: "s2" }]);

  await second.send("DELETE", `/v1/invocations/${run.invocation_id}`);
  expect((await second.read(run)).receipt).toBe(run.receipt);
  expect(await check(run)).toMatchObject({ valid: true, erased: true, actions: null });
});
