import { randomUUID } from "node:crypto";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { DatabaseUnavailable, type Queryable } from "../../src/store/database.ts";
import type { IndexEntries } from "../../src/store/index-entries.ts";
import { CommitRefused, Journal } from "../../src/store/journal.ts";
import { readJournal } from "../../src/store/journal-rows.ts";
import { readRun } from "../../src/store/run-rows.ts";
import { insertStop } from "../../src/store/stops.ts";
import { createStore, type Store } from "../../src/store/store.ts";
import { openWith } from "../support/store.ts";
import { SETUPS, shareStores, startRun } from "./engines.ts";

// A commit that is alone takes another way into the database than those of a batch. Both must keep every rule.

const AT = Date.UTC(2030, 0, 1);
const ACTION = { call_id: "call", created_at: new Date(AT).toISOString(), tool: "pay", agent_id: "agent" };
const SUMS = { input_tokens: 2, output_tokens: 1, counted_tokens: 3, cost_usd: 0.5 };

async function intend(journal: Journal): Promise<"stored" | "stopped"> {
  let outcome: "stored" | "stopped" = "stored";
  const onStopped = () => {
    outcome = "stopped";
  };
  journal.append("tool.started", {}, undefined, { tool: "pay", agentIds: ["agent"], onStored() {}, onStopped });
  await journal.commit();
  return outcome;
}

describe.each(SETUPS)("on %s", (setup) => {
  const shared = shareStores(setup);

  describe.each([
    { way: "alone", runs: 1, called: "append" },
    { way: "in a batch", runs: 3, called: "commit" },
  ])("a commit $way", ({ runs, called }) => {
    let tenant: string;
    let store: Store;
    let journals: Journal[];
    let calls: string[];
    let counted: number[];
    let afterStatement: () => Promise<void>;

    beforeEach(async () => {
      const { databaseUrl } = shared;
      // Connections that have once been refused under repeatable read name their level from then on, so these are new.
      const own = databaseUrl ? await openWith({ databaseUrl }) : undefined;
      const database = own ?? shared.store.database;
      const reserved: Queryable = {
        async query<Row>(sql: string, parameters?: readonly unknown[]) {
          calls.push(/synedrix\.(\w+)/.exec(sql)?.[1] ?? "");
          const rows = await database.query<Row>(sql, parameters);
          await afterStatement();
          return rows;
        },
      };
      [tenant, calls, counted, afterStatement] = [randomUUID(), [], [], async () => {}];
      const onStatement = (commits: number) => void counted.push(commits);
      store = createStore({ ...database, reserved }, shared.store.codec, { withJobs: false, onStatement });
      journals = await Promise.all(Array.from({ length: runs }, () => startRun(store, tenant)));
      [calls, counted] = [[], []];
      return own?.close;
    });

    const each = <Result>(work: (journal: Journal) => Promise<Result>) => Promise.all(journals.map(work));
    const all = <Value>(value: Value) => Array(runs).fill(value);
    const select = (sql: string) => shared.other.database.query(sql, [tenant]);
    const revisions = () => select("select revision from synedrix.runs where tenant = $1");
    const stop = (tool: string) =>
      insertStop(shared.other, tenant, { tool, agent_id: null, reason: "An incident.", by: "ops" });
    const withEntries = (entries: IndexEntries) => (journal: Journal) => {
      journal.index = () => entries;
      return intend(journal);
    };
    const usage = () => [{ tenant, at: AT, model: "m", agent_ids: ["agent"], ...SUMS }];
    const spent = () =>
      select("select sum(cost_usd)::float as usd from synedrix.usage where tenant = $1 and span_ms = 1");

    test("stores its events, state, actions and usage in one statement", async () => {
      await select("update synedrix.runs set subject_id = 'customer', moves = 2, guard = 7 where tenant = $1");
      for (const journal of journals) journal.addState("a line");
      await each(withEntries({ actions: [{ ...ACTION, status: "unknown" }], usage: usage() }));
      const runRows = () => select("select moves, guard from synedrix.runs where tenant = $1");
      expect(await runRows()).toEqual(all({ moves: 2, guard: 8 }));
      for (const journal of journals) journal.markProgress();
      await each(withEntries({ actions: [{ ...ACTION, status: "succeeded" }] }));

      expect(calls).toEqual([called, called]);
      expect(await runRows()).toEqual(all({ moves: 0, guard: 9 }));
      expect(await spent()).toEqual([{ usd: runs * SUMS.cost_usd }]);
      expect(
        await select(
          `select call_id, created_at, tool, agent_id, subject_id, status, id = md5(run_id || call_id)::uuid as has_id
           from synedrix.actions where tenant = $1`,
        ),
      ).toEqual(
        all({ ...ACTION, created_at: new Date(AT), subject_id: "customer", status: "succeeded", has_id: true }),
      );
      for (const { position } of journals) {
        const run = await readRun(store, position.id);
        const entries = await readJournal(store, run, { withState: true });
        expect(run).toMatchObject(position);
        expect(entries.map(({ state }) => state)).toEqual(["", "a line", ""]);
        expect(entries.at(-1)?.events).toMatchObject([{ seq: 3, hash: position.head }]);
      }
    });

    test.each<[string, (journal: Journal) => Promise<unknown>, string, unknown]>([
      ["a status", (journal) => journal.commit({ status: "queued" }), "status", "queued"],
      ["a need for format 2", async (journal) => journal.requireFormat2(), "'format:2' = any(needs)", true],
      [
        "a delivery",
        async (journal) => journal.orderDelivery({ seq: 2, target: "events" }),
        "exists (select from synedrix.deliveries where run_id = r.id)",
        true,
      ],
      [
        "an approval",
        async (journal) =>
          journal.indexApproval({
            id: randomUUID(),
            status: "pending",
            created_at: ACTION.created_at,
            expires_at: null,
          }),
        "exists (select from synedrix.approvals where run_id = r.id)",
        true,
      ],
    ])("stores %s, which only the function for batches can", async (_, add, stored, value) => {
      await each(async (journal) => {
        journal.append("agent.started", {});
        await add(journal);
        await journal.commit();
      });
      expect(calls).toEqual(["commit"]);
      expect(await select(`select ${stored} as value from synedrix.runs r where tenant = $1`)).toEqual(all({ value }));
    });

    test("takes an action off the list", async () => {
      await each(withEntries({ actions: [{ ...ACTION, status: "unknown" }] }));
      await each(withEntries({ unlisted: [ACTION.call_id] }));
      expect(await select("select from synedrix.actions where tenant = $1")).toEqual([]);
    });

    test("stores nothing once another writer has committed", async () => {
      await each(({ position }) => intend(new Journal(shared.other, position)));
      const late = withEntries({ usage: usage() });
      expect(await each((journal) => late(journal).catch((error) => error))).toEqual(all(new CommitRefused("stale")));
      expect(await revisions()).toEqual(all({ revision: 2 }));
      expect(await spent()).toEqual([{ usd: null }]);
    });

    test("is stored once if its reply is lost, even when a stop comes on before it is sent again", async () => {
      for (const journal of journals) journal.retryForMs = 60_000;
      afterStatement = async () => {
        afterStatement = async () => {};
        await stop("pay");
        throw new DatabaseUnavailable("The reply was lost.");
      };
      expect(await each(withEntries({ usage: usage() }))).toEqual(all("stored"));
      expect(await revisions()).toEqual(all({ revision: 2 }));
      expect(await spent()).toEqual([{ usd: runs * SUMS.cost_usd }]);
    });

    test("takes the same way again after an outage", async () => {
      await stop("pay");
      for (const journal of journals) journal.retryForMs = 60_000;
      afterStatement = async () => {
        if (calls.at(-1) !== "commit") return;
        afterStatement = async () => {};
        throw new DatabaseUnavailable("The reply was lost.");
      };
      expect(await each(intend)).toEqual(all("stopped"));
      expect(calls.filter((name) => name === "append")).toHaveLength(called === "append" ? 2 : 0);
    });

    test("passes a stop on another tool, and stores nothing under one on its own", async () => {
      await stop("mail");
      expect(await each(intend)).toEqual(all("stored"));
      expect(calls).toEqual([called]);
      await stop("pay");
      expect(await each(intend)).toEqual(all("stopped"));
      expect(await revisions()).toEqual(all({ revision: 2 }));
      expect(counted).toEqual([runs, runs]);
    });

    test.skipIf(setup === "embedded")("waits for a stop that is being made, and then obeys it", async () => {
      const { stop_id } = await stop("mail");
      const waiting = `select count(*) > 0 as found from pg_locks where locktype = 'advisory' and not granted
        and database = (select oid from pg_database where datname = current_database())`;
      const { outcomes } = await shared.other.database.transaction(async (transaction) => {
        await transaction.query("select synedrix.lock_stops_to_change()");
        await transaction.query("update synedrix.stops set tool = 'pay' where id = $1", [stop_id]);
        const outcomes = each(intend);
        await vi.waitFor(async () => expect(await transaction.query(waiting)).toEqual([{ found: true }]), 20_000);
        return { outcomes };
      });
      expect(await outcomes).toEqual(all("stopped"));
    });

    test("stores nothing in a database that may have gone back", async () => {
      store.committer.epochId = randomUUID();
      for (const journal of journals) journal.retryForMs = 0;
      expect(await each((journal) => intend(journal).catch((error) => error))).toEqual(
        all(expect.any(DatabaseUnavailable)),
      );
      expect(await revisions()).toEqual(all({ revision: 1 }));
    });
  });
});
