import { isPlainObject } from "./classes.ts";
import type { Entries } from "./entries.ts";
import type { EntryReference } from "./format.ts";

const MIN_BULK_VALUES = 1024;
const MAX_NARROW_KEYS = 32;

export interface BulkOptions {
  /** How many characters may be stored whole. */
  allowance: number;
  /** Whether a value that was stored may since have been edited in place. */
  mayBeEdited: boolean;
}

/**
 * Stores a large input as one entry. Taken apart row by row, as state that grows is, it would cost thirty times its
 * size. A value that changes at every step would be stored whole each time, so that is done only within an allowance.
 */
export class Bulk {
  readonly #entries: Entries;
  readonly #mayBeEdited: boolean;
  readonly #stored = new WeakMap<object, EntryReference>();
  /** Listing the keys of a very wide object is slow, so it is done once. */
  readonly #wide = new WeakSet<object>();
  #allowance: number;

  constructor(entries: Entries, { allowance, mayBeEdited }: BulkOptions) {
    this.#entries = entries;
    this.#allowance = allowance;
    this.#mayBeEdited = mayBeEdited;
  }

  /** Gives undefined for a value that is to be taken apart. `height` is how deep it may go. */
  put(value: object, height: number): EntryReference | undefined {
    const stored = this.#stored.get(value);
    if (stored && !this.#mayBeEdited) return stored;
    if ((!stored && !this.#isWorthIt(value)) || !isJson(value, height)) return undefined;
    const line = `["j",${JSON.stringify(value)}]`;
    let reference = this.#entries.findLine(line);
    if (!reference) {
      if (line.length > this.#allowance) return undefined;
      this.#allowance -= line.length;
      reference = this.#entries.putLine(line);
    }
    this.#stored.set(value, reference);
    return reference;
  }

  /** An object such as `{ task, draft }` is taken apart, so that its one large member is stored once. */
  #isWorthIt(value: object): boolean {
    if (!this.#isLarge(value)) return false;
    if (Array.isArray(value) || this.#wide.has(value)) return true;
    const members = Object.values(value);
    return members.length > MAX_NARROW_KEYS || members.filter((member) => this.#isLarge(member)).length !== 1;
  }

  #isLarge(value: unknown): boolean {
    return this.#countDown(value, MIN_BULK_VALUES) <= 0;
  }

  /** What is left of `wanted` once the values in this one are taken off. Counting stops at zero. */
  #countDown(value: unknown, wanted: number): number {
    let left = wanted - 1;
    if (typeof value !== "object" || value === null) return left;
    if (this.#stored.has(value) || this.#wide.has(value)) return 0;
    if (!Array.isArray(value) && Object.keys(value).length >= MIN_BULK_VALUES) {
      this.#wide.add(value);
      return 0;
    }
    for (const child of childrenOf(value)) {
      if (left <= 0) break;
      left = this.#countDown(child, left);
    }
    return left;
  }
}

function childrenOf(value: object): unknown[] {
  return Array.isArray(value) ? value : isPlainObject(value) ? Object.values(value) : [];
}

/** Whether JSON gives the value back exactly. */
function isJson(value: unknown, height: number): boolean {
  if (typeof value === "number") return Number.isFinite(value) && !Object.is(value, -0);
  if (typeof value !== "object") return typeof value === "string" || typeof value === "boolean";
  if (value === null) return true;
  if (height <= 0) return false;
  if (Array.isArray(value)) {
    for (const item of value) if (!isJson(item, height - 1)) return false;
    return true;
  }
  if (!isPlainObject(value)) return false;
  for (const key in value) if (!isJson((value as Record<string, unknown>)[key], height - 1)) return false;
  return true;
}
