/** @import { View } from "../types.d.ts" */
import { isObject, parseJson } from "../api/json.js";
import { html } from "./html.js";
import { folded } from "./parts.js";
import { DECIDED_CHARACTERS, decidedBlock, line, pretty, revealed } from "./text.js";

const MAX_DEPTH = 3;
const MAX_LINES = 400;
const SUMMARY_CHARACTERS = 100;

/**
 * Whether a reader could take this text for a number, `true`, `false`, `null`, a list or an object.
 * @param {string} text
 */
export function passesForJson(text) {
  try {
    return typeof parseJson(text.toLowerCase()) !== "string";
  } catch {
    return false;
  }
}

/** @param {unknown} value @param {number} depth @returns {View} */
function member(value, depth) {
  if (typeof value === "string") {
    const kind = value.trim() === "" ? "empty text" : passesForJson(value) && "text";
    return html`<pre class="prose">${revealed(value)}${kind && html` <span class="badge plain">${kind}</span>`}</pre>`;
  }
  const members = Array.isArray(value) || isObject(value) ? Object.entries(value) : [];
  if (members.length === 0) return html`<span class="mono json-literal">${pretty(value)}</span>`;
  if (depth === MAX_DEPTH) return decidedBlock(value);
  const nameOf = (/** @type {string} */ key) => (Array.isArray(value) ? `${Number(key) + 1}.` : revealed(key));
  return html`<dl class="members">${members.map(
    ([key, inner]) => html`<div><dt><bdi>${nameOf(key)}</bdi></dt><dd>${member(inner, depth + 1)}</dd></div>`,
  )}</dl>`;
}

/**
 * What a reviewer decides on, as named fields with text as text. Each field has a box of its own, so that the lines
 * of one cannot pass for another. A large value is shown as JSON.
 * @param {unknown} value
 */
export function fieldsOf(value) {
  const json = pretty(value);
  const isSmall = json.length <= DECIDED_CHARACTERS && json.split("\n", MAX_LINES).length < MAX_LINES;
  if (!isSmall || !isObject(value) || Object.keys(value).length === 0) return decidedBlock(value);
  return [member(value, 0), folded("As JSON", decidedBlock(value))];
}

/**
 * A value on one line, to tell a row from its like.
 * @param {unknown} value
 */
export function inOneLine(value) {
  /** @param {unknown} inner */
  const short = (inner) => (typeof inner === "string" ? inner.replace(/[\n\r\t]+/g, " ") : JSON.stringify(inner));
  if (!isObject(value)) return short(value ?? null);
  return Object.entries(value)
    .map(([key, inner]) => `${key}: ${short(inner)}`)
    .join(" · ");
}

/** @param {unknown} value */
export const summaryOf = (value) => html`<span class="hash">${line(inOneLine(value), SUMMARY_CHARACTERS)}</span>`;
