/** @import { Envelope, LogEvent, Route, RunProps } from "../types.d.ts" */
/** @import { Entry } from "./entries.js" */
import { useEffect, useMemo, useState } from "preact/hooks";
import { api } from "../api/calls.js";
import { Drawer } from "../ui/drawer.js";
import { ForkOrigin } from "../ui/fork-origin.js";
import { exactTime, inWords } from "../ui/format.js";
import { GraphPicture } from "../ui/graph.js";
import { useLoad } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { card, empty, loaded, loading, notice, tabs } from "../ui/parts.js";
import { linkTo, linkWith } from "../ui/router.js";
import { line } from "../ui/text.js";
import { alerts, brokenChain, DeliveryAlert, doubts, VersionAlert } from "./alerts.js";
import { ModelCall, ToolCall } from "./calls.js";
import { Cancel } from "./cancel.js";
import { Checkpoint } from "./checkpoint.js";
import { entriesOf } from "./entries.js";
import { RunStepper } from "./list.js";
import { pathOf } from "./path.js";
import { Checkpoints, Deliveries, ModelCalls, ToolCalls } from "./records.js";
import { exchange, heading, record, usage } from "./summary.js";
import { Timeline } from "./timeline.js";
import { useHasReached, useLog } from "./use-log.js";

const LISTS = new Map([
  ["tool_calls", ToolCalls],
  ["model_calls", ModelCalls],
  ["checkpoints", Checkpoints],
  ["deliveries", Deliveries],
]);
const DRAWERS = Object.entries({ tool_call: ToolCall, model_call: ModelCall, checkpoint: Checkpoint });

/** @param {RunProps} props @param {Entry[]} entries @param {boolean} isLoaded */
function panel(props, entries, isLoaded) {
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
    if (!isLoaded && (current === "refusals" ? refusals : entries).length === 0) return loading();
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
  // The check reads the whole log, so it is repeated when the run's status changes and not at every step.
  const status = envelope.value?.status;
  const audit = useLoad(async () => status && api.audit(route.id), { revision: status });
  const [wasCancelled, setCancelled] = useState(false);
  const onCancelled = () => envelope.reload().then(() => setCancelled(true));
  const isLoaded = useHasReached(events, envelope.value?.audit_head) || isCut;
  /** @param {Envelope} run */
  const show = (run) => {
    if (run.erased_at) {
      const erased = `The content of this run was erased on ${exactTime(run.erased_at)}. Its ids, status and audit chain remain.`;
      return [heading(run, null), brokenChain(audit.value), notice("info", erased), record(run, undefined, audit)];
    }
    const props = { run, route, revision };
    const lost = trouble?.isPassing ? "The live view has lost its connection, and is trying again." : trouble?.message;
    return html`
      ${heading(run, h(Cancel, { run, entries, onCancelled }))}
      ${brokenChain(audit.value)}${doubts(run, wasCancelled)}
      ${lost && notice(trouble?.isPassing ? "wait" : "bad", line(lost))}
      ${isCut && notice("wait", "This log is too long for the console to show all of it. The API has the rest.")}
      ${h(DeliveryAlert, { run, revision })}${alerts(run)}${h(VersionAlert, { source: run.source })}
      ${accepted?.from && h(ForkOrigin, { from: accepted.from, by: accepted.invoked_by })}
      ${usage(run)}
      <div class="columns">
        <div class="stack">${(isLoaded || trouble) && exchange(run, accepted, events)}${panel(props, entries, isLoaded)}</div>
        <div class="stack">${card("Path", h(RunGraph, { run, events }))}${record(run, accepted, audit)}</div>
      </div>
      ${drawer(props)}`;
  };
  const gone =
    envelope.error?.code === "not_found" &&
    empty("This run is not here", "Check its id. It may belong to another tenant, or to another database.");
  return html`<div class="stack">${h(RunStepper, { id: route.id })}${gone || loaded(envelope, show)}</div>`;
}
