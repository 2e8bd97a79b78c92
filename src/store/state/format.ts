/*
 * The stored form of a thread's state. Every later release must read it: add kinds and tags, and change none.
 *
 * Each line is one JSON record. Three kinds of record are about the log:
 *
 *   ["v", format, count]    Opens what one writer adds. It had `count` entries before it.
 *   ["c", ns, id, parent, v, ts, step, metadata, values, versions, seen]
 *                           A checkpoint. A `step` that is not null replaces the one in `metadata`. The last three are
 *                           changes to the parent's maps: `name, value` sets a key, `~name` removes it. A value of
 *                           `seen` is `[name, version, ...]`.
 *   ["w", ns, checkpoint, "task id", path, channel, value, channel, value, ...]
 *                           The writes of one task.
 *
 * Any other line is an entry: a value, numbered from 0 in the order of the lines, through all the turns of a thread.
 * A name (ns, id, parent, checkpoint, path, channel) is the number of an entry that is a string. A value is one of:
 *
 *   null, true, 1, "text"   itself                        {"key": value}         a plain object
 *   [7]                     entry 7                       ["o", keys, values]    a wide object, as two lists
 *   [], ["l", item, ...]    a short list                  ["u"]                  undefined
 *   ["n", "NaN"]            a number that JSON lacks      ["i", "12"]            BigInt
 *   ["d", milliseconds]     Date                          ["r", source, flags]   RegExp
 *   ["m", keys, values]     Map                           ["s", items]           Set
 *   ["e", name, message]    Error                         ["b", base64]          Uint8Array
 *   ["k", class, fields]    a LangChain or LangGraph object; classes.ts has the codes
 *   ["j", json]             plain JSON, stored whole, only ever as an entry. Only a run in storage format 2 has one
 *   ["L", base, piece, ...] a long list, only ever as an entry. A piece is an item, or `[from, count]`: that part of the
 *                           list in entry `base`. An item is a JSON primitive or `[entry]`.
 *
 * Outside "j", data never appears as a bare JSON array, so no data can be taken for a tag.
 */
import { Refusal } from "../../contract/errors.ts";
import type { Json } from "../../contract/json.ts";

export const FORMAT_VERSION = 1;

/** The tags with which an entry's line may start. */
export const VALUE_TAGS: ReadonlySet<string> = new Set("olunidrmsebkLj");

export type EntryReference = [entry: number];
/** There is one `EntryReference` object for each entry, so items compare with `===`. */
export type Item = null | boolean | number | string | EntryReference;

export type HeaderRecord = [kind: "v", format: number, count: number];
export type CheckpointRecord = [
  kind: "c",
  ns: number,
  id: number,
  parent: number | null,
  v: number,
  ts: string,
  step: number | null,
  metadata: Json,
  values: Json[],
  versions: Json[],
  seen: Json[],
];
export type WritesRecord = [kind: "w", ns: number, checkpoint: number, taskId: string, path: number, ...writes: Json[]];

export function isEntryReference(value: Json | undefined): value is EntryReference {
  return Array.isArray(value) && value.length === 1 && typeof value[0] === "number";
}

export function unreadableState(cause: string): Refusal {
  return new Refusal("content_unreadable", `The stored state cannot be read: ${cause}.`);
}

export function unknownToThisRelease(what: string): Refusal {
  return unreadableState(`${what} is unknown to this release. Run the release that wrote it, or a later one`);
}

/** Assignment would take a `__proto__` key for a change of prototype. */
export function setOwn(target: object, key: string, value: unknown): void {
  if (key !== "__proto__") (target as Record<string, unknown>)[key] = value;
  else Object.defineProperty(target, key, { value, enumerable: true, writable: true, configurable: true });
}
