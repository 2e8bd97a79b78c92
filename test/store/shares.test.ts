import { randomUUID } from "node:crypto";
import { beforeEach, describe, expect, test } from "vitest";
import { CommitRefused } from "../../src/store/journal.ts";
import { claimQueued } from "../../src/store/leases.ts";
import { SETUPS, shareStores, storeRun } from "./engines.ts";

describe.each(SETUPS)("the queue on %s", (setup) => {
  const shared = shareStores(setup);
  beforeEach(() => shared.store.database.query("truncate synedrix.runs, synedrix.queue_turns"));

  /** Gives how many of the runs the queue took. */
  async function enqueue(tenant: string, runs: number, { maxQueued = 1000, needs = ["agent:agent"] } = {}) {
    for (let taken = 0; taken < runs; taken += 1) {
      try {
        await storeRun(shared.store, tenant, { needs, maxQueued });
      } catch (error) {
        if (error instanceof CommitRefused && error.outcome === "queue_full") return taken;
        throw error;
      }
    }
    return runs;
  }
  const claim = (count: number, store = shared.store) =>
    claimQueued(store, { id: randomUUID(), timeoutMs: 1000, offers: ["agent:agent"] }, { count, judgesOthers: false });
  const tenantsOf = (runs: { tenant: string }[]) => runs.map(({ tenant }) => tenant).join("");

  test("gives single slots to tenants in turn, across replicas, and each tenant's oldest run first", async () => {
    await enqueue("a", 6);
    await enqueue("b", 2);
    await enqueue("c", 1);
    const claimed = [];
    for (let turn = 0; turn < 10; turn += 1) claimed.push(...(await claim(1, turn % 2 ? shared.other : shared.store)));
    expect(tenantsOf(claimed)).toBe("abcabaaaa");
    const times = claimed.filter(({ tenant }) => tenant === "a").map(({ created_at }) => created_at.getTime());
    expect(times).toEqual(times.toSorted());
  });

  test("shares many slots equally, and leaves none empty for a tenant that cannot use it", async () => {
    await enqueue("x", 3, { needs: ["agent:elsewhere"] });
    await enqueue("a", 12);
    await enqueue("b", 4);
    await enqueue("c", 1);
    const sorted = async (count: number) => [...tenantsOf(await claim(count))].sort().join("");
    expect(await sorted(7)).toBe("aaaabbc");
    expect(await sorted(4)).toBe("aabb");
    expect(await sorted(64)).toBe("aaaaaa");
  });

  test("gives each run to one of the replicas that claim at once, and each claim is full", async () => {
    for (const tenant of "abc") await enqueue(tenant, 8);
    const claims = await Promise.all([0, 1, 0, 1].map((side) => claim(5, side ? shared.other : shared.store)));
    expect(claims.map(({ length }) => length)).toEqual([5, 5, 5, 5]);
    expect(new Set(claims.flat().map(({ id }) => id)).size).toBe(20);
  });

  test("when full, takes each tenant's share, up to twice its length and then one run a tenant", async () => {
    const taken = [];
    for (const tenant of "abcdefa") taken.push(await enqueue(tenant, 30, { maxQueued: 12 }));
    expect(taken).toEqual([12, 6, 4, 2, 1, 1, 0]);
    expect(await enqueue("g", 1, { maxQueued: 0 })).toBe(0);
  });
});
