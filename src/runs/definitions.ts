import { fromStoredPinned, type Pinned, type StoredPinned, toStoredPinned } from "../definitions/pinned.ts";
import { readDefinitions, saveDefinitions } from "../store/definition-rows.ts";
import type { Store } from "../store/store.ts";

const MAX_CACHED_VERSIONS = 1000;

/** Every version of an agent's definitions that a run has started with. */
export class Definitions {
  readonly #store: Store;
  readonly #stored = new Map<string, Pinned>();

  constructor(store: Store) {
    this.#store = store;
  }

  async save(pinned: Pinned): Promise<void> {
    if (this.#stored.has(pinned.version)) return;
    await saveDefinitions(this.#store, pinned.version, pinned.rootId, toStoredPinned(pinned));
    this.#remember(pinned);
  }

  async find(version: string): Promise<Pinned | undefined> {
    const known = this.#stored.get(version);
    if (known) return known;
    const stored = await readDefinitions(this.#store, version);
    return stored === undefined ? undefined : this.#remember(fromStoredPinned(version, stored as StoredPinned));
  }

  async of(run: { agent_version: string }): Promise<Pinned> {
    const pinned = await this.find(run.agent_version);
    if (!pinned) throw new Error(`the definitions ${run.agent_version} are missing from the database`);
    return pinned;
  }

  #remember(pinned: Pinned): Pinned {
    if (this.#stored.size >= MAX_CACHED_VERSIONS) this.#stored.clear();
    this.#stored.set(pinned.version, pinned);
    return pinned;
  }
}
