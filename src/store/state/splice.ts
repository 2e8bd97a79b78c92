import type { Item } from "./format.ts";

export type Copy = [from: number, count: number];
export type Piece = Item | Copy;

/** A shorter copy takes more room than the items that it stands for. */
const MIN_COPY_LENGTH = 2;

export function isCopy(piece: Piece): piece is Copy {
  return Array.isArray(piece) && piece.length === 2;
}

/** Describes `items` as parts of `base` and the items between them, in one greedy pass. */
export function splice(base: readonly Item[], items: readonly Item[]): Piece[] {
  const pieces: Piece[] = [];
  let positions: Map<Item, number> | undefined;
  let copiedUpTo = 0;
  let itemsSinceCopy = 0;
  for (let at = 0; at < items.length; ) {
    const item = items[at] as Item;
    // The likely places come first, since a value may repeat: after an insertion, a replacement or a removal.
    let copy = longestCopy(base, items, at, [copiedUpTo, copiedUpTo + itemsSinceCopy, copiedUpTo + 1]);
    const isAppending = pieces.length === itemsSinceCopy + 1 && copiedUpTo === base.length && at >= base.length;
    if (copy[1] < MIN_COPY_LENGTH && !isAppending) {
      positions ??= firstPositions(base);
      copy = longestCopy(base, items, at, [positions.get(item) ?? base.length]);
    }
    if (copy[1] < MIN_COPY_LENGTH) {
      pieces.push(item);
      itemsSinceCopy++;
      at++;
    } else {
      pieces.push(copy);
      copiedUpTo = copy[0] + copy[1];
      itemsSinceCopy = 0;
      at += copy[1];
    }
  }
  return pieces;
}

function longestCopy(base: readonly Item[], items: readonly Item[], at: number, starts: number[]): Copy {
  let longest: Copy = [0, 0];
  for (const from of starts) {
    const most = Math.min(base.length - from, items.length - at);
    if (most <= longest[1]) continue;
    let count = 0;
    while (count < most && base[from + count] === items[at + count]) count++;
    if (count > longest[1]) longest = [from, count];
  }
  return longest;
}

function firstPositions(items: readonly Item[]): Map<Item, number> {
  const positions = new Map<Item, number>();
  for (let at = items.length - 1; at >= 0; at--) positions.set(items[at] as Item, at);
  return positions;
}
