/** @import { Envelope, LogEvent, Route, RunProps } from "../types.d.ts" */
/** @import { Entry } from "./entries.js" */
import { useEffect, useMemo, useState } from "preact/hooks";
import { api } from "../api/calls.js";
import { Drawer } from "../ui/drawer.js";
import { exactTime, inWords } from "../ui/format.js";
import { GraphPicture } from "../ui/graph.js";
import { useLoad } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { card, empty, loaded, notice, refusal, tabs } from "../ui/parts.js";
import { linkTo, linkWith } from "../ui/router.js";
import { ModelCall, ToolCall } from "./calls.js";
import { Checkpoint } from "./checkpoint.js";
import { entriesOf } from "./entries.js";
import { pathOf } from "./path.js";
import { Checkpoints, Deliveries, ModelCalls, ToolCalls } from "./records.js";
import { alerts, exchange, heading, record, usage } from "./summary.js";
import { Timeline } from "./timeline.js";
import { useLog } from "./use-log.js";

const LISTS = new Map([
  ["tool_calls", ToolCalls],
  ["model_calls", ModelCalls],
  ["checkpoints", Checkpoints],
  ["deliveries", Deliveries],
]);
const DRAWERS = Object.entries({ tool_call: ToolCall, model_call: ModelCall, checkpoint: Checkpoint });

/** @param {RunProps} props @param {Entry[]} entries */
function panel(props, entries) {
  const { run, route } = props;
  const current = route.query.tab ?? "timeline";
  const refusals = entries.filter(({ isRefusal }) => isRefusal);
  const links = ["timeline", "refusals", ...LISTS.keys()].map((tab) => ({
    name: [
      inWords(tab),
      tab === "refusals" && refusals.length > 0 && html`<span class="count">${refusals.length}</span>`,
    ],
    link: linkTo("runs", route.id, { tab }),
    isCurrent: tab === current,
  }));
  const content = () => {
    const List = LISTS.get(current);
    if (List) return h(List, props);
    if (current !== "refusals") return h(Timeline, { key: current, entries, run, route });
    if (refusals.length === 0)
      return empty("No refusals", "No call was refused, no limit reached and no connection blocked.");
    return h(Timeline, { key: current, entries: refusals, run, route });
  };
  return html`<section class="card flush">${tabs("This run", links)}${content()}</section>`;
}

/** @param {RunProps} props */
function drawer(props) {
  const { route } = props;
  const [name, Detail] = DRAWERS.find(([parameter]) => route.query[parameter]) ?? [];
  const id = name && route.query[name];
  if (!name || !Detail || !id) return undefined;
  const onClose = () => location.replace(linkWith(route, { [name]: "" }));
  return h(Drawer, { key: id, title: inWords(name), onClose, content: h(Detail, { ...props, id }) });
}

/** @param {{ run: Envelope, events: LogEvent[] }} props */
function RunGraph({ run, events }) {
  const agent = useLoad(() => api.agent(run.source.id, run.source.version));
  const path = useMemo(() => pathOf(events, run), [events.length, run]);
  return loaded(agent, ({ graph }) => h(GraphPicture, { topology: graph, path }));
}

/** @param {{ route: Route }} props */
export function Run({ route }) {
  const [hasLog, setHasLog] = useState(false);
  const { events, revision, trouble, isCut } = useLog(route.id, hasLog);
  const envelope = useLoad(() => api.run(route.id), { revision });
  useEffect(() => setHasLog(envelope.value?.erased_at === null), [envelope.value]);
  const entries = useMemo(() => entriesOf(events), [events.length]);
  const accepted = events[0]?.type === "invocation.accepted" ? events[0].data : undefined;
  /** @param {Envelope} run */
  const show = (run) => {
    if (run.erased_at) {
      const erased = `The content of this run was erased on ${exactTime(run.erased_at)}. Its ids, status and audit chain remain.`;
      return [heading(run, envelope.reload), notice("info", erased), record(run, undefined)];
    }
    const props = { run, route, revision };
    return html`
      ${heading(run, envelope.reload)}
      ${trouble?.isPassing ? notice("wait", "The live view has lost its connection, and is trying again.") : refusal(trouble)}
      ${isCut && notice("wait", "This log is too long for the console to show all of it. The API has the rest.")}
      ${alerts(run)}${usage(run)}
      <div class="columns">
        <div class="stack">${exchange(run, accepted)}${panel(props, entries)}</div>
        <div class="stack">${card("Path", h(RunGraph, { run, events }))}${record(run, accepted)}</div>
      </div>
      ${drawer(props)}`;
  };
  const gone =
    envelope.error?.code === "not_found" &&
    empty("This run is not here", "Check its id. It may belong to another tenant, or to another database.");
  return html`<div class="stack"><a class="back" href=${linkTo("runs")}>← Runs</a>${gone || loaded(envelope, show)}</div>`;
}
