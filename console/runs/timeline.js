/** @import { Envelope, Route } from "../types.d.ts" */
/** @import { Entry } from "./entries.js" */
import { useState } from "preact/hooks";
import { count, duration, exactTime } from "../ui/format.js";
import { html } from "../ui/html.js";
import { badge, toneOf } from "../ui/parts.js";
import { linkTo, linkWith } from "../ui/router.js";
import { line } from "../ui/text.js";

const WINDOW = 150;
const NOTE_CHARACTERS = 200;

/** @param {Entry} entry @param {Envelope} run @param {Route} route */
function row(entry, run, route) {
  const { title, name, note, status, agent, opens, approvalId, time, ended } = entry;
  const link = approvalId ? linkTo("approvals", approvalId) : opens && linkWith(route, opens);
  const heading = html`<strong>${title}</strong> ${name && line(name)}`;
  return html`<li key=${entry.seq} class="${entry.isStep ? "step" : ""} ${toneOf(status ?? "")}">
    <time datetime=${time} title=${exactTime(time)}>+${duration(run.started_at, time)}</time>
    <div>
      ${link ? html`<a class="row-link" href=${link}>${heading}</a>` : heading}
      ${agent && agent !== run.source.id && html`<small> in ${line(agent)}</small>`}
      ${note && html`<p>${line(note, NOTE_CHARACTERS)}</p>`}
    </div>
    <span class="end">${ended && html`<small>${duration(time, ended)}</small>`}${status && badge(status)}</span>
  </li>`;
}

/**
 * Shows a window of a long run, which keeps to the end until it is moved.
 * @param {{ entries: Entry[], run: Envelope, route: Route }} props
 */
export function Timeline({ entries, run, route }) {
  const [pinned, pin] = useState(/** @type {number | undefined} */ (undefined));
  const last = Math.max(0, entries.length - WINDOW);
  const first = pinned ?? last;
  /** @param {string} name @param {number} to @param {boolean} isThere */
  const move = (name, to, isThere) =>
    html`<button type="button" class="small" aria-disabled=${isThere} onClick=${() => pin(to >= last ? undefined : Math.max(0, to))}>${name}</button>`;
  const pager =
    last > 0 &&
    html`<div class="pager">
    <small>${count(first + 1)} to ${count(first + WINDOW)} of ${count(entries.length)}</small>
    ${move("First", 0, first === 0)}${move("Earlier", first - WINDOW, first === 0)}
    ${move("Later", first + WINDOW, first === last)}${move("Latest", last, first === last)}
  </div>`;
  const rows = entries.slice(first, first + WINDOW).map((entry) => row(entry, run, route));
  return html`${pager}<ol class="timeline">${rows}</ol>`;
}
