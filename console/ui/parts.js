/** @import { Page, View } from "../types.d.ts" */
/** @import { ApiError } from "../api/request.js" */
/** @import { Loading } from "./hooks.js" */
import { announcement } from "./announcement.js";
import { inWords, sentence } from "./format.js";
import { html } from "./html.js";
import { code, line } from "./text.js";

/** @typedef {"good" | "bad" | "wait" | "info" | "plain"} Tone */

const MAX_ERROR_CHARACTERS = 2000;

/** @type {[Tone, string[]][]} */
const TONES = [
  ["good", ["succeeded", "replied", "approved", "edited", "resolved", "delivered", "allowed"]],
  ["bad", ["failed", "rejected", "unauthorized", "invalid", "blocked", "denied", "spent", "unreadable"]],
  ["wait", ["awaiting_approval", "pending", "unknown", "unsafe", "untrusted", "waiting", "ungoverned", "unavailable"]],
  ["info", ["running", "queued"]],
];

/** @param {string} status @returns {Tone} */
export const toneOf = (status) => TONES.find(([, statuses]) => statuses.includes(status))?.[0] ?? "plain";

/** @param {string} status */
export const badge = (status) => html`<span class="badge ${toneOf(status)}">${inWords(status)}</span>`;

/** @param {Tone} tone @param {View} content */
export function notice(tone, content) {
  return html`<div class="notice ${tone}" role=${tone === "bad" ? "alert" : "status"}>${content}</div>`;
}

/** @param {string} title @param {View} hint */
export const empty = (title, hint) => html`<div class="empty"><strong>${title}</strong><p>${hint}</p></div>`;

/** @param {ApiError | undefined} error Why a form was not accepted. */
export const refusal = (error) => error && announcement("bad", line(error.message, MAX_ERROR_CHARACTERS), error);

/** @param {string} title @param {View} content */
export const card = (title, content) => html`<section class="card"><h2>${title}</h2>${content}</section>`;

/** @param {View} title @param {View} content */
export const part = (title, content) => html`<section class="part"><h3>${title}</h3>${content}</section>`;

/** @param {View} title @param {View} content @param {boolean} [isOpen] */
export const folded = (title, content, isOpen) =>
  html`<details open=${isOpen}><summary>${title}</summary>${content}</details>`;

/** @param {string[]} names */
export const chips = (names) => html`<span class="chips">${names.map(code)}</span>`;

/**
 * Those with no value are left out.
 * @param {Record<string, View>} entries
 */
export function facts(entries) {
  const given = Object.entries(entries).filter(([, value]) => value || value === 0);
  return html`<dl class="facts">${given.map(([name, value]) => html`<dt>${name}</dt><dd>${value}</dd>`)}</dl>`;
}

/** @param {string} label @param {{ name: View, link: string, isCurrent: boolean }[]} items */
export function tabs(label, items) {
  return html`<nav class="tabs" aria-label=${label}>
    ${items.map(({ name, link, isCurrent }) => html`<a href=${link} aria-current=${isCurrent ? "page" : undefined}>${name}</a>`)}
  </nav>`;
}

/**
 * On a phone each row becomes a card, whose cells are named by `data-label`.
 * @template Row
 * @param {Row[]} rows
 * @param {Record<string, (row: Row) => View>} columns
 * @param {(row: Row) => string} [keyOf] Keeps the focus on its row when a refresh moves the rows.
 */
export function table(rows, columns, keyOf) {
  const cells = Object.entries(columns);
  return html`<table>
    <thead><tr>${cells.map(([name]) => html`<th scope="col">${name}</th>`)}</tr></thead>
    <tbody>${rows.map((row) => html`<tr key=${keyOf?.(row)}>${cells.map(([name, cell]) => html`<td data-label=${name}><div>${cell(row)}</div></td>`)}</tr>`)}</tbody>
  </table>`;
}

export const loading = () => html`<div class="loading" role="status" aria-label="Loading"><i></i><i></i><i></i></div>`;

/** @template Value @param {Loading<Value>} loading @param {(value: Value) => View} show */
export function loaded({ value, error, reload }, show) {
  const retry = error?.isPassing && html`<button type="button" class="small" onClick=${reload}>Try again</button>`;
  const trouble = error && notice("bad", [line(error.message), retry]);
  if (value !== undefined) return [trouble, show(value)];
  return trouble ?? loading();
}

/**
 * @template Item
 * @param {Loading<Page<Item>> & { more?: () => void }} list
 * @param {View} ifEmpty
 * @param {(items: Item[]) => View} show
 */
export function paged(list, ifEmpty, show) {
  return loaded(list, ({ items, warnings = [] }) => [
    warnings.map((warning) => notice("wait", line(sentence(warning)))),
    items.length === 0 ? ifEmpty : show(items),
    moreOf(list),
  ]);
}

/** @param {{ value?: Page<unknown>, more?: () => void }} list */
function moreOf({ value, more }) {
  if (more) return html`<button type="button" class="more" onClick=${more}>Show more</button>`;
  return (
    value?.next_cursor &&
    html`<p class="more muted">The console lists no more than these. Narrow the filters, or use the API.</p>`
  );
}
