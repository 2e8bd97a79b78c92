/** @import { Approval, Route } from "../types.d.ts" */
import { useEffect, useRef, useState } from "preact/hooks";
import { api } from "../api/calls.js";
import { selectField } from "../ui/fields.js";
import { inWords, moment } from "../ui/format.js";
import { POLL_MS, usePages } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { lacking, useIdentity } from "../ui/identity.js";
import { badge, empty, paged } from "../ui/parts.js";
import { go, linkTo } from "../ui/router.js";
import { line } from "../ui/text.js";
import { ApprovalView } from "./approval.js";
import { KINDS, titleOf } from "./kinds.js";

const FILTERS = ["pending", "approved", "edited", "resolved", "rejected", "expired", "cancelled", "all"];
const REASON_CHARACTERS = 120;
const SUBJECT_CHARACTERS = 80;

/** @param {Approval} approval @param {Route} route */
function row(approval, route) {
  const { approval_id: id, kind, status } = approval;
  const subject = approval.arguments ?? approval.value;
  return html`<li key=${id}>
    <a class="queue-link" href=${linkTo("approvals", id, route.query)} aria-current=${id === route.id ? "true" : undefined}>
      <span class="spread"><strong>${line(titleOf(approval))}</strong><small>${moment(approval.requested_at)}</small></span>
      ${subject !== null && html`<span class="hash">${line(JSON.stringify(subject), SUBJECT_CHARACTERS)}</span>`}
      <span>${line(approval.reason, REASON_CHARACTERS)}</span>
      <span class="spread"><small>${KINDS[kind].name} · ${line(approval.agent_id)}</small>${status !== "pending" && badge(status)}</span>
    </a>
  </li>`;
}

/** @param {{ route: Route, revision: number }} props */
function Queue({ route, revision }) {
  const status = route.query.status ?? "pending";
  const list = usePages((cursor) => api.approvals({ status: status === "all" ? "" : status, cursor }), {
    subject: status,
    revision,
    pollMs: POLL_MS,
  });
  const none =
    status === "pending"
      ? empty("Nothing is waiting", "A run that needs a person's decision will appear here.")
      : empty("No approvals", "None has this status.");
  const filter = (/** @type {string} */ next) => go(linkTo("approvals", "", { status: next }));
  return html`
    ${selectField(
      "Show",
      status,
      filter,
      FILTERS.map((name) => [name, inWords(name)]),
    )}
    <div class="card flush">${paged(list, none, (items) => html`<ul class="queue">${items.map((item) => row(item, route))}</ul>`)}</div>`;
}

/** @param {{ route: Route, onDecided: () => void }} props */
export function Inbox({ route, onDecided }) {
  const [revision, setRevision] = useState(0);
  const barred = lacking(useIdentity(), "list approvals", "approver", "auditor");
  const onChange = () => {
    setRevision(revision + 1);
    onDecided();
  };
  const pane = useRef(/** @type {HTMLElement | null} */ (null));
  useEffect(() => {
    // Or the whole queue would lie between the keyboard and the decision.
    if (route.id) pane.current?.focus({ preventScroll: true });
  }, [route.id]);
  const chosen = route.id
    ? h(ApprovalView, { key: route.id, route, onChange })
    : !barred && empty("Choose an approval", "You will see what is asked, why it was stopped, and what led to it.");
  return html`<div class="inbox ${route.id ? "has-choice" : ""}">
    <div class="stack"><h1>Approvals</h1>${barred ?? h(Queue, { route, revision })}</div>
    <div class="stack" ref=${pane} tabindex="-1">${chosen}</div>
  </div>`;
}
