import type { Json } from "../../contract/json.ts";
import { type EntryReference, unreadableState } from "./format.ts";

interface Entry {
  reference: EntryReference;
  /** The line is dropped once a string is parsed, so that long text is in memory once. */
  line: string | undefined;
  value: Json | undefined;
}

/** The numbered values of a log. Equal content is one entry. Lines are parsed, and indexed, only when needed. */
export class Entries {
  readonly #emit: (line: string) => void;
  readonly #entries: Entry[] = [];
  readonly #byString = new Map<string, EntryReference>();
  readonly #byLine = new Map<string, EntryReference>();
  #indexed = 0;

  constructor(emit: (line: string) => void) {
    this.#emit = emit;
  }

  get count(): number {
    return this.#entries.length;
  }

  load(line: string): number {
    return this.#entries.push({ reference: [this.count], line, value: undefined }) - 1;
  }

  put(value: Json): EntryReference {
    this.#indexLoaded();
    const isString = typeof value === "string";
    const index = isString ? this.#byString : this.#byLine;
    const key = isString ? value : JSON.stringify(value);
    const known = index.get(key);
    if (known) return known;

    this.#emit(isString ? JSON.stringify(value) : key);
    const reference: EntryReference = [this.count];
    this.#entries.push(isString ? { reference, line: undefined, value } : { reference, line: key, value: undefined });
    index.set(key, reference);
    this.#indexed = this.count;
    return reference;
  }

  findLine(line: string): EntryReference | undefined {
    this.#indexLoaded();
    return this.#byLine.get(line);
  }

  /** Adds a line that `findLine` has not found. */
  putLine(line: string): EntryReference {
    this.#emit(line);
    return this.referenceTo(this.load(line));
  }

  /** A fresh copy of what a "j" entry holds, and undefined for any other. No parsed copy of it is kept. */
  getWhole(number: number): Json | undefined {
    const { line } = this.#at(number);
    return line?.startsWith('["j",') ? JSON.parse(line)[1] : undefined;
  }

  get(number: number): Json {
    const entry = this.#at(number);
    if (entry.value === undefined) {
      entry.value = JSON.parse(entry.line as string) as Json;
      if (typeof entry.value === "string") entry.line = undefined;
    }
    return entry.value;
  }

  referenceTo(number: number): EntryReference {
    return this.#at(number).reference;
  }

  putName(name: string): number {
    return this.put(name)[0];
  }

  getName(number: number): string {
    const name = this.get(number);
    if (typeof name !== "string") throw unreadableState(`entry ${number} is not a name`);
    return name;
  }

  #at(number: number): Entry {
    const entry = this.#entries[number];
    if (!entry) throw unreadableState(`entry ${number} is missing`);
    return entry;
  }

  #indexLoaded(): void {
    for (; this.#indexed < this.count; this.#indexed++) {
      const { line, reference } = this.#at(this.#indexed);
      if (line === undefined || line.startsWith('"')) this.#byString.set(this.getName(this.#indexed), reference);
      else this.#byLine.set(line, reference);
    }
  }
}
