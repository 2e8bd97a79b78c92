/** @import { Accepted, ApprovalDetail } from "../types.d.ts" */
import { useEffect, useState } from "preact/hooks";
import { api } from "../api/calls.js";
import { attachments } from "../ui/attachments.js";
import { conversation } from "../ui/conversation.js";
import { ForkOrigin } from "../ui/fork-origin.js";
import { moment } from "../ui/format.js";
import { POLL_MS, useLoad } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { useIdentity } from "../ui/identity.js";
import { badge, card, empty, loaded, part } from "../ui/parts.js";
import { block, line } from "../ui/text.js";
import { untrustedInput } from "../ui/untrusted-input.js";
import { whyBarred } from "./barred.js";
import { DecisionPanel } from "./decision.js";
import { kindOf, titleOf } from "./kinds.js";
import { request } from "./request.js";
import { people } from "./votes.js";

/** @param {ApprovalDetail} approval @param {Accepted | undefined} accepted */
function whatLedTo({ context, reply }, accepted) {
  const messages = reply ? [...context.messages, reply] : context.messages;
  const input = messages.length === 0 && accepted && !accepted.from && part("The run's input", block(accepted.input));
  return html`<div class="stack">${untrustedInput(accepted)}${attachments(accepted)}${conversation(messages)}${input}</div>`;
}

/**
 * Reads an approval again for as long as it is pending. What its run was accepted to do is read once.
 * @param {string} id
 */
function useApproval(id) {
  const [once] = useState(/** @type {{ accepted?: Accepted }} */ ({}));
  const [isClosed, setClosed] = useState(false);
  const load = async () => {
    const approval = await api.approval(id);
    once.accepted ??= await api.accepted(approval.invocation_id);
    return { approval, accepted: once.accepted };
  };
  const detail = useLoad(load, { pollMs: isClosed ? undefined : POLL_MS });
  const status = detail.value?.approval.status ?? (detail.error?.isPassing === false ? "gone" : "pending");
  useEffect(() => setClosed(status !== "pending"), [status]);
  return detail;
}

/** @param {{ id: string, next?: string, onChange: () => void }} props */
export function ApprovalView({ id, next, onChange }) {
  const identity = useIdentity();
  const detail = useApproval(id);
  if (detail.error?.code === "not_found" || detail.error?.code === "erased")
    return empty("This approval is not here", "Its run may have been erased, or it belongs to another tenant.");
  return loaded(detail, ({ approval, accepted }) => {
    const { tool_description: description } = approval;
    const barred = whyBarred(approval, identity, accepted?.invoked_by);
    return html`
    <header>
      <div class="chips"><h2 class="title">${line(titleOf(approval))}</h2>${badge(approval.status)}</div>
      ${description && description !== approval.tool && html`<p>${line(description)}</p>`}
      <p class="muted">${kindOf(approval).name} · ${line(approval.agent_id)} · ${moment(approval.requested_at)}</p>
    </header>
    ${accepted?.from && h(ForkOrigin, { from: accepted.from, by: accepted.invoked_by })}
    ${request(approval)}
    ${people(approval)}
    ${h(DecisionPanel, { approval, barred, next, reload: detail.reload, onChange })}
    ${card("What led to this", whatLedTo(approval, accepted))}`;
  });
}
