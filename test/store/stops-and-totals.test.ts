import { randomUUID } from "node:crypto";
import fc from "fast-check";
import { beforeEach, describe, expect, test } from "vitest";
import type { Stop } from "../../src/contract/stops.ts";
import { Stops } from "../../src/replica/stops.ts";
import { createCodec } from "../../src/store/codec.ts";
import { CommitRefused, type Journal } from "../../src/store/journal.ts";
import { readJournal } from "../../src/store/journal-rows.ts";
import { findUnservedRuns, heartbeat, isServed, requeueOrphansAndDue, seize } from "../../src/store/leases.ts";
import { resealAll } from "../../src/store/reseal.ts";
import { readRun } from "../../src/store/run-rows.ts";
import { insertStop, listStopRecords, markLifted } from "../../src/store/stops.ts";
import { createStore } from "../../src/store/store.ts";
import { addToWindows, removeFromWindows, type WindowCounter } from "../../src/store/tallies.ts";
import { spentInWindow, sumUsage } from "../../src/store/usage.ts";
import { KEY, SETUPS, shareStores, startRun } from "./engines.ts";

const HOUR_MS = 3_600_000;

async function intend(journal: Journal, tool: string, agentIds = ["agent"]): Promise<Stop | undefined> {
  let stop: Stop | undefined;
  const onStopped = (matching: Stop) => {
    stop = matching;
  };
  journal.append("tool.started", { tool }, undefined, { tool, agentIds, onStored() {}, onStopped });
  await journal.commit();
  return stop;
}

function park(journal: Journal, stopIds: string[], wakeAt?: number): Promise<void> {
  journal.append("invocation.waiting", {});
  return journal.commit({ status: "running", waitsFor: { stopIds, wakeAt } });
}

describe.each(SETUPS)("on %s", (setup) => {
  const shared = shareStores(setup);
  let tenant: string;
  beforeEach(() => {
    tenant = randomUUID();
  });
  const stop = (tool: string | null, agent_id: string | null = null) =>
    insertStop(shared.other, tenant, { tool, agent_id, reason: "An incident.", by: "ops" });
  const lift = ({ stop_id }: Stop) => markLifted(shared.other, tenant, stop_id, "lead");
  const rowOf = ({ position }: Journal) => readRun(shared.store, position.id);
  const sweep = () => requeueOrphansAndDue(shared.store, { replicaId: randomUUID(), strayIds: [], judgesOthers: true });
  const add = (callId: string, counters: Partial<WindowCounter>[], dryRun = false, store = shared.store) =>
    addToWindows(store, {
      tenant,
      tool: "pay",
      callId,
      dryRun,
      counters: counters.map((counter) => ({ count: "args.amount", amount: 1, windowMs: HOUR_MS, ...counter })),
    });

  test("a stopped intent alone is left out, and the events around it keep an unbroken chain", async () => {
    const journal = await startRun(shared.store, tenant);
    const { stop_id } = await stop("pay");
    journal.append("tool.finished", { tool: "earlier" });
    const intents = Promise.all([intend(journal, "pay"), intend(journal, "mail")]);
    journal.orderDelivery({ seq: journal.append("approval.requested", {}).seq, target: "events" });
    await Promise.resolve();
    journal.append("node.finished", {});
    expect(await intents).toEqual([{ stop_id, tool: "pay", agent_id: null, reason: "An incident." }, undefined]);
    await journal.commit();
    const run = await rowOf(journal);
    const entries = await readJournal(shared.store, run, { withState: false });
    expect(
      entries.map(({ events }) => events.map(({ seq, type, data }) => [seq, data.tool ?? type].join(" "))),
    ).toEqual([["1 invocation.started"], ["2 earlier", "3 mail", "4 approval.requested"], ["5 node.finished"]]);
    expect(entries.at(-1)?.events.at(-1)?.hash).toBe(run.head);
    const deliveries = await shared.store.database.query("select seq from synedrix.deliveries where run_id = $1", [
      run.id,
    ]);
    expect(deliveries).toEqual([{ seq: 4 }]);
  });

  test("state that came with a stopped intent goes with the next event", async () => {
    const journal = await startRun(shared.store, tenant);
    await stop(null);
    journal.addState("a line");
    expect(await intend(journal, "pay")).toBeDefined();
    await park(journal, []);
    const entries = await readJournal(shared.store, await rowOf(journal), { withState: true });
    expect(entries.map(({ state }) => state)).toEqual(["", "a line"]);
  });

  test("the commit and the copy in memory agree on what a stop matches", async () => {
    const [journal, foreign] = await Promise.all([startRun(shared.store, tenant), startRun(shared.store, "another")]);
    const made = [await stop("pay", "worker"), await stop(null, "rogue")];
    const stops = new Stops(shared.store);
    await stops.refresh();
    for (const [tool, agentIds, expected] of [
      ["pay", ["boss", "worker", "helper"], made[0]],
      ["pay", ["boss"], undefined],
      ["mail", ["worker"], undefined],
      ["mail", ["rogue", "helper"], made[1]],
    ] as const) {
      expect((await intend(journal, tool, [...agentIds]))?.stop_id).toBe(expected?.stop_id);
      expect(stops.matching(tenant, { tool, agentIds })?.stop_id).toBe(expected?.stop_id);
      expect(await intend(foreign, tool, [...agentIds])).toBeUndefined();
    }
    expect(stops.matching(tenant, { agentIds: ["worker"] })).toBeUndefined();
    expect(stops.matching(tenant, { agentIds: ["rogue"] })).toBeDefined();
    for (const one of made) await lift(one);
    await stops.dropLifted();
    expect(stops.matching(tenant, { agentIds: ["rogue"] })).toBeUndefined();
  });

  test("no intent is stored after its stop was made, however the two race", async () => {
    const count = async (ids: string[]) => {
      const sql = "select count(*) from synedrix.journal where run_id = any($1::uuid[])";
      return (await shared.other.database.query(sql, [ids]))[0]?.count;
    };
    const journals = await Promise.all(Array.from({ length: 8 }, () => startRun(shared.store, tenant)));
    const ids = journals.map(({ position }) => position.id);
    for (let round = 0; round < 10; round += 1) {
      const sending = journals.map(async (journal) => {
        while (!(await intend(journal, "pay")));
      });
      await count(ids);
      const made = await stop("pay");
      const atStop = await count(ids);
      await Promise.all(sending);
      expect(await count(ids)).toBe(atStop);
      await lift(made);
    }
  });

  test("a parked run is no orphan, and is queued when one of its stops is lifted", async () => {
    const [first, second, third] = [await stop("a"), await stop("b"), await stop("c")];
    const journal = await startRun(shared.store, tenant);
    await park(journal, [first.stop_id, second.stop_id]);
    await sweep();
    await lift(third);
    expect(await rowOf(journal)).toMatchObject({ status: "running", owner: null, needs: ["agent:agent"] });
    await expect(intend(journal, "late")).rejects.toThrow(CommitRefused);
    await lift(second);
    expect(await rowOf(journal)).toMatchObject({ status: "queued", moves: 0 });
  });

  test("a run that parks while its stop is being lifted is never left behind", async () => {
    for (let round = 0; round < 10; round += 1) {
      const [made, journal] = await Promise.all([stop("pay"), startRun(shared.store, tenant)]);
      if (round === 0) await lift(made);
      await Promise.all([park(journal, [made.stop_id]), lift(made)]);
      expect((await rowOf(journal)).status).toBe("queued");
    }
  });

  test("a parked run is queued when its time comes, unless a cancellation has seized it", async () => {
    const [due, later, seized] = [
      await startRun(shared.store, tenant),
      await startRun(shared.store, tenant),
      await startRun(shared.store, tenant),
    ];
    await Promise.all([park(due, [], Date.now()), park(later, [], Date.now() + HOUR_MS), park(seized, [], Date.now())]);
    const canceller = { id: randomUUID(), timeoutMs: HOUR_MS, offers: [] };
    await heartbeat(shared.store, canceller);
    await seize(shared.store, seized.position.id, canceller.id);
    await sweep();
    expect(await Promise.all([due, later, seized].map(rowOf))).toMatchObject([
      { status: "queued" },
      { status: "running", owner: null },
      { status: "running", owner: canceller.id },
    ]);
  });

  test("counts the runs that no live replica can run, by what is missing", async () => {
    const needs = ["agent:agent", `graph:${tenant}@1`];
    const [journal] = await Promise.all([1, 2].map(() => startRun(shared.store, tenant, randomUUID(), needs)));
    await park(journal as Journal, []);
    const id = journal?.position.id ?? "";
    expect(await findUnservedRuns(shared.store, ["agent:agent"])).toEqual([{ need: needs[1], runs: 2 }]);
    expect(await isServed(shared.store, id)).toBe(false);
    await heartbeat(shared.store, { id: randomUUID(), timeoutMs: HOUR_MS, offers: needs });
    expect(await findUnservedRuns(shared.store, ["agent:agent"])).toEqual([]);
    expect(await isServed(shared.store, id)).toBe(true);
  });

  test("racing calls on two replicas fill a window exactly", async () => {
    const counters = [{ per: '"c1"', denyOver: 10 }];
    const racing = Array.from({ length: 40 }, (_, n) =>
      add(`call-${n}`, counters, false, n % 2 ? shared.store : shared.other),
    );
    const totals = (await Promise.all(racing)).flat().sort((a, b) => a - b);
    expect(totals).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, ...Array(30).fill(11)]);
  });

  test("totals are decimal, belong to their counter, and count a call once", async () => {
    await add("a", [{ amount: 0.1 }]);
    expect(await add("b", [{ amount: 0.2, denyOver: 0.3 }])).toEqual([0.3]);
    expect(await add("b", [{ amount: 0.1 }])).toEqual([0.3]);
    expect(await add("b", [{ amount: 0.6 }])).toEqual([0.7]);
    const others = [{}, { when: "true" }, { count: "1" }, { per: '"c1"' }, { per: '"c2"' }];
    expect(await add("dry", others, true)).toEqual([1.7, 1, 1, 1, 1]);
    expect(await add("denied", [{ when: "true" }, { denyOver: 1 }])).toEqual([1, 1.7]);
    expect(await add("c", others)).toEqual([1.7, 1, 1, 1, 1]);
    await removeFromWindows(shared.store, { tenant, tool: "pay", callId: "c" });
    expect(await add("d", others, true)).toEqual([1.7, 1, 1, 1, 1]);
  });

  test("one total can be read through two windows", async () => {
    const both = [{ windowMs: HOUR_MS }, { windowMs: 24 * HOUR_MS }];
    await add("a", both);
    const age = "update synedrix.tallies set counted_at = counted_at - interval '2 hours' where tenant = $1";
    await shared.store.database.query(age, [tenant]);
    expect(await add("b", both)).toEqual([1, 2]);
  });

  test("usage over any period is the sum of the replies in it", async () => {
    const start = Date.UTC(2026, 0, 1);
    const offset = fc
      .tuple(fc.nat(3), fc.constantFrom(0, 1, 23), fc.constantFrom(0, 1, 59), fc.constantFrom(0, 1, 59_999))
      .map(([days, hours, minutes, ms]) => start + (days * 24 + hours) * HOUR_MS + minutes * 60_000 + ms);
    const times = fc.sample(offset, { seed: 1, numRuns: 200 });
    const sums = { input_tokens: 2, output_tokens: 1, counted_tokens: 3, cost_usd: 0.1 };
    const replies = times.map((at) => ({ tenant, at, model: "m", agent_ids: ["boss", "worker"], ...sums }));
    await shared.store.database.query("select synedrix.add_usage($1::text::json)", [JSON.stringify(replies)]);
    await fc.assert(
      fc.asyncProperty(offset, offset, async (from, to) => {
        const calls = times.filter((at) => at >= from && at < to).length;
        const period = { from: new Date(from), to: new Date(to), group_by: "agent_id" as const };
        const item = { model_calls: calls, input_tokens: 2 * calls, output_tokens: calls, cost_usd: calls / 10 };
        expect(await sumUsage(shared.store, tenant, period)).toEqual(calls ? [{ agent_id: "worker", ...item }] : []);
      }),
      { seed: 1, numRuns: 60 },
    );
  });

  test("a budget counts a reply for each agent of its chain, and an unknown cost only while it is in the window", async () => {
    const journal = await startRun(shared.store, tenant);
    const reply = (agoMs: number, agent_ids: string[], cost_usd: number | null) => ({
      ...{ tenant, at: Date.now() - agoMs, model: "m", agent_ids },
      ...{ input_tokens: null, output_tokens: null, counted_tokens: 10, cost_usd },
    });
    journal.index = () => ({
      usage: [reply(0, ["boss", "worker"], 0.1), reply(0, ["other"], 0.2), reply(2 * HOUR_MS, ["boss"], null)],
    });
    journal.append("model.replied", {});
    await journal.commit();
    const spent = (windowMs: number, agentIds?: string[]) =>
      spentInWindow(shared.other, { tenant, agentIds, windowMs });
    expect(await spent(HOUR_MS)).toEqual({ tokens: 20, costUsd: 0.3 });
    expect(await spent(HOUR_MS, ["boss", "worker"])).toEqual({ tokens: 10, costUsd: 0.1 });
    expect(await spent(3 * HOUR_MS, ["boss"])).toEqual({ tokens: 20, costUsd: 0.1 });
    expect(await spent(HOUR_MS, ["idle"])).toEqual({ tokens: 0, costUsd: 0 });
  });

  // This test comes last, since it leaves the database under another key.
  test("stops and per values are never in the clear, and outlive a change of key", async () => {
    const { database } = shared.store;
    const made = await stop("pay");
    await lift(made);
    await add("a", [{ per: '"ada@example.com"' }]);
    const rows = await database.query<object>("select * from synedrix.stops, synedrix.tallies t where t.tenant = $1", [
      tenant,
    ]);
    expect(rows.flatMap(Object.values).join()).not.toMatch(/incident|ada@example/);
    const next = { id: "next", key: Buffer.alloc(32, 2) };
    const store = createStore(database, createCodec([next]), { withJobs: false });
    const list = async () => (await listStopRecords(store, { tenant, includesLifted: true }, { limit: 10 })).items;
    expect(await list()).toMatchObject([{ tool: "pay", reason: expect.stringContaining("cannot be read") }]);
    await resealAll(database, createCodec([next, KEY]));
    expect(await list()).toMatchObject([{ reason: "An incident.", created_by: "ops", lifted_by: "lead" }]);
    expect(await add("b", [{ per: '"ada@example.com"' }], false, store)).toEqual([2]);
  });
});
