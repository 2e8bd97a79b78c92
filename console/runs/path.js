/** @import { Envelope, LogEvent } from "../types.d.ts" */
/** @import { Path } from "../ui/graph.js" */
import { END, edgeKey, START } from "../ui/graph.js";

/**
 * The way that a run took through the invoked agent's own graph. The log has nodes and no edges, so nodes that
 * overlap count as one step, and an edge counts as taken if it joins one step to the next.
 * @param {LogEvent[]} events @param {Envelope} run @returns {Path}
 */
export function pathOf(events, run) {
  /** @type {Path} */
  const path = { nodes: new Map(), edges: new Set() };
  /** @type {Map<string, string>} */
  const open = new Map();
  let [before, step] = [new Set(/** @type {string[]} */ ([])), new Set(/** @type {string[]} */ ([]))];
  /** @param {string} node @param {"done" | "active" | "waiting"} state */
  const enter = (node, state) => {
    if (open.size === 0) [before, step] = [step, new Set()];
    step.add(node);
    for (const source of before) path.edges.add(edgeKey(source, node));
    path.nodes.set(node, { visits: (path.nodes.get(node)?.visits ?? 0) + 1, state });
  };
  /** @param {string | undefined} node @param {"done" | "active" | "waiting" | "failed"} state */
  const mark = (node, state) => Object.assign((node && path.nodes.get(node)) || {}, { state });
  for (const { type, data } of events) {
    if (type === "invocation.accepted" && !data.from) enter(START, "done");
    if (type === "node.started" && !data.parent && data.agent_id === run.source.id) {
      enter(data.node, "active");
      open.set(data.task, data.node);
    }
    if (type === "node.finished") {
      mark(open.get(data.task), data.failed ? "failed" : "done");
      open.delete(data.task);
    }
    if (type === "invocation.ended" && data.status === "succeeded") {
      open.clear();
      enter(END, "done");
    }
  }
  const unfinished = run.ended_at ? "failed" : run.status === "awaiting_approval" ? "waiting" : "active";
  for (const node of open.values()) mark(node, unfinished);
  for (const { kind, node, agent_id } of run.approvals)
    if (kind === "node" && node && agent_id === run.source.id) enter(node, "waiting");
  return path;
}
