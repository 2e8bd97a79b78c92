const MAX_QUOTED_LENGTH = 80;

/** At most `maxLength` characters and an ellipsis, never ending in half an emoji. */
export function clip(text: string, maxLength: number): string {
  return text.length <= maxLength ? text : `${text.slice(0, maxLength).replace(/[\ud800-\udbff]$/, "")}…`;
}

/** Someone else's text, made fit for a message: short, in quotes, and with control characters escaped. */
export function quote(text: string): string {
  return JSON.stringify(clip(text, MAX_QUOTED_LENGTH));
}

/** Writes a path such as `limits.max_steps` or `ids[2]`. */
export function pathText(path: readonly PropertyKey[]): string {
  const steps = path.map((step, index) => {
    if (typeof step === "number") return `[${step}]`;
    const key = String(step);
    if (key.length > MAX_QUOTED_LENGTH || !/^[\w$-]+$/.test(key)) return `[${quote(key)}]`;
    return index === 0 ? key : `.${key}`;
  });
  return steps.join("");
}

/** A name without what people vary freely: case, spaces and punctuation. */
export function bareName(name: string): string {
  return name.toLowerCase().replace(/[\s_.\u2010-\u2015-]/g, "");
}

/** The candidate that `word` is fewest slips from, if that is no more than `slipsAllowed` for its length. */
export function nearest(
  word: string,
  candidates: Iterable<string>,
  slipsAllowed = (length: number) => Math.max(1, Math.floor(length / 3)),
): string | undefined {
  const typed = bareName(word);
  let best: { candidate: string; slips: number } | undefined;
  for (const candidate of candidates) {
    const meant = bareName(candidate);
    const allowed = slipsAllowed(meant.length);
    if (Math.abs(meant.length - typed.length) > allowed) continue;
    const slips = countSlips(typed, meant);
    if (slips <= allowed && (!best || slips < best.slips)) best = { candidate, slips };
  }
  return best?.candidate;
}

/** To end a message with. Empty where nothing is near. */
export function didYouMean(word: string, candidates: Iterable<string>): string {
  const meant = nearest(word, candidates);
  return meant === undefined ? "" : ` (did you mean ${quote(meant)}?)`;
}

/** Letters added, dropped, changed, or swapped with a neighbour. */
function countSlips(from: string, to: string): number {
  const width = to.length + 1;
  const table: number[] = [];
  const at = (row: number, column: number) => table[row * width + column] ?? 0;
  for (let row = 0; row <= from.length; row++) {
    for (let column = 0; column <= to.length; column++) {
      if (row === 0 || column === 0) {
        table.push(row + column);
        continue;
      }
      const changed = at(row - 1, column - 1) + (from[row - 1] === to[column - 1] ? 0 : 1);
      const isSwap = row > 1 && column > 1 && from[row - 1] === to[column - 2] && from[row - 2] === to[column - 1];
      const swapped = isSwap ? at(row - 2, column - 2) + 1 : changed;
      table.push(Math.min(changed, swapped, at(row - 1, column) + 1, at(row, column - 1) + 1));
    }
  }
  return at(from.length, to.length);
}
