import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createLocalJWKSet, jwtVerify } from "jose";
import { beforeAll, describe, expect, test } from "vitest";
import { chainHash, chainStart, eventDigest, hiddenDigest } from "../../src/contract/chain.ts";
import type { AuditExport } from "../../src/contract/records.ts";
import { createCodec } from "../../src/store/codec.ts";
import { type JournalRow, linksOf } from "../../src/store/journal-rows.ts";
import { placeOf } from "../../src/store/store.ts";
import { ASYNC, invocation } from "../support/api.ts";
import { callBack, callbackTool, PUBLIC_URL } from "../support/callbacks.ts";
import { command } from "../support/command.ts";
import { callsInTurn, deploy, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { canDump, readableDump } from "../support/dump.ts";
import { latch } from "../support/latch.ts";
import { hasPostgres } from "../support/postgres.ts";
import { scratchFolder } from "../support/scratch-folder.ts";
import { eventually } from "../support/store.ts";

type Loose = ReturnType<typeof JSON.parse>;

const newKey = (id: string) => `${id}:${randomBytes(32).toString("base64")}`;
const SIGNING_KEYS = newKey("s1");
/** It is long enough to be stored in the run's state, and not in its event. */
const RESULT = JSON.stringify({ paid: "payment-7731", note: "n".repeat(200) });
const OUTPUT_GATE = { approval_requirements: [{ output: true }] };

const registry = {
  tools: {
    look: httpTool("look", { effect: "read" }),
    send: httpTool("send"),
    job: callbackTool("job"),
    pay: httpTool("pay", {
      rules: [
        { when: "args.amount < 0", deny: "Not below zero." },
        { when: "true", ask: "finance" },
      ],
    }),
  },
  approvers: { finance: { group: "finance", quorum: 2 } },
  agents: {
    agent: iterativeAgent(["look", "send", "pay"], { redact: ["\\d{4}-\\d{4}-\\d{4}"] }),
    patient: iterativeAgent(["job"]),
    hasty: iterativeAgent(["send"], { approval_ttl_ms: 50 }),
  },
};
const service = shareDeployment({
  registry,
  env: ({ TOOL_URL }) => ({ SIGNING_KEYS, PUBLIC_URL, CALLBACK_ALLOWED_ORIGINS: TOOL_URL }),
});
const active_tool_set = ["look", "send", "pay"];
const keysOf = async (api = service.api) => (await api.get("/.well-known/jwks.json")).body;
const vote = (reviewer: string, more = {}) => ({
  decision: "approve",
  reviewer,
  reviewer_groups: ["finance"],
  ...more,
});

/** Checks the receipt as a receiver would, with a stock library, and compares it with its envelope. */
async function expectReceipt(envelope: Loose, status: string, api = service.api) {
  const { payload } = await jwtVerify(envelope.receipt, createLocalJWKSet(await keysOf(api)));
  const { invocation_id, correlation_id, audit_head, ended_at } = envelope;
  const actions = envelope.actions.map(({ call_id, tool, status }: Loose) => ({ call_id, tool, status }));
  expect(payload).toEqual({ tenant: "default", invocation_id, correlation_id, status, audit_head, ended_at, actions });
}

/** Runs the command in a folder that holds only the files given, with no service to reach. */
async function verify(chain: unknown, keys: unknown, ...more: string[]) {
  const cwd = scratchFolder({ "run.json": JSON.stringify(chain), "jwks.json": JSON.stringify(keys) });
  return command(["audit", "verify", "run.json", "--jwks", "jwks.json", "--json", ...more], { cwd });
}

/** A read, an action, a denied one, and one that Ada edits and Bo approves. */
async function paidRun(api = service.api, { model, tools }: Pick<typeof service, "model" | "tools"> = service) {
  model.script(
    callsInTurn(
      [["look"], ["send", { card: "1111-2222-3333" }]],
      [["pay", { amount: -1 }]],
      [["pay", { amount: 900 }]],
    ),
  );
  tools.handle(({ path }) => (path === "/pay" ? { body: RESULT } : undefined));
  const { body: paused } = await api.invoke({ active_tool_set });
  expect(paused).not.toHaveProperty("receipt");
  const edit = vote("Ada", { decision: "edit", arguments: { amount: 750, to: "acct-4410" } });
  const [edited] = (await api.decide(paused.approvals[0], edit)).body.approvals;
  return (await api.decide(edited, vote("Bo", { digest: edited.digest }))).body;
}

/** What a forger with an export does: changes text throughout, and works out every digest and hash again. */
function forged(chain: AuditExport, from: string, to: string): AuditExport {
  const copy: AuditExport = JSON.parse(JSON.stringify(chain).replaceAll(from, to));
  expect(copy).not.toEqual(chain);
  copy.head = chainStart(copy.run_id);
  for (const event of copy.events) {
    if (event.content) event.digest = eventDigest(event.content.salt, event, event.content.data, event.content.hidden);
    event.hash = chainHash(copy.head, event);
    copy.head = event.hash;
  }
  return copy;
}

/** The same, by someone who can write to the database. `lastRevision` drops the commits after it. */
async function rebuildInDatabase(runId: string, from: string, to: string, lastRevision = 1000) {
  const { query } = service.database;
  const codec = createCodec([]);
  await query("delete from synedrix.journal where run_id = $1 and revision > $2", [runId, lastRevision]);
  const rows = (await query("select * from synedrix.journal where run_id = $1 order by revision", [
    runId,
  ])) as JournalRow[];
  let head = chainStart(runId);
  for (const row of rows) {
    const change = (sealed: Buffer | null) => (sealed ? codec.open(sealed, "").replaceAll(from, to) : "");
    const [text, state] = [change(row.events), change(row.state)];
    const [salt, ...contents] = JSON.parse(text);
    const links = linksOf(row).map((link, index) => {
      const [data, detail] = contents[index];
      const digest = eventDigest(salt, link, data, hiddenDigest(salt, detail, index === 0 ? state : ""));
      head = chainHash(head, { ...link, digest });
      return `${link.type} ${link.time} ${digest}`;
    });
    const place = placeOf.events(runId, row.revision);
    await query(
      "update synedrix.journal set events = $3, state = $4, links = $5, head = $6 where run_id = $1 and revision = $2",
      [runId, row.revision, codec.seal(text, place), state ? codec.seal(state, place) : null, links.join(), head],
    );
  }
  await query("update synedrix.runs set head = $2, seq = $3 where id = $1", [runId, head, rows.at(-1)?.last_seq]);
}

describe("with only an export, its receipt and the public key", () => {
  let run: Loose;
  let chain: AuditExport;
  let other: AuditExport;
  let keys: Loose;
  beforeAll(async () => {
    run = await paidRun();
    chain = await service.api.read(run, "/audit/export");
    other = await service.api.read(await paidRun(), "/audit/export");
    keys = await keysOf();
  });

  test("audit verify proves each action's arguments, approvers and result", async () => {
    await expectReceipt(run, "succeeded");
    const { code, json } = await verify(chain, keys, "--receipt", run.receipt);
    expect([code, json.anchored, json.key_id]).toEqual([0, true, "s1"]);
    const [send, denied, pay] = run.actions.map(({ call_id, tool, status }: Loose) => ({ call_id, tool, status }));
    expect(json.actions).toEqual([
      { ...send, arguments: { card: "[redacted]" }, approved_by: [], result: '{"ok":true}' },
      { ...denied, status: "rejected", arguments: { amount: -1 }, approved_by: [], result: null },
      { ...pay, arguments: { amount: 750, to: "acct-4410" }, approved_by: ["Ada", "Bo"], result: RESULT },
    ]);
    expect(JSON.stringify(chain)).not.toContain("1111-2222");
  });

  test("it says so in words, and takes the kept receipt from a saved envelope", async () => {
    const saved = (value: unknown) => Buffer.from(`\ufeff${JSON.stringify(value, null, 2)}\r\n`, "utf16le");
    const cwd = scratchFolder({ "run.json": saved(chain), "jwks.json": saved(keys), "envelope.json": saved(run) });
    const words = (...more: string[]) => command(["audit", "verify", "run.json", ...more], { cwd });
    const { code, out } = await words("--jwks", "jwks.json", "--receipt", "envelope.json");
    expect([code, out]).toEqual([0, expect.stringMatching(/pay: succeeded.*"amount":750.*"Ada","Bo".*payment-7731/s)]);
    expect(out).toContain(`: the run ${run.invocation_id} ended as succeeded`);
    expect(out).toContain("approved by  nobody (no approval was given");
    expect((await words("--jwks", "jwks.json")).err).toContain("save the receipt when a run ends");
    expect((await words("--jwks", "envelope.json")).err).toContain("is not a key set");
    expect((await words("--jwks", "jwks.json", "--receipt", "jwks.json")).err).toContain("neither a receipt");
    expect((await words("--receipt", "envelope.json")).code).toBe(2);
  });

  test.each([
    ["argument", "acct-4410", "acct-6666"],
    ["approver", '"Bo"', '"Eve"'],
    ["result", "payment-7731", "payment-0000"],
  ])("it catches a changed %s, with or without new hashes", async (_what, from, to) => {
    const changed = JSON.parse(JSON.stringify(chain).replaceAll(from, to));
    expect(await verify(changed, keys)).toMatchObject({ code: 1, json: { valid: false } });
    expect((await verify(forged(chain, from, to), keys)).json.fault).toMatch(/not the one that was signed/);
  });

  test("it catches every other change to what the export claims", async () => {
    const [send, pay] = chain.results ?? [];
    const [header, payload = "", signature] = run.receipt.split(".");
    const encode = (text: string) => Buffer.from(text).toString("base64url");
    const rebuilt = forged(chain, "acct-4410", "acct-6666");
    const newPayload = encode(Buffer.from(payload, "base64url").toString().replace(chain.head, rebuilt.head));
    const lastGone = chain.events.map((event) => (event.hash === chain.head ? { ...event, content: null } : event));
    const cases: [object, RegExp][] = [
      [{ results: [send, { ...pay, result: "Declined." }] }, /result of pay.*has been changed/],
      [{ results: [send] }, /result of pay.*is missing/],
      [{ results: [{ ...pay, result: "Declined." }, send, pay] }, /a result that was not signed/],
      [{ receipt: undefined }, /has no receipt/],
      [{ receipt: other.receipt }, /another invocation/],
      [{ receipt: "nonsense" }, /cannot be checked/],
      [{ ...rebuilt, receipt: `${header}.${newPayload}.${signature}` }, /receipt has been changed/],
      [{ ...rebuilt, receipt: `${encode('{"alg":"none"}')}.${newPayload}.` }, /cannot be checked/],
      [{ events: chain.events.slice(0, -1), head: chain.events.at(-2)?.hash }, /not the one that was signed/],
      [{ erased: true, events: lastGone, results: [] }, /only a part of its content/],
    ];
    for (const [change, fault] of cases)
      expect(await verify({ ...chain, ...change }, keys)).toMatchObject({
        code: 1,
        json: { fault: expect.stringMatching(fault) },
      });
    const [key] = keys.keys;
    expect((await verify(chain, { keys: [{ ...key, kid: "s9" }] })).json.fault).toMatch(
      /"s1", which the key set lacks/,
    );
    expect((await verify(chain, { keys: [{ ...key, x: encode("x".repeat(32)) }] })).code).toBe(1);
    expect((await verify(chain, keys, "--receipt", other.receipt ?? "")).code).toBe(1);
  });
});

describe.skipIf(!hasPostgres)("someone who can write to the database", () => {
  test("rebuilds a chain after the end, which passes the service's own check and fails the receipt's", async () => {
    const run = await paidRun();
    await rebuildInDatabase((await service.api.read(run, "/audit/export")).run_id, "acct-4410", "acct-6666");
    const chain = await service.api.read(run, "/audit/export");
    expect(JSON.stringify(chain)).toContain("acct-6666");
    expect((await service.api.read(run, "/audit")).valid).toBe(true);
    expect((await service.api.read(run)).receipt).toBe(run.receipt);
    expect((await verify(chain, await keysOf())).json.fault).toMatch(/not the one that was signed/);

    await service.database.query("update synedrix.runs set receipt = null where id = $1", [chain.run_id]);
    expect(await service.api.read(run)).not.toHaveProperty("receipt");
    expect((await service.api.cancel(run)).body).not.toHaveProperty("receipt");
    expect((await verify(await service.api.read(run, "/audit/export"), await keysOf())).json.fault).toMatch(
      /no receipt/,
    );
  });

  test("reopens a run and has it signed again, which only the kept receipt shows", async () => {
    service.model.script(callsInTurn([["send", { to: "acct-4410" }]], [["pay", { amount: 5 }]]));
    const { body: paused } = await service.api.invoke({ active_tool_set });
    const where = `where invocation_id = '${paused.invocation_id}'`;
    const [{ id, revision }] = await service.database.query(`select id, revision from synedrix.runs ${where}`);
    const { receipt: kept } = (await service.api.cancel(paused)).body;
    await rebuildInDatabase(id, "acct-4410", "acct-6666", revision);
    await service.database.query(`update synedrix.runs set status = 'awaiting_approval', ended_at = null ${where}`);
    await service.api.cancel(paused);
    const chain = await service.api.read(paused, "/audit/export");
    expect((await verify(chain, await keysOf())).code).toBe(0);
    for (const receipt of [chain.receipt, undefined])
      expect((await verify({ ...chain, receipt }, await keysOf(), "--receipt", kept)).code).toBe(1);
  });
});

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
