import { isPlainObject } from "./classes.ts";
import type { Entries } from "./entries.ts";
import type { EntryReference } from "./format.ts";

const MIN_BULK_VALUES = 1024;
const MAX_NARROW_KEYS = 32;

/**
 * Stores a large input as one entry. Taken apart row by row, as state that grows is, it would cost thirty times its
 * size. A value that changes at every step would be stored whole each time, so that is done only within an allowance.
 */
export class Bulk {
  readonly #entries: Entries;
  /** How many more characters may be stored whole. */
  #allowance: number;

  constructor(entries: Entries, allowance: number) {
    this.#entries = entries;
    this.#allowance = allowance;
  }

  /** Gives undefined for a value that is to be taken apart. `height` is how deep it may go. */
  put(value: object, height: number): EntryReference | undefined {
    if (!isLarge(value) || isWrapper(value) || !isJson(value, height)) return undefined;
    const line = `["j",${JSON.stringify(value)}]`;
    const known = this.#entries.findLine(line);
    if (known || line.length > this.#allowance) return known;
    this.#allowance -= line.length;
    return this.#entries.putLine(line);
  }
}

/** What is left of `wanted` once the values in this one are taken off. Counting stops at zero. */
function countDown(value: unknown, wanted: number): number {
  let left = wanted - 1;
  if (typeof value !== "object" || value === null) return left;
  for (const child of Array.isArray(value) ? value : isPlainObject(value) ? Object.values(value) : []) {
    if (left <= 0) break;
    left = countDown(child, left);
  }
  return left;
}

function isLarge(value: unknown): boolean {
  return countDown(value, MIN_BULK_VALUES) <= 0;
}

/** An object such as `{ task, draft }` is taken apart, so that its one large member is stored once. */
function isWrapper(value: object): boolean {
  if (Array.isArray(value)) return false;
  const members = Object.values(value);
  return members.length <= MAX_NARROW_KEYS && members.filter(isLarge).length === 1;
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
