import type { Json } from "../../contract/json.ts";
import { instanceOf } from "./classes.ts";
import type { Entries } from "./entries.ts";
import { setOwn, unknownToThisRelease } from "./format.ts";
import type { Lists } from "./lists.ts";

const ERROR_CLASSES = new Map<string, new (message: string) => Error>(
  [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError].map((Class) => [Class.name, Class]),
);

/** Builds fresh values from the form that format.ts describes. */
export class Decoder {
  readonly #entries: Entries;
  readonly #lists: Lists;

  constructor(entries: Entries, lists: Lists) {
    this.#entries = entries;
    this.#lists = lists;
  }

  get(encoded: Json): unknown {
    if (typeof encoded !== "object" || encoded === null) return encoded;
    if (Array.isArray(encoded)) {
      if (encoded.length === 0) return [];
      return typeof encoded[0] === "number" ? this.#entry(encoded[0]) : this.#tagged(encoded);
    }
    const object = {};
    for (const key of Object.keys(encoded)) setOwn(object, key, this.get(encoded[key] as Json));
    return object;
  }

  #entry(number: number): unknown {
    const whole = this.#entries.getWhole(number);
    if (whole !== undefined) return whole;
    const encoded = this.#entries.get(number);
    if (!Array.isArray(encoded) || encoded[0] !== "L") return this.get(encoded);
    return this.#lists.get(number).map((item) => this.get(item));
  }

  #tagged(encoded: Json[]): unknown {
    const tag = encoded[0];
    if (tag === "l") return encoded.slice(1).map((item) => this.get(item));
    const first = this.get(encoded[1] ?? null);
    const second = this.get(encoded[2] ?? null);
    switch (tag) {
      case "k":
        return instanceOf(first as string, second as Record<string, unknown>);
      case "u":
        return undefined;
      case "n":
        return Number(first);
      case "i":
        return BigInt(first as string);
      case "d":
        return new Date(first as number);
      case "r":
        return new RegExp(first as string, second as string);
      case "o":
        return Object.fromEntries(pairs(first as string[], second as unknown[]));
      case "m":
        return new Map(pairs(first as unknown[], second as unknown[]));
      case "s":
        return new Set(first as unknown[]);
      case "b":
        return new Uint8Array(Buffer.from(first as string, "base64"));
      case "e":
        return errorOf(first as string, second as string);
      default:
        throw unknownToThisRelease(`the tag ${JSON.stringify(tag)}`);
    }
  }
}

function pairs<Key>(keys: Key[], values: unknown[]): [Key, unknown][] {
  return keys.map((key, index) => [key, values[index]]);
}

function errorOf(name: string, message: string): Error {
  const error = new (ERROR_CLASSES.get(name) ?? Error)(message);
  if (error.name !== name) error.name = name;
  return error;
}
