/** @import { View } from "../types.d.ts" */
import { useMemo, useState } from "preact/hooks";
import { count } from "./format.js";
import { h, html } from "./html.js";

/** What draws nothing, passes for a space, steers a terminal or turns the text around. */
const HIDDEN = /(?![\n\t ]|\r\n)[\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc]/gu;
const JSON_TOKEN = /("(?:[^"\\]|\\.)*"?)(:)?|(-?\d[\d.e+-]*|true|false|null)/g;
const FIRST_CHARACTERS = 3000;
const MORE_CHARACTERS = 30_000;
const LINE_CHARACTERS = 400;
/** As much as a browser lays out at once with no long stall. */
export const DECIDED_CHARACTERS = 100_000;
const MAX_HANGING_INDENT = 16;

/** @param {string} text @param {RegExp} pattern @param {(match: RegExpExecArray) => View} replace */
function weave(text, pattern, replace) {
  /** @type {View[]} */
  const pieces = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    pieces.push(text.slice(end, match.index), replace(match));
    end = match.index + match[0].length;
  }
  return [...pieces, text.slice(end)];
}

/** @param {number | undefined} code */
const hex = (code = 0) => code.toString(16).toUpperCase().padStart(4, "0");

/**
 * The text, with a label in place of each character that a reader would not see.
 * @param {string} text
 */
export function revealed(text) {
  return weave(text, HIDDEN, ([found]) => html`<mark class="unseen">${`U+${hex(found.codePointAt(0))}`}</mark>`);
}

/**
 * For where no element can go, and for JSON that is to be edited: the escapes mean the same.
 * @param {string} text
 */
export function escaped(text) {
  return text.replace(HIDDEN, (found) => found.replace(/[\s\S]/g, (unit) => `\\u${hex(unit.charCodeAt(0))}`));
}

/** @param {unknown} value */
export function countHidden(value) {
  let total = 0;
  JSON.stringify(value, (key, member) => {
    for (const text of [key, member]) if (typeof text === "string") total += text.match(HIDDEN)?.length ?? 0;
    return member;
  });
  return total;
}

/** @param {unknown} value */
export const pretty = (value) => JSON.stringify(value, null, 2) ?? "";

/**
 * Never through the middle of a character.
 * @param {string} text
 * @param {number} length
 */
const cut = (text, length) => text.slice(0, (text.codePointAt(length - 1) ?? 0) > 0xffff ? length + 1 : length);

/**
 * A name, an id or a sentence from outside.
 * @param {string} text
 */
export function line(text, length = LINE_CHARACTERS) {
  return html`<bdi>${revealed(text.length > length ? `${cut(text, length)}…` : text)}</bdi>`;
}

/** @param {string} text */
export const code = (text) => html`<code>${line(text)}</code>`;

/**
 * Breaks the line at each `\n` of a JSON string, and marks the break, so that a letter reads as a letter.
 * @param {string} json
 * @param {string} indent
 */
export const withLineBreaks = (json, indent = "") =>
  json.replace(/(?:\\r)?\\n|\\./g, (found) => (found.endsWith("n") ? `↵\n${indent}` : found));

/** @param {string} text */
function highlighted(text) {
  return weave(text, JSON_TOKEN, ([whole, string, colon]) => {
    const kind = string ? (colon ? "json-key" : "json-string") : "json-literal";
    return html`<span class=${kind}>${revealed(withLineBreaks(whole))}</span>`;
  });
}

/**
 * A line that wraps goes on further in than it began, so that the rest of a string cannot pass for another member.
 * @param {string} text
 */
function jsonLines(text) {
  return text.split(/(?<=\n)/).map((row) => {
    const hang = Math.min(row.search(/[^ ]|$/), MAX_HANGING_INDENT) + 2;
    return html`<span class="json-line" style=${{ "--hang": `${hang}ch` }}>${highlighted(row)}</span>`;
  });
}

/** @param {{ value: unknown, isProse: boolean, isDecided?: boolean }} props */
function Block({ value, isProse, isDecided }) {
  const [limit, setLimit] = useState(isDecided ? DECIDED_CHARACTERS : FIRST_CHARACTERS);
  const text = useMemo(() => (isProse ? String(value) : pretty(value)), [value, isProse]);
  const shown = useMemo(() => (isProse ? revealed : jsonLines)(cut(text, limit)), [text, limit, isProse]);
  const left = text.length - limit;
  return html`<div class="block">
    <pre class=${isProse ? "prose" : "json"}>${shown}</pre>
    ${left > 0 && isDecided && html`<p class="notice wait" role="status">This goes on. A decision covers the part that is not shown too.</p>`}
    ${left > 0 && html`<button type="button" class="small" onClick=${() => setLimit(limit + MORE_CHARACTERS)}>Show more (${count(left)} characters not shown)</button>`}
  </div>`;
}

/**
 * A string as prose and anything else as JSON, a bounded part at a time.
 * @param {unknown} value
 */
export const block = (value) => h(Block, { value, isProse: typeof value === "string" });

/**
 * What a reviewer decides on, where padding must not push the part that matters out of sight.
 * @param {unknown} value
 */
export const decidedBlock = (value) => h(Block, { value, isProse: typeof value === "string", isDecided: true });
