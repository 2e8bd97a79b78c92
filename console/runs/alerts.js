/** @import { Audit, Envelope, Wait } from "../types.d.ts" */
import { api } from "../api/calls.js";
import { reasonsOf, titleOf } from "../approvals/kinds.js";
import { scopeOf } from "../stops/scope.js";
import { announcement } from "../ui/announcement.js";
import { exactTime, plural, sentence } from "../ui/format.js";
import { POLL_MS, useLoad } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { chips, folded, notice } from "../ui/parts.js";
import { linkTo } from "../ui/router.js";
import { code, line } from "../ui/text.js";
import { failureInWords } from "./failure.js";
import { RetryDelivery } from "./retry-delivery.js";

const MAX_NOTICES = 10;
/** The hint comes last in a failure's message, so the message is shown whole. */
const FAILURE_CHARACTERS = 4000;

/** @param {string} label @param {string} link */
const action = (label, link) => html`<a class="button small" href=${link}>${label}</a>`;

/** @param {Audit | undefined} audit */
export function brokenChain(audit) {
  if (!audit || audit.valid) return undefined;
  const where = audit.first_bad_seq === undefined ? "" : ` at event ${audit.first_bad_seq}`;
  return notice(
    "bad",
    html`<b>The audit chain is broken${where}.</b> The record has been changed, so do not rely on this page.`,
  );
}

/**
 * Actions that were sent and never answered. It also tells the reader who has just cancelled the run how that went.
 * @param {Envelope} run
 * @param {boolean} wasCancelledHere
 */
export function doubts({ actions, status, ended_at: ended }, wasCancelledHere) {
  const tools = actions.filter((call) => call.status === "unknown").map(({ tool }) => tool);
  const doubt =
    ended &&
    tools.length > 0 &&
    html`<p><b>${plural(tools.length, "action")} may have happened:</b> ${chips([...new Set(tools)])}. No answer says whether it took effect, so check in the tool's own system.</p>`;
  if (!wasCancelledHere || !ended) return doubt && notice("bad", doubt);
  const result =
    status === "cancelled" ? "The run was cancelled." : `The run had already ${status}, so it was not cancelled.`;
  return announcement(doubt ? "bad" : status === "cancelled" ? "good" : "wait", [html`<p>${result}</p>`, doubt]);
}

/** @param {NonNullable<Envelope["failure"]>} failure */
function failed(failure) {
  const detail = html`<p>${code(failure.code)} ${line(failure.message, FAILURE_CHARACTERS)}</p>`;
  // A limit's message only repeats the headline in the registry's terms.
  return notice("bad", [
    html`<p><b>${failureInWords(failure)}</b></p>`,
    failure.limit ? folded("Details", detail) : detail,
  ]);
}

/** @param {Wait} wait */
export function waitInWords(wait) {
  const { kind } = wait;
  if (kind === "stop") return `Waiting for the stop on ${scopeOf(wait)} to be lifted. It will then go on by itself.`;
  if (kind === "policy")
    return `Waiting for the policy server to judge ${wait.tool}, and asking again until it does. ${sentence(wait.error)}`;
  if (kind === "callback")
    return `Waiting for ${wait.tool} to call back with its result. It has until ${exactTime(wait.expires_at)}.`;
  return `Waiting for a ${kind}.`;
}

/** @param {Wait} wait */
function waiting(wait) {
  return notice("wait", [line(waitInWords(wait)), wait.kind === "stop" && action("See the stops", linkTo("stops"))]);
}

/**
 * What a reader should know before anything else.
 * @param {Envelope} run
 */
export function alerts({ approvals, failure, warnings, waiting: waits, actions, invocation_id: id }) {
  const asks = approvals.map((approval) =>
    notice("wait", [
      html`<span><b>${line(titleOf(approval))}</b> needs a person. ${line(reasonsOf(approval).join(" "))}</span>`,
      action("Review", linkTo("approvals", approval.approval_id)),
    ]),
  );
  const denials = actions.flatMap(({ tool, reason, call_id }) =>
    reason
      ? notice("plain", [
          html`<span><b>${line(tool)}</b> was not sent. ${line(sentence(reason))}</span>`,
          action("See the call", linkTo("runs", id, { tool_call: call_id })),
        ])
      : [],
  );
  const groups = [
    waits.map(waiting),
    asks,
    warnings.map((text) => notice("wait", line(sentence(text), FAILURE_CHARACTERS))),
    denials,
  ];
  return [
    failure && failed(failure),
    groups.map((group) => [
      group.slice(0, MAX_NOTICES),
      group.length > MAX_NOTICES && folded(`${group.length - MAX_NOTICES} more`, group.slice(MAX_NOTICES)),
    ]),
  ];
}

/**
 * Deliveries go on after the log has ended, so they are polled.
 * @param {{ run: Envelope, revision: number }} props
 */
export function DeliveryAlert({ run: { invocation_id: id }, revision }) {
  const { value, reload } = useLoad(() => api.allDeliveries(id), { revision, pollMs: POLL_MS });
  const failing = value?.items.filter(({ status, last_answer }) => status !== "delivered" && last_answer) ?? [];
  const last = failing.at(-1);
  if (!last?.last_answer) return null;
  const answer = last.last_answer.error ?? `HTTP ${last.last_answer.status}`;
  const prospect = last.status === "pending" ? "It is being tried again." : "It will not be tried again by itself.";
  return notice("bad", [
    html`<span><b>${plural(failing.length, "callback")} did not arrive.</b> The last was ${code(last.type)} to ${code(last.target)}. ${line(sentence(answer))} ${prospect}</span>`,
    failing.length === 1 && h(RetryDelivery, { invocationId: id, delivery: last, onRetried: reload }),
    action("See the attempts", linkTo("runs", id, { tab: "deliveries" })),
  ]);
}

/** @param {{ source: Envelope["source"] }} props */
export function VersionAlert({ source: { id, version } }) {
  const agents = useLoad(api.agents).value;
  const today = agents?.items.find(({ agent_id }) => agent_id === id);
  if (!agents || (today ? today.version === version : agents.next_cursor)) return null;
  return notice("info", [
    html`<span>The agent ${line(id)} has been ${today ? "changed" : "removed"} since this run started.</span>`,
    action("See it as it was", linkTo("agents", id, { version })),
  ]);
}
