/** @import { Accepted, Approval, ApprovalDetail, Identity, Route } from "../types.d.ts" */
import { useState } from "preact/hooks";
import { api } from "../api/calls.js";
import { conversation } from "../ui/conversation.js";
import { moment, plural } from "../ui/format.js";
import { useLoad } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { lacking, useIdentity } from "../ui/identity.js";
import { badge, card, empty, facts, loaded, notice, part } from "../ui/parts.js";
import { linkTo } from "../ui/router.js";
import { block, code, countHidden, decidedBlock, line } from "../ui/text.js";
import { DecisionForm } from "./decision-form.js";
import { KINDS, titleOf } from "./kinds.js";
import { outcome } from "./outcome.js";

const UNKNOWN_OUTCOME =
  "This call was sent, but nothing that came back shows whether it took effect. Check in the tool's own system before you choose.";

/** @param {string} id */
async function loadApproval(id) {
  const approval = await api.approval(id);
  return { approval, accepted: await api.accepted(approval.invocation_id) };
}

/** @param {Approval} approval */
function request(approval) {
  const { kind, fixed_arguments: fixed, invocation_id: runId, expires_at: expiry } = approval;
  const subject = approval.arguments ?? approval.value;
  const hidden = countHidden([subject, fixed]);
  const warning = `This holds ${plural(hidden, "invisible or direction-changing character")}, shown below by code. It may not mean what it seems to.`;
  return html`<section class="card stack">
    ${part("Why it was stopped", block(approval.reason))}
    ${kind === "unknown_outcome" && notice("wait", UNKNOWN_OUTCOME)}
    ${hidden > 0 && notice("wait", warning)}
    ${KINDS[kind].subject && part(KINDS[kind].subject, decidedBlock(subject))}
    ${fixed && Object.keys(fixed).length > 0 && part("Added by the registry, and not editable", decidedBlock(fixed))}
    ${facts({
      Run: html`<a href=${linkTo("runs", runId)}>${line(runId)}</a>`,
      Correlation: line(approval.correlation_id),
      "Call id": kind === "unknown_outcome" && approval.call_id && code(approval.call_id),
      Escalation: approval.escalation_path && line(approval.escalation_path),
      Expires: approval.status === "pending" && expiry && moment(expiry),
      Digest: html`<span class="hash">${approval.digest}</span>`,
    })}
  </section>`;
}

/** @param {Identity} identity @param {string | null | undefined} invokedBy */
function whyBarred(identity, invokedBy) {
  const isOwn = identity.key !== null && identity.key === invokedBy;
  const own = html`The key <b>${identity.key}</b> started this run, so it cannot decide its approvals. Ask another reviewer, or change key.`;
  return lacking(identity, "decide approvals", "approver") ?? (isOwn ? notice("info", own) : undefined);
}

/** @param {ApprovalDetail} approval @param {Accepted | undefined} accepted */
function whatLedTo({ context, reply }, accepted) {
  const messages = reply ? [...context.messages, reply] : context.messages;
  const input = messages.length === 0 && accepted && !accepted.from && part("The run's input", block(accepted.input));
  return html`<div class="stack">${conversation(messages)}${input}</div>`;
}

/** @param {{ route: Route, onChange: () => void }} props */
export function ApprovalView({ route, onChange }) {
  const identity = useIdentity();
  const detail = useLoad(() => loadApproval(route.id));
  const [wasLate, setLate] = useState(false);
  /** @param {boolean} isLate */
  const onClosed = async (isLate) => {
    setLate(isLate);
    onChange();
    await detail.reload();
  };
  const back = html`<a class="back narrow-only" href=${linkTo("approvals", "", route.query)}>← Approvals</a>`;
  if (detail.error?.code === "not_found" || detail.error?.code === "erased")
    return [back, empty("This approval is not here", "Its run may have been erased, or it belongs to another tenant.")];
  const show = (/** @type {Awaited<ReturnType<typeof loadApproval>>} */ { approval, accepted }) => html`
    <header class="heading">
      <div>
        <div class="chips"><h2 class="title">${line(titleOf(approval))}</h2>${badge(approval.status)}</div>
        <p class="muted">${KINDS[approval.kind].name} · ${line(approval.agent_id)} · ${moment(approval.requested_at)}</p>
      </div>
    </header>
    ${request(approval)}
    ${
      approval.status === "pending"
        ? (whyBarred(identity, accepted?.invoked_by) ?? h(DecisionForm, { approval, onClosed }))
        : html`<section class="card stack" aria-label="Decision">
          ${wasLate && notice("wait", `${approval.decision ? "Someone else decided this first" : "This closed before you decided"}, so your decision was not used.`)}
          ${outcome(approval)}
          <a class="button primary" href=${linkTo("runs", approval.invocation_id)}>Watch the run</a>
        </section>`
    }
    ${card("What led to this", whatLedTo(approval, accepted))}`;
  return [back, loaded(detail, show)];
}
