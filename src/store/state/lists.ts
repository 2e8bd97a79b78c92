import type { Entries } from "./entries.ts";
import { type EntryReference, type Item, isEntryReference, unreadableState } from "./format.ts";
import { isCopy, type Piece, splice } from "./splice.ts";

/** Lists that are kept whole in memory. Keeping all of them would be quadratic. */
const MAX_WHOLE_LISTS = 32;
const MAX_LISTS_PER_END = 4;
const MAX_BASES_TRIED = 12;
/** A splice this small is not worth bettering. */
const FEW_PIECES = 4;

interface StoredList {
  number: number;
  base: StoredList | undefined;
  pieces: Piece[];
  /** Where each piece begins in the list. */
  starts: number[];
  length: number;
  first: Item;
  last: Item;
}

/** `count` items that begin at `from` in some list, and belong at `to` in the result. */
interface Span {
  from: number;
  count: number;
  to: number;
}

/** Long lists, each stored as a splice of the earlier one that it is most like. */
export class Lists {
  readonly #entries: Entries;
  readonly #unparsed: number[] = [];
  readonly #lists = new Map<number, StoredList>();
  readonly #byFirst = new Map<Item, StoredList[]>();
  readonly #byLast = new Map<Item, StoredList[]>();
  /** Least recently used first. */
  readonly #whole = new Map<StoredList, readonly Item[]>();

  constructor(entries: Entries) {
    this.#entries = entries;
  }

  load(number: number): void {
    this.#unparsed.push(number);
  }

  /** `likelyBase` is the entry that this list replaces, if the caller knows one. */
  put(items: readonly Item[], likelyBase?: number): EntryReference {
    this.#parseLoaded();
    let best: { base: StoredList | undefined; pieces: readonly Piece[] } = { base: undefined, pieces: items };
    const tried = new Set<StoredList>();
    for (const base of this.#candidates(items, likelyBase)) {
      if (tried.has(base)) continue;
      tried.add(base);
      const pieces = splice(this.#itemsOf(base), items);
      if (pieces.length === 1 && base.length === items.length) return this.#entries.referenceTo(base.number);
      if (pieces.length < best.pieces.length) best = { base, pieces };
      if (best.pieces.length <= FEW_PIECES || tried.size === MAX_BASES_TRIED) break;
    }
    const reference = this.#entries.put(["L", best.base?.number ?? null, ...best.pieces]);
    const list = this.#lists.get(reference[0]) ?? this.#add(reference[0], best.base, [...best.pieces]);
    this.#keepWhole(list, items);
    return reference;
  }

  get(number: number): readonly Item[] {
    this.#parseLoaded();
    return this.#itemsOf(this.#at(number));
  }

  *#candidates(items: readonly Item[], likelyBase: number | undefined): Generator<StoredList> {
    const likely = likelyBase === undefined ? undefined : this.#lists.get(likelyBase);
    if (likely?.length === items.length) yield likely;
    yield* this.#byLast.get(items.at(-1) as Item)?.filter((list) => list.length === items.length) ?? [];
    if (likely) yield likely;
    let hasTriedFirst = false;
    for (let at = items.length - 1; at >= 0; at--) {
      const endingHere = this.#byLast.get(items[at] as Item);
      if (endingHere) yield* endingHere;
      if (!hasTriedFirst && (endingHere || at === 0)) {
        hasTriedFirst = true;
        yield* this.#byFirst.get(items[0] as Item) ?? [];
      }
    }
  }

  #at(number: number): StoredList {
    const list = this.#lists.get(number);
    if (!list) throw unreadableState(`entry ${number} is not a list`);
    return list;
  }

  #parseLoaded(): void {
    for (const number of this.#unparsed.splice(0)) {
      const [, base, ...stored] = this.#entries.get(number) as ["L", number | null, ...Piece[]];
      const pieces = stored.map((piece) => (isEntryReference(piece) ? this.#entries.referenceTo(piece[0]) : piece));
      this.#add(number, base === null ? undefined : this.#at(base), pieces);
    }
  }

  #add(number: number, base: StoredList | undefined, pieces: Piece[]): StoredList {
    const list: StoredList = { number, base, pieces, starts: [], length: 0, first: null, last: null };
    for (const piece of pieces) {
      list.starts.push(list.length);
      list.length += isCopy(piece) ? piece[1] : 1;
      if (isCopy(piece) && piece[0] + piece[1] > (base?.length ?? 0)) {
        throw unreadableState(`list ${number} reaches past the end of its base`);
      }
    }
    list.first = itemAt(list, 0);
    list.last = itemAt(list, list.length - 1);
    this.#lists.set(number, list);
    indexByEnd(this.#byFirst, list.first, list);
    indexByEnd(this.#byLast, list.last, list);
    return list;
  }

  /** Walks down the chain of bases with the spans that are still missing, so no list on the way is built. */
  #itemsOf(list: StoredList): readonly Item[] {
    let items = this.#whole.get(list);
    if (!items) {
      const result = new Array<Item>(list.length);
      let spans: Span[] = [{ from: 0, count: list.length, to: 0 }];
      for (let source: StoredList | undefined = list; source && spans.length > 0; source = source.base) {
        spans = fill(result, spans, source);
      }
      items = result;
    }
    this.#keepWhole(list, items);
    return items;
  }

  #keepWhole(list: StoredList, items: readonly Item[]): void {
    this.#whole.delete(list);
    this.#whole.set(list, items);
    if (this.#whole.size > MAX_WHOLE_LISTS) this.#whole.delete(this.#whole.keys().next().value as StoredList);
  }
}

function indexByEnd(index: Map<Item, StoredList[]>, end: Item, list: StoredList): void {
  index.set(end, [list, ...(index.get(end) ?? []).slice(0, MAX_LISTS_PER_END - 1)]);
}

/** Fills in what `source` itself holds of the spans, and returns the spans to look for in its base. */
function fill(result: Item[], spans: Span[], source: StoredList): Span[] {
  const missing: Span[] = [];
  for (let { from, count, to } of spans) {
    for (let index = pieceAt(source, from); count > 0; index++) {
      const piece = source.pieces[index] as Piece;
      let taken = 1;
      if (isCopy(piece)) {
        const offset = from - (source.starts[index] as number);
        taken = Math.min(count, piece[1] - offset);
        missing.push({ from: piece[0] + offset, count: taken, to });
      } else result[to] = piece;
      from += taken;
      to += taken;
      count -= taken;
    }
  }
  return missing;
}

function itemAt(list: StoredList, position: number): Item {
  for (let source = list, at = position; ; ) {
    const index = pieceAt(source, at);
    const piece = source.pieces[index] as Piece;
    if (!isCopy(piece)) return piece;
    at += piece[0] - (source.starts[index] as number);
    source = source.base as StoredList;
    if (at === 0) return source.first;
    if (at === source.length - 1) return source.last;
  }
}

function pieceAt({ starts }: StoredList, position: number): number {
  let low = 0;
  let high = starts.length - 1;
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if ((starts[middle] as number) <= position) low = middle;
    else high = middle - 1;
  }
  return low;
}
