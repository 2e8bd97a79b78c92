/** @import { Approval, Decision, Json, View } from "../types.d.ts" */
/** @import { Draft } from "./answer.js" */
import { useEffect, useRef, useState } from "preact/hooks";
import { api } from "../api/calls.js";
import { ApiError, asApiError } from "../api/request.js";
import { announcement } from "../ui/announcement.js";
import { useDraft } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { useIdentity } from "../ui/identity.js";
import { linkTo } from "../ui/router.js";
import { line } from "../ui/text.js";
import { DecisionForm } from "./decision-form.js";
import { news } from "./news.js";
import { outcome } from "./outcome.js";
import { ownVote, stillNeeded } from "./people.js";
import { changesOf, editorOf } from "./standing-edit.js";

const CLOSED = ["already_decided", "approval_closed", "not_found", "erased"];
const NOT_RECORDED = "No reply came, so the console checked: your decision is not on record. You can send it again.";
const NOT_KNOWN =
  "No reply came, and the service cannot be reached to check. Your decision may have been recorded. This page keeps checking, and sending it again is safe.";
/** @type {Draft} */
const UNDECIDED = { decision: undefined, sent: undefined, wasAccepted: false };

/** @param {View[]} content */
const panel = (...content) => html`<section class="card stack" aria-label="Decision">${content}</section>`;

/** @param {string | undefined} next */
const nextLink = (next) => next && html`<a class="button primary" href=${next}>Next approval</a>`;

/**
 * Stands in the form's place until the reader has seen someone else's edit.
 * @param {Approval} approval @param {Json | undefined} before @param {Draft} draft @param {() => void} onRead
 */
function editNews(approval, before, draft, onRead) {
  const content = html`<p><b>${line(editorOf(approval))} edited this after you opened it.</b></p>
    <p>${draft.decision ? "Your decision was about the earlier version, and does not count." : "Earlier votes no longer count."}</p>`;
  return panel(
    announcement("wait", content, approval.digest),
    changesOf(approval, before),
    html`<div class="chips"><button type="button" onClick=${onRead}>Decide on the new version</button></div>`,
  );
}

/**
 * The form while an approval is pending, and then what became of it.
 * @param {{ approval: Approval, barred: View, next?: string, reload: () => Promise<{ error?: ApiError }>, onChange: () => void }} props
 */
export function DecisionPanel({ approval, barred, next, reload, onChange }) {
  const identity = useIdentity();
  const [draft, changeDraft, forget] = useDraft(`approval/${approval.approval_id}`, /** @type {Draft} */ ({}));
  const isPending = approval.status === "pending";
  const [wasPending] = useState(isPending);
  const [isSending, setSending] = useState(false);
  const vote = ownVote(approval, identity, draft.sent);
  // A vote that still counts was given for this version, since an edit drops the votes before it.
  const shown = useRef(approval);
  if (vote) shown.current = approval;
  const seen = vote ? approval.digest : (draft.digest ?? shown.current.digest);
  /** @param {Draft} changes */
  const change = (changes) => changeDraft({ digest: seen, ...changes });
  useEffect(() => {
    if (isPending || isSending) return;
    forget();
    if (wasPending) onChange();
  }, [isPending, isSending]);
  /** @param {Decision} decision */
  const send = async (decision) => {
    const [earlier, sent] = [draft.sent, { ...decision, digest: seen }];
    change({ sent, wasAccepted: false });
    setSending(true);
    try {
      const error = await api.decide(approval.approval_id, sent).then(() => undefined, asApiError);
      // A refused decision changed nothing, but an earlier one whose reply was lost may still stand.
      change(error && !error.isUnanswered ? { sent: earlier } : { wasAccepted: !error });
      const check = await reload();
      if (error?.isUnanswered) throw new ApiError(error.code, check.error ? NOT_KNOWN : NOT_RECORDED);
      if (error && (check.error || !CLOSED.includes(error.code))) throw error;
      onChange();
    } finally {
      setSending(false);
    }
  };
  const form = h(DecisionForm, { approval, draft, hasVoted: Boolean(vote) && !identity.gateway, change, send });
  if (isSending) return form;
  if (!isPending) {
    const isNews = wasPending || draft.decision;
    const watch = html`<a class="button" href=${linkTo("runs", approval.invocation_id)}>Watch the run</a>`;
    return panel(
      isNews ? news(approval, draft, identity) : outcome(approval),
      html`<div class="chips">${isNews && nextLink(next)}${watch}</div>`,
    );
  }
  if (barred) return barred;
  if (seen !== approval.digest) {
    const { digest, arguments: args, value } = shown.current;
    return editNews(approval, digest === seen ? (args ?? value) : approval.edited_from, draft, () => {
      shown.current = approval;
      change({ ...UNDECIDED, digest: approval.digest });
    });
  }
  if (vote && (draft.wasAccepted || !draft.isChanging)) {
    const content = html`<p><b>Your vote was recorded, and is not the last.</b></p>
      <p>Nothing is sent yet. Still needed: ${line(stillNeeded(approval))}.</p>`;
    const again = () => change({ ...UNDECIDED, text: undefined, comment: undefined, isChanging: !identity.gateway });
    return panel(
      announcement("good", content),
      html`<div class="chips">
        ${nextLink(next)}
        <button type="button" onClick=${again}>${identity.gateway ? "Give another decision" : "Change your decision"}</button>
      </div>`,
    );
  }
  return draft.wasAccepted
    ? announcement("good", "Your decision was recorded. This page will show the outcome.")
    : form;
}
