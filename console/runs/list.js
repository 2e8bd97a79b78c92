/** @import { Envelope, Route, Status } from "../types.d.ts" */
import { useEffect, useState } from "preact/hooks";
import { api } from "../api/calls.js";
import { sessionMemory } from "../api/session.js";
import { selectField, textField } from "../ui/fields.js";
import { duration, inWords, moment, plural } from "../ui/format.js";
import { POLL_MS, useLoad, usePages } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { lacking, useIdentity } from "../ui/identity.js";
import { badge, empty, paged, table } from "../ui/parts.js";
import { go, linkTo, linkWith } from "../ui/router.js";
import { Stepper, useSteps } from "../ui/stepper.js";
import { line } from "../ui/text.js";
import { failureInWords } from "./failure.js";

/** Room for a UUID and a prefix. The run's own page has the whole id. */
const ID_CHARACTERS = 44;

/** @type {Status[]} */
const STATUSES = ["queued", "running", "awaiting_approval", "succeeded", "failed", "cancelled"];

/** The filter that the list had last, which a run's page goes back to and steps through. */
const lastFilter = sessionMemory(/** @type {[string, Route["query"]][]} */ ([]));

/** @param {Route["query"]} query @param {number} [pollMs] */
function useRuns({ status, agent_id, correlation_id }, pollMs) {
  const filter = { status, agent_id, correlation_id };
  return usePages((cursor) => api.runs({ ...filter, cursor }), {
    subject: `runs/${JSON.stringify(filter)}`,
    isKept: true,
    pollMs,
  });
}

/** @param {{ id: string, query: Route["query"] }} props */
function ListStepper({ id, query }) {
  const { value, more } = useRuns(query);
  const links = value?.items.map(({ invocation_id }) => linkTo("runs", invocation_id)) ?? [];
  const steps = useSteps(links, linkTo("runs", id), more);
  return h(Stepper, {
    ...steps,
    list: linkTo("runs", "", query),
    name: "Runs",
    total: value?.next_cursor ? undefined : links.length,
  });
}

/** @param {{ id: string }} props */
export function RunStepper({ id }) {
  const query = lastFilter.get("runs");
  return query ? h(ListStepper, { id, query }) : h(Stepper, { list: linkTo("runs"), name: "Runs" });
}

/** @param {Envelope} run */
function statusOf({ status, erased_at, failure, waiting, actions, unreadable }) {
  const isInDoubt = actions.some((action) => action.status === "unknown");
  return html`<span class="chips">${badge(status)}${erased_at && badge("erased")}${unreadable && badge("unreadable")}${waiting.length > 0 && badge("waiting")}</span>
    ${failure && html`<p><small>${failureInWords(failure)}</small></p>`}
    ${isInDoubt && html`<p><small class="field-error">An action may have happened.</small></p>`}`;
}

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
  return table(
    runs,
    {
      Run: (run) =>
        html`<a class="row-link" href=${linkTo("runs", run.invocation_id)}>${line(run.invocation_id, ID_CHARACTERS)}</a>`,
      Status: statusOf,
      Agent: (run) => line(run.source.id),
      Correlation: (run) => line(run.correlation_id, ID_CHARACTERS),
      Started: (run) => moment(run.started_at),
      Took: (run) => duration(run.started_at, run.ended_at),
    },
    (run) => run.invocation_id,
  );
}

/** @param {{ route: Route }} props */
function Results({ route }) {
  const list = useRuns(route.query, POLL_MS);
  useEffect(() => lastFilter.set("runs", route.query), [route.query]);
  const { items = [], next_cursor: hasMore } = list.value ?? {};
  const none = Object.values(route.query).some(Boolean)
    ? empty("No run matches", html`<a href=${linkTo("runs")}>Clear the filters</a>`)
    : empty("No runs yet", html`Start one through the API, or <a href=${linkTo("agents")}>try an agent</a>.`);
  return html`<small role="status" aria-label="Count">${list.value && `${hasMore ? "The newest " : ""}${plural(items.length, "run")}`}</small>
    <div class="card flush">${paged(list, none, runTable)}</div>`;
}

/** @param {{ route: Route }} props */
export function RunList({ route }) {
  const barred = lacking(useIdentity(), "list runs", "invoker", "auditor");
  return html`<div class="stack"><h1>Runs</h1>${barred ?? [h(Filters, { route }), h(Results, { route })]}</div>`;
}
