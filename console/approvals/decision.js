/** @import { Approval, Decision, Identity, View } from "../types.d.ts" */
/** @import { Draft } from "./answer.js" */
import { useEffect, useState } from "preact/hooks";
import { api } from "../api/calls.js";
import { isSameJson } from "../api/json.js";
import { ApiError, asApiError } from "../api/request.js";
import { announcement } from "../ui/announcement.js";
import { useDraft } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { useIdentity } from "../ui/identity.js";
import { folded } from "../ui/parts.js";
import { linkTo } from "../ui/router.js";
import { block, line } from "../ui/text.js";
import { summaryOf } from "../ui/value.js";
import { DecisionForm } from "./decision-form.js";
import { outcome, outcomeDetails, verdictWithTime } from "./outcome.js";

const CLOSED = ["already_decided", "approval_closed", "not_found", "erased"];
const NOT_RECORDED = "No reply came, so the console checked: your decision is not on record. You can send it again.";
const NOT_KNOWN =
  "No reply came, and the service cannot be reached to check. Your decision may have been recorded. This page keeps checking, and sending it again is safe.";

/**
 * The service accepts a repeat of someone else's decision, and a reply can be lost, so only the record can tell whose
 * decision stands.
 * @param {Approval} approval @param {Draft} draft @param {Identity} identity
 */
function isOwn(approval, { sent, wasAccepted }, { key }) {
  if (!sent) return false;
  const { decision, decided_by, reviewer, comment, decided_arguments, decided_value } = approval;
  return (
    isSameJson([decision, decided_by, reviewer, comment], [sent.decision, key, sent.reviewer, sent.comment]) &&
    (wasAccepted || isSameJson([decided_arguments, decided_value], [sent.arguments, sent.value]))
  );
}

/** @param {Approval} approval @param {Draft} draft @param {boolean} isMine */
function headline({ decision }, draft, isMine) {
  if (isMine)
    return draft.wasAccepted ? "Your decision was recorded." : "The reply was lost, but your decision was recorded.";
  if (!draft.decision) return "This closed while you had it open.";
  return `${decision ? "Someone else decided this first" : "This closed before you decided"}, so your decision was not used.`;
}

/** @param {Approval} approval @param {Draft} draft @param {boolean} isMine */
function news(approval, draft, isMine) {
  const tone = isMine ? "good" : draft.decision ? "bad" : "wait";
  const stands =
    approval.decision && approval.status !== "rejected" && (approval.decided_arguments ?? approval.arguments);
  const content = html`<p><b>${headline(approval, draft, isMine)}</b></p>
    <p>${line(verdictWithTime(approval))}</p>
    ${stands && html`<p>What stands: ${summaryOf(stands)}</p>`}`;
  return [
    announcement(tone, content),
    outcomeDetails(approval),
    !isMine && draft.text && folded("What you had typed", block(draft.text)),
  ];
}

/**
 * The form while an approval is pending, and then what became of it.
 * @param {{ approval: Approval, barred: View, next?: string, reload: () => Promise<{ error?: ApiError }>, onClosed: () => void }} props
 */
export function DecisionPanel({ approval, barred, next, reload, onClosed }) {
  const identity = useIdentity();
  const [draft, change, forget] = useDraft(`approval/${approval.approval_id}`, /** @type {Draft} */ ({}));
  const isPending = approval.status === "pending";
  const [wasPending] = useState(isPending);
  const [isSending, setSending] = useState(false);
  useEffect(() => {
    if (isPending || isSending) return;
    forget();
    if (wasPending) onClosed();
  }, [isPending, isSending]);
  /** @param {Decision} sent */
  const send = async (sent) => {
    const earlier = draft.sent;
    change({ sent, wasAccepted: false });
    setSending(true);
    try {
      const error = await api.decide(approval.approval_id, sent).then(() => undefined, asApiError);
      // A refused decision changed nothing, but an earlier one whose reply was lost may still stand.
      change(error && !error.isUnanswered ? { sent: earlier } : { wasAccepted: !error });
      const check = await reload();
      if (error?.isUnanswered) throw new ApiError(error.code, check.error ? NOT_KNOWN : NOT_RECORDED);
      if (error && (check.error || !CLOSED.includes(error.code))) throw error;
    } finally {
      setSending(false);
    }
  };
  if (isPending && draft.wasAccepted && !isSending)
    return announcement("good", "Your decision was recorded. This page will show the outcome.");
  if (isPending || isSending) return barred ?? h(DecisionForm, { approval, draft, change, send });
  const isNews = wasPending || draft.decision;
  return html`<section class="card stack" aria-label="Decision">
    ${isNews ? news(approval, draft, isOwn(approval, draft, identity)) : outcome(approval)}
    <div class="chips">
      ${isNews && next && html`<a class="button primary" href=${next}>Next approval</a>`}
      <a class="button" href=${linkTo("runs", approval.invocation_id)}>Watch the run</a>
    </div>
  </section>`;
}
