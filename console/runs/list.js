/** @import { Envelope, Route, Status } from "../types.d.ts" */
import { useEffect, useState } from "preact/hooks";
import { api } from "../api/calls.js";
import { selectField, textField } from "../ui/fields.js";
import { duration, inWords, moment } from "../ui/format.js";
import { POLL_MS, useLoad, usePages } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { lacking, useIdentity } from "../ui/identity.js";
import { badge, empty, paged, table } from "../ui/parts.js";
import { go, linkTo, linkWith } from "../ui/router.js";
import { line } from "../ui/text.js";

/** Room for a UUID and a prefix. The run's own page has the whole id. */
const ID_CHARACTERS = 44;

/** @type {Status[]} */
const STATUSES = ["queued", "running", "awaiting_approval", "succeeded", "failed", "cancelled"];

/** @param {{ route: Route }} props */
function Filters({ route }) {
  const { status = "", agent_id: agent = "", correlation_id: applied = "" } = route.query;
  const [correlation, setCorrelation] = useState(applied);
  useEffect(() => setCorrelation(applied), [applied]);
  const known = useLoad(api.agents).value?.items.map(({ agent_id }) => agent_id) ?? [];
  const agents = [...new Set(["", ...known, agent])];
  const apply = (changes = {}) => go(linkWith(route, { correlation_id: correlation.trim(), ...changes }));
  const onSubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    apply();
  };
  return html`<form class="filters" role="search" onSubmit=${onSubmit}>
    ${selectField(
      "Status",
      status,
      (next) => apply({ status: next }),
      ["", ...STATUSES].map((name) => [name, inWords(name) || "Any"]),
    )}
    ${selectField(
      "Agent",
      agent,
      (next) => apply({ agent_id: next }),
      agents.map((name) => [name, name || "Any"]),
    )}
    ${textField("Correlation id", correlation, setCorrelation, { placeholder: "The whole id" })}
    <button>Filter</button>
  </form>`;
}

/** @param {Envelope[]} runs */
function runTable(runs) {
  return table(runs, {
    Run: (run) =>
      html`<a class="row-link" href=${linkTo("runs", run.invocation_id)}>${line(run.invocation_id, ID_CHARACTERS)}</a>`,
    Status: (run) =>
      html`<span class="chips">${badge(run.status)}${run.erased_at && badge("erased")}<small>${run.failure?.code}</small></span>`,
    Agent: (run) => line(run.source.id),
    Correlation: (run) => line(run.correlation_id, ID_CHARACTERS),
    Started: (run) => moment(run.started_at),
    Took: (run) => duration(run.started_at, run.ended_at),
  });
}

/** @param {{ route: Route }} props */
function Results({ route }) {
  const { status, agent_id, correlation_id } = route.query;
  const filter = { status, agent_id, correlation_id };
  const list = usePages((cursor) => api.runs({ ...filter, cursor }), {
    subject: JSON.stringify(filter),
    pollMs: POLL_MS,
  });
  const none = Object.values(filter).some(Boolean)
    ? empty("No run matches", html`<a href=${linkTo("runs")}>Clear the filters</a>`)
    : empty("No runs yet", html`Start one through the API, or <a href=${linkTo("agents")}>try an agent</a>.`);
  return html`<div class="card flush">${paged(list, none, runTable)}</div>`;
}

/** @param {{ route: Route }} props */
export function RunList({ route }) {
  const barred = lacking(useIdentity(), "list runs", "invoker", "auditor");
  return html`<div class="stack"><h1>Runs</h1>${barred ?? [h(Filters, { route }), h(Results, { route })]}</div>`;
}
