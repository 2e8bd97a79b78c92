import { randomUUID } from "node:crypto";
import { describe, expect, onTestFinished, test } from "vitest";
import { Epochs } from "../../src/replica/epochs.ts";
import { Replica } from "../../src/replica/replica.ts";
import { Stops } from "../../src/replica/stops.ts";
import { DatabaseUnavailable } from "../../src/store/database.ts";
import { findLoss } from "../../src/store/epochs.ts";
import { heartbeat, requeueOrphansAndDue, retireAll } from "../../src/store/leases.ts";
import { readRun } from "../../src/store/run-rows.ts";
import { eventually, silentLog } from "../support/store.ts";
import { SETUPS, shareStores, startRun } from "./engines.ts";

describe.each(SETUPS)("on %s", (setup) => {
  const shared = shareStores(setup);
  const newReplica = () => ({ id: randomUUID(), timeoutMs: 30, offers: [] });

  /** Three runs are on a replica that dies while those at `inCode` are in their own code. */
  async function afterDeath(earlierCrashes: number, inCode: number[], { isDraining = false } = {}) {
    const { store } = shared;
    const settings = { replicaTimeoutMs: 30, maxConcurrentRuns: 3 };
    const resume = () => expect.unreachable();
    const replica = new Replica({ store, log: silentLog, stops: new Stops(store), settings, offers: () => [], resume });
    await heartbeat(store, replica.record);
    const journals = await Promise.all([0, 1, 2].map(() => startRun(store, "tenant", replica.id)));
    const ids = journals.map(({ position }) => position.id);
    await store.database.query("update synedrix.runs set crashes = $2 where owner = $1", [replica.id, earlierCrashes]);
    const { suspects } = replica;
    await Promise.all(inCode.map((index) => suspects.watch(ids[index], 1).enter()));
    if (isDraining) await replica.drain(0).then(() => suspects.tell());
    await retireAll(store);
    await eventually(async () =>
      expect(await requeueOrphansAndDue(store, { replicaId: randomUUID(), strayIds: [], judgesOthers: true })).toBe(3),
    );
    const sql = "select suspect_crash, moves from synedrix.runs where id = $1";
    const rows = await Promise.all(ids.map((id) => store.database.query(sql, [id])));
    return rows.map(([{ suspect_crash, moves }]) => (suspect_crash ? "suspected" : moves));
  }

  test("only a second death in a run's own code makes it a suspect, and that death is no move of the others", async () => {
    expect(await afterDeath(0, [0])).toEqual([1, 0, 0]);
    expect(await afterDeath(1, [0])).toEqual(["suspected", 0, 0]);
    expect(await afterDeath(1, [])).toEqual([1, 1, 1]);
  });

  test("a replica that is killed while it shuts down makes no run a suspect", async () => {
    expect(await afterDeath(1, [0], { isDraining: true })).toEqual([1, 1, 1]);
  });

  test.runIf(setup === SETUPS[0])("a death with two suspects in their code is laid on neither", async () => {
    expect(await afterDeath(1, [0, 1])).toEqual([1, 1, 1]);
  });

  test("a restore that brings the old epoch back is noticed, and holds commits until it has been checked", async () => {
    const { store } = shared;
    onTestFinished(() => {
      store.committer.epochId = null;
    });
    const replica = newReplica();
    const epochs = new Epochs({ store, log: silentLog, writesInProgress: () => [] });
    const beat = async () => epochs.follow(replica, await heartbeat(store, replica));
    await beat();
    await beat();
    const journal = await startRun(store, "tenant", replica.id);
    const run = await readRun(store, journal.position.id);
    epochs.remember({ ...run, has_acted: true });
    for (const sql of [
      "delete from synedrix.journal",
      "delete from synedrix.runs",
      "update synedrix.replicas set beats = 1",
    ])
      await store.database.query(sql);

    await beat();
    await expect(startRun(store, "tenant")).rejects.toThrow(DatabaseUnavailable);
    await eventually(async () => {
      await beat();
      expect(epochs.isWaiting).toBe(false);
    });
    expect([epochs.hasLostWork, await findLoss(store, run)]).toEqual([true, expect.any(Date)]);
    await startRun(store, "tenant");
  });

  test.for(["disk_full", "out_of_memory", "io_error", "read_only_sql_transaction"])("%s is an outage", async (name) => {
    await expect(shared.store.database.query(`do $$ begin raise ${name}; end $$`)).rejects.toThrow(DatabaseUnavailable);
  });
});
