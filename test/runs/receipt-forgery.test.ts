import { beforeAll, describe, expect, test } from "vitest";
import { chainHash, chainStart, eventDigest, hiddenDigest } from "../../src/contract/chain.ts";
import type { AuditExport } from "../../src/contract/records.ts";
import { createCodec } from "../../src/store/codec.ts";
import { type JournalRow, linksOf } from "../../src/store/journal-rows.ts";
import { placeOf } from "../../src/store/store.ts";
import { command } from "../support/command.ts";
import { callsInTurn } from "../support/deployment.ts";
import { hasPostgres } from "../support/postgres.ts";
import { active_tool_set, type Loose, RESULT, shareReceiptRig, verify } from "../support/receipt-rig.ts";
import { scratchFolder } from "../support/scratch-folder.ts";

const { service, keysOf, expectReceipt, paidRun } = shareReceiptRig();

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
