import type { Item } from "./format.ts";

/** One conversation is up to three lists, in the graph's state and in the record of a model call. */
export const MAX_GROWING_LISTS = 8;

interface EncodedList {
  depth: number;
  /** Each element that cannot change, in its place. The other places hold undefined. */
  constants: (object | undefined)[];
  items: readonly Item[];
}

/**
 * Remembers the last few long lists that were encoded, so that a list which has only grown since costs one comparison
 * for each old element. That matters because a whole conversation is encoded several times a turn.
 */
export class GrowingLists {
  readonly #isConstant: (encoded: object) => boolean;
  /** The most recently used comes first. */
  #lists: EncodedList[] = [];

  /** `isConstant` says whether an object that has just been encoded is frozen at every depth. */
  constructor(isConstant: (encoded: object) => boolean) {
    this.#isConstant = isConstant;
  }

  itemsOf(values: readonly unknown[], depth: number, encode: (value: unknown) => Item): readonly Item[] {
    const earlier = this.#lists.find(
      ({ constants, depth: its }) => its === depth && constants.at(-1) === values[constants.length - 1],
    );
    const constants: EncodedList["constants"] = [];
    const items: Item[] = [];
    for (let at = 0; at < values.length; at++) {
      const value = values[at];
      const isKnown = value !== undefined && earlier !== undefined && earlier.constants[at] === value;
      items.push(isKnown ? (earlier.items[at] as Item) : encode(value));
      const isConstant = isKnown || (typeof value === "object" && value !== null && this.#isConstant(value));
      constants.push(isConstant ? (value as object) : undefined);
    }
    if (constants.at(-1)) {
      const others = this.#lists.filter((list) => list !== earlier);
      this.#lists = [{ depth, constants, items }, ...others].slice(0, MAX_GROWING_LISTS);
    }
    return items;
  }
}
