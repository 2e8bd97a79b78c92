/** @import { LogEvent, Query } from "../types.d.ts" */
import { kindOf, reasonsOf, titleOf } from "../approvals/kinds.js";
import { verdict } from "../approvals/outcome.js";
import { stillNeeded } from "../approvals/people.js";
import { VOTED } from "../approvals/votes.js";
import { count, inWords, listed } from "../ui/format.js";
import { inOneLine } from "../ui/value.js";
import { waitInWords } from "./alerts.js";
import { failureInWords } from "./failure.js";

/**
 * One line of a timeline. A call is one entry, which later events complete.
 * @typedef {{ seq: number, time: string, title: string, name?: string, note?: string, status?: string, ended?: string,
 *   agent?: string, opens?: Query, approvalId?: string, isStep?: boolean, isRefusal?: boolean }} Entry
 */

const VERDICTS = { allow: "allowed", deny: "denied", unavailable: "unavailable" };

/** These complete an earlier entry, or say nothing that the entries around them do not. Any other event is shown. */
const SILENT = [
  "invocation.started",
  "invocation.paused",
  "node.finished",
  "node.dropped",
  "call.moved",
  "tool.counted",
  "model.replied",
  "model.failed",
  "tool.started",
  "approval.closed",
];

/** @param {LogEvent} event @returns {Omit<Entry, "seq" | "time"> | undefined} */
function begin({ type, data }) {
  switch (type) {
    case "invocation.accepted":
      return {
        title: data.from ? "Forked" : "Accepted",
        note: [
          data.invoked_by && `With the key ${data.invoked_by}`,
          data.requested_by && `Asked for by ${data.requested_by}`,
        ]
          .filter(Boolean)
          .join(". "),
      };
    case "invocation.queued":
      return data.reason === "handover" ? { title: "Handed to another replica" } : undefined;
    case "invocation.warning":
      return { title: "Warning", note: data.message };
    case "invocation.ended":
      return {
        title: "Ended",
        status: data.status,
        note: data.failure ? failureInWords(data.failure) : data.cancelled_by && `By ${data.cancelled_by}`,
      };
    case "node.started":
      return { title: "Node", name: data.node, agent: data.agent_id, isStep: true };
    case "model.requested":
      return {
        title: "Model",
        name: data.model,
        agent: data.agent_id,
        status: "running",
        opens: { model_call: data.model_call_id },
      };
    case "tool.requested":
      return {
        title: "Tool",
        name: data.tool,
        agent: data.agent_id,
        status: "pending",
        note: inOneLine(data.arguments),
        opens: { tool_call: data.call_id },
      };
    case "tool.invalid":
    case "agent.tool.denied":
    case "agent.tool.unauthorized":
      return {
        title: "Refused",
        name: data.tool,
        agent: data.agent_id,
        status: type.slice(type.lastIndexOf(".") + 1),
        note: data.reason,
        opens: { tool_call: data.call_id },
        isRefusal: true,
      };
    case "agent.ungoverned":
      return {
        title: `The graph's own ${data.kind === "fetch" ? "request to" : data.kind}`,
        name: data.name,
        agent: data.agent_id,
        status: data.refused ? "blocked" : "ungoverned",
        note: data.refused
          ? "It was refused, since no rule can govern it."
          : "It ran outside the rules, and is not on record.",
        isRefusal: data.refused,
      };
    case "graph_tool.called":
      return { title: "Graph tool", name: data.tool, agent: data.agent_id, note: inOneLine(data.arguments) };
    case "policy.evaluated": {
      const asks = data.verdict === "allow" && data.ask?.length ? `If ${data.ask.join(" and ")} approves.` : undefined;
      const status = VERDICTS[data.verdict];
      return {
        title: "Policy server on",
        name: data.tool,
        status,
        note: data.verdict === "allow" ? asks : data.reason,
      };
    }
    case "invocation.waiting":
      return data.waiting.length > 0 ? { title: "Paused", note: data.waiting.map(waitInWords).join(" ") } : undefined;
    case "tool.accepted":
      return { title: "Accepted by", name: data.tool, note: "It will call back with the result." };
    case "tool.finished":
      return data.by_callback ? { title: "Callback from", name: data.tool, status: data.status } : undefined;
    case "node.retried":
      return { title: "Node tried again", isStep: true };
    case "agent.limit.exceeded":
      return { title: "Limit reached", status: "blocked", note: failureInWords(data), isRefusal: true };
    case "agent.egress.blocked":
      return {
        title: "Connection refused",
        name: data.host,
        status: "blocked",
        note: `Not allowed in ${data.mode} mode`,
        isRefusal: true,
      };
    case "approval.requested":
      return {
        title: "Approval",
        name: data.tool || data.node ? titleOf(data) : kindOf(data).name.toLowerCase(),
        status: "pending",
        note: reasonsOf(data).join(" "),
        approvalId: data.approval_id,
      };
    case "approval.voted": {
      const vote = data.votes.at(-1);
      return {
        title: "Vote",
        name: `by ${vote?.person ?? "someone"}`,
        status: vote && VOTED[vote.decision],
        note: `Still needed: ${stillNeeded(data)}. ${vote?.comment ?? ""}`,
        approvalId: data.approval_id,
      };
    }
    case "approval.escalated": {
      const entries = data.escalations?.flatMap(({ escalated, to }) => (escalated ? to.approvers : [])) ?? [];
      return { title: "Escalated", name: `to ${listed([...new Set(entries)])}`, approvalId: data.approval_id };
    }
    default:
      return SILENT.includes(type) ? undefined : { title: "Event", name: type, note: inOneLine(data) };
  }
}

/**
 * What an event adds to an earlier entry, and that entry's id.
 * @param {LogEvent} event
 * @returns {[string, Partial<Entry>] | undefined}
 */
function complete({ type, data, time: ended }) {
  switch (type) {
    case "node.finished":
      return [data.task, data.failed ? { status: "failed" } : {}];
    case "model.replied": {
      const { input_tokens: read, output_tokens: written } = data.usage;
      const note = read === null ? undefined : `${count(read)} tokens in, ${count(written)} out`;
      return [data.model_call_id, { status: "replied", name: data.binding.model, note, ended }];
    }
    case "model.failed":
      return [data.model_call_id, { status: "failed", note: `${inWords(data.code)}: ${data.message}`, ended }];
    case "tool.started":
      return [data.call_id, { status: "running" }];
    case "tool.finished":
      return [data.call_id, { status: data.status, ended }];
    case "tool.invalid":
    case "agent.tool.denied":
    case "agent.tool.unauthorized":
      return [data.call_id, { status: "rejected" }];
    case "approval.requested":
      return data.kind === "unknown_outcome" ? [data.call_id ?? "", { status: "unknown" }] : undefined;
    case "approval.closed":
      return [data.approval_id, { status: data.status, note: verdict(data), ended }];
    default:
      return undefined;
  }
}

/** @param {LogEvent[]} events */
export function entriesOf(events) {
  /** @type {Entry[]} */
  const entries = [];
  /** @type {Map<unknown, Entry>} */
  const byId = new Map();
  for (const event of events) {
    const [id, changes] = complete(event) ?? [];
    const earlier = id ? byId.get(id) : undefined;
    if (earlier) Object.assign(earlier, changes);
    if (event.type === "approval.closed" && event.data.decided_arguments)
      Object.assign(byId.get(event.data.call_id) ?? {}, { note: inOneLine(event.data.decided_arguments) });
    if (event.type === "approval.closed" && event.data.kind === "possible_repeat" && event.data.status === "resolved")
      Object.assign(byId.get(event.data.call_id) ?? {}, { status: "same_as_earlier" });
    const begun = begin(event);
    if (!begun) continue;
    const entry = { ...begun, seq: event.seq, time: event.time };
    entries.push(entry);
    // An approval's closing completes the entry of its request, and not that of a vote.
    if (event.type === "approval.voted" || event.type === "approval.escalated") continue;
    const ownId =
      event.type === "node.started" ? event.data.task : (entry.approvalId ?? Object.values(entry.opens ?? {})[0]);
    // A model call that was cut off is asked for again under the same id.
    const cutOff = ownId ? byId.get(ownId) : undefined;
    if (cutOff?.status === "running") cutOff.status = "unknown";
    byId.set(ownId, entry);
  }
  if (events.at(-1)?.type === "invocation.ended") {
    for (const entry of entries) {
      if (entry.status === "running") entry.status = "unknown";
      if (entry.status === "pending") entry.status = "not_run";
    }
  }
  return entries;
}
