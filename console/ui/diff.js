import { diffArrays } from "diff/lib/diff/array.js";
import { plural } from "./format.js";
import { html } from "./html.js";
import { block, pretty, revealed, withLineBreaks } from "./text.js";

const CONTEXT_LINES = 3;
const MAX_CHANGED_LINES = 400;
const MAX_CHARACTERS = 200_000;

/** @param {unknown} value */
function asText(value) {
  if (typeof value === "string") return value;
  return pretty(value).replace(/^( *).*$/gm, (row, indent) => withLineBreaks(row, `${indent}    `));
}

/**
 * A line of JSON has not changed just because it has become the last of its list.
 * @param {string} left
 * @param {string} right
 */
const isSameButForComma = (left, right) => left.replace(/,$/, "") === right.replace(/,$/, "");

/** @param {string[]} lines */
function unchanged(lines) {
  const rows = (/** @type {string[]} */ some) => some.map((text) => html`<div>${revealed(text)}</div>`);
  const skipped = lines.length - 2 * CONTEXT_LINES;
  if (skipped < 2) return rows(lines);
  const gap = html`<div class="gap">${plural(skipped, "unchanged line")}</div>`;
  return [rows(lines.slice(0, CONTEXT_LINES)), gap, rows(lines.slice(-CONTEXT_LINES))];
}

/** @param {unknown} before @param {unknown} after */
export function diff(before, after) {
  const [from, to] = [asText(before), asText(after)];
  if (from === to) return html`<p class="muted">Nothing is changed.</p>`;
  const comparator = typeof before === "string" ? undefined : isSameButForComma;
  const changes =
    from.length + to.length <= MAX_CHARACTERS &&
    diffArrays(from.split("\n"), to.split("\n"), { comparator, maxEditLength: MAX_CHANGED_LINES });
  if (!changes)
    return [html`<p class="muted">This is too long to compare line by line. The new version:</p>`, block(after)];
  const rows = changes.map(({ added, removed, value: lines }) => {
    if (added) return lines.map((text) => html`<ins>${revealed(text)}</ins>`);
    return removed ? lines.map((text) => html`<del>${revealed(text)}</del>`) : unchanged(lines);
  });
  return html`<div class="diff" role="group" aria-label="Changes">${rows}</div>`;
}
