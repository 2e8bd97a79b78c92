/** @import { Page, StopRecord } from "../types.d.ts" */
/** @import { Loading } from "../ui/hooks.js" */
import { useState } from "preact/hooks";
import { api } from "../api/calls.js";
import { announcement } from "../ui/announcement.js";
import { ConfirmedButton } from "../ui/confirm.js";
import { moment, sentence } from "../ui/format.js";
import { usePages } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { hasRole, lacking, useIdentity } from "../ui/identity.js";
import { card, empty, paged, table } from "../ui/parts.js";
import { line } from "../ui/text.js";
import { scopeOf } from "./scope.js";
import { StopForm } from "./stop-form.js";

const REASON_CHARACTERS = 2000;

/** @param {string} time @param {string | null} key */
const doneBy = (time, key) => html`${moment(time)}${key && html` by ${line(key)}`}`;

/** @type {Record<string, (stop: StopRecord) => import("../types.d.ts").View>} */
const COLUMNS = {
  Covers: (stop) => html`<strong>${line(scopeOf(stop).replace(/^./, (first) => first.toUpperCase()))}</strong>`,
  Reason: ({ reason }) => line(reason, REASON_CHARACTERS),
  Set: (stop) => doneBy(stop.created_at, stop.created_by),
};

/** @param {StopRecord} stop @param {() => void} onDone */
function liftButton(stop, onDone) {
  return h(ConfirmedButton, {
    label: "Lift",
    question: `Lift the stop on ${scopeOf(stop)}?`,
    content: html`<p>The runs that wait for it go on at once, and send what they were about to.</p>`,
    keep: "Keep it",
    confirm: "Lift the stop",
    act: () => api.lift(stop.stop_id),
    onDone,
  });
}

/** @param {{ inForce: Loading<Page<StopRecord>> }} props */
export function Stops({ inForce }) {
  const identity = useIdentity();
  const [news, setNews] = useState(/** @type {{ text: string } | undefined} */ (undefined));
  const history = usePages((cursor) => api.stops({ include_lifted: "true", cursor }), {
    revision: inForce.value?.items.map(({ stop_id }) => stop_id).join(),
  });
  // The list and the banner move the page, so the outcome is shown after they have changed.
  const tell = (/** @type {string} */ text) => inForce.reload().then(() => setNews({ text: sentence(text) }));
  const lift = (/** @type {StopRecord} */ stop) =>
    liftButton(stop, () => tell(`the stop on ${scopeOf(stop)} is lifted`));
  const columns = hasRole(identity, "admin") ? { ...COLUMNS, Action: lift } : COLUMNS;
  const noneLifted = empty("None", "A stop that is lifted stays on record here.");
  /** @param {StopRecord[]} stops */
  const lifted = (stops) => {
    const rows = stops.filter(({ lifted_at }) => lifted_at);
    const Lifted = (/** @type {StopRecord} */ stop) => stop.lifted_at && doneBy(stop.lifted_at, stop.lifted_by);
    return rows.length > 0 ? table(rows, { ...COLUMNS, Lifted }) : noneLifted;
  };
  return html`<div class="stack">
    <h1>Stops</h1>
    ${news && announcement("good", line(news.text), news)}
    <section class="card flush" aria-label="In force"><h2>In force</h2>
      ${paged(inForce, empty("Nothing is stopped", "A stop holds a tool, an agent or everything until it is lifted."), (stops) => table(stops, columns, ({ stop_id }) => stop_id))}
    </section>
    ${card("Set a stop", lacking(identity, "set or lift a stop", "admin") ?? h(StopForm, { onSet: (scope) => tell(`the stop on ${scope} is in force`) }))}
    <section class="card flush" aria-label="Lifted"><h2>Lifted</h2>${paged(history, noneLifted, lifted)}</section>
  </div>`;
}
