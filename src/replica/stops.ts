import type { Stop } from "../contract/stops.ts";
import { readStopsInForce, type StopsInForce } from "../store/stops.ts";
import type { Store } from "../store/store.ts";

/** This replica's copy of the stops in force, for reads and model calls. An action is checked by its own commit. */
export class Stops {
  readonly #store: Store;
  #copy: StopsInForce = { version: 0, byTenant: new Map() };

  constructor(store: Store) {
    this.#store = store;
  }

  get count(): number {
    return [...this.#copy.byTenant.values()].reduce((sum, stops) => sum + stops.length, 0);
  }

  /** With no `tool`, which is a model call, only a stop that names no tool matches. */
  matching(tenant: string, { tool, agentIds }: { tool?: string; agentIds: readonly string[] }): Stop | undefined {
    return this.#copy.byTenant
      .get(tenant)
      ?.find(
        (stop) =>
          (stop.tool === null || stop.tool === tool) && (stop.agent_id === null || agentIds.includes(stop.agent_id)),
      );
  }

  /** Each heartbeat brings the database's version. */
  async follow(version: number): Promise<void> {
    if (version !== this.#copy.version) await this.refresh();
  }

  /** A run that a lifted stop has just queued must not meet that stop here and park again. */
  async dropLifted(): Promise<void> {
    if (this.#copy.byTenant.size > 0) await this.refresh();
  }

  async refresh(): Promise<void> {
    const before = this.#copy;
    const read = await readStopsInForce(this.#store, before);
    // Two reads may overtake each other. A lone read is taken even if it is older, as it is after a failover.
    if (this.#copy === before || read.version > this.#copy.version) this.#copy = read;
  }
}
