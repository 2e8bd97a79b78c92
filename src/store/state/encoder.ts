import { types } from "node:util";
import type { Json, JsonObject } from "../../contract/json.ts";
import type { Bulk } from "./bulk.ts";
import { fieldsOf, isPlainObject, knownClassOf } from "./classes.ts";
import type { Entries } from "./entries.ts";
import { type EntryReference, type Item, isEntryReference, setOwn } from "./format.ts";
import { GrowingLists } from "./growing-lists.ts";
import type { Lists } from "./lists.ts";
import { isUnchanged, type Snapshot, takeSnapshot } from "./snapshot.ts";

export const MAX_STATE_DEPTH = 256;
const MAX_INLINE_STRING_LENGTH = 100;
const MAX_INLINE_LIST_LENGTH = 8;
/** A wider object is stored as two lists, so that one that gains a key at every step stays linear too. */
const MAX_INLINE_KEYS = 32;

class StateTooDeepError extends Error {
  override readonly name = "StateTooDeepError";

  constructor() {
    super(
      `A value in the graph's state contains itself or is nested more than ${MAX_STATE_DEPTH} deep, ` +
        "so it cannot be stored. Remove the cycle or flatten the value.",
    );
  }
}

/** Turns values into the form that format.ts describes, storing only what is not stored yet. */
export class Encoder {
  readonly #entries: Entries;
  readonly #lists: Lists;
  readonly #seen = new WeakMap<object, Snapshot & { reference: EntryReference }>();
  readonly #growing = new GrowingLists((value) => this.#seen.get(value)?.slots.length === 0);
  readonly #bulk: Bulk | undefined;

  constructor(entries: Entries, lists: Lists, bulk?: Bulk) {
    this.#bulk = bulk;
    this.#entries = entries;
    this.#lists = lists;
  }

  /** `previous` is what this value replaces, if anything. */
  put(value: unknown, previous?: Json): Item {
    if (!Array.isArray(value)) return this.#asItem(this.#encode(value, 0));
    const whole = this.#bulk?.put(value, MAX_STATE_DEPTH);
    return whole ?? this.#asItem(this.#list(value, 0, isEntryReference(previous) ? previous[0] : undefined));
  }

  #asItem(encoded: Json): Item {
    if (typeof encoded !== "object" || encoded === null || isEntryReference(encoded)) return encoded;
    return this.#entries.put(encoded);
  }

  #element(value: unknown, depth: number): Item {
    if (typeof value !== "object" || value === null) return this.#asItem(this.#encode(value, depth));
    const seen = this.#seen.get(value);
    if (seen && depth + seen.height <= MAX_STATE_DEPTH && isUnchanged(seen)) return seen.reference;

    const item = this.#asItem(this.#encode(value, depth));
    const snapshot = takeSnapshot(value);
    if (snapshot && isEntryReference(item)) {
      this.#seen.set(value, { slots: snapshot.slots, height: snapshot.height, reference: item });
    }
    return item;
  }

  #encode(value: unknown, depth: number): Json {
    switch (typeof value) {
      case "string":
        return value.length > MAX_INLINE_STRING_LENGTH ? this.#entries.put(value) : value;
      case "boolean":
        return value;
      case "number":
        if (Object.is(value, -0)) return ["n", "-0"];
        return Number.isFinite(value) ? value : ["n", String(value)];
      case "bigint":
        return ["i", String(value)];
      case "object": {
        if (value === null) return null;
        if (depth >= MAX_STATE_DEPTH) throw new StateTooDeepError();
        const whole = this.#bulk?.put(value, MAX_STATE_DEPTH - depth);
        if (whole) return whole;
        if (Array.isArray(value)) return this.#list(value, depth);
        return isPlainObject(value) ? this.#object(value, depth) : this.#instance(value, depth);
      }
      default:
        return ["u"];
    }
  }

  #list(values: readonly unknown[], depth: number, likelyBase?: number): Json {
    if (values.length === 0) return [];
    const encode = (value: unknown) => this.#element(value, depth + 1);
    if (values.length <= MAX_INLINE_LIST_LENGTH) return ["l", ...Array.from(values, encode)];
    return this.#lists.put(this.#growing.itemsOf(values, depth, encode), likelyBase);
  }

  #object(value: object, depth: number): Json {
    const keys = Object.keys(value);
    if (keys.length > MAX_INLINE_KEYS) return ["o", this.#list(keys, depth), this.#list(Object.values(value), depth)];
    const encoded: JsonObject = {};
    for (const key of keys) setOwn(encoded, key, this.#encode((value as Record<string, unknown>)[key], depth + 1));
    return encoded;
  }

  #instance(value: object, depth: number): Json {
    const known = knownClassOf(value);
    if (known) return this.#entries.put(["k", known.code, this.#object(fieldsOf(value, known), depth)]);
    if (types.isDate(value)) return ["d", this.#encode(value.getTime(), depth)];
    if (types.isRegExp(value)) return ["r", value.source, value.flags];
    if (types.isMap(value)) return ["m", this.#list([...value.keys()], depth), this.#list([...value.values()], depth)];
    if (types.isSet(value)) return ["s", this.#list([...value], depth)];
    if (types.isUint8Array(value)) return ["b", this.#encode(Buffer.from(value).toString("base64"), depth)];
    // An error's other fields are left out: a client library's often hold the request, with its credentials.
    if (value instanceof Error) return ["e", String(value.name), this.#encode(String(value.message), depth)];
    if ("toJSON" in value && typeof value.toJSON === "function") return this.#encode(value.toJSON(), depth + 1);
    return this.#object(value, depth);
  }
}
