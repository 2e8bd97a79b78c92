/** @import { Approval, Identity } from "../types.d.ts" */
/** @import { Draft } from "./answer.js" */
/** @import { Tone } from "../ui/parts.js" */
import { isSameJson } from "../api/json.js";
import { announcement } from "../ui/announcement.js";
import { html } from "../ui/html.js";
import { folded } from "../ui/parts.js";
import { block, line } from "../ui/text.js";
import { summaryOf } from "../ui/value.js";
import { outcomeDetails, verdictWithTime } from "./outcome.js";
import { ownVote } from "./people.js";

/**
 * The service accepts a repeat of someone else's decision, and a reply can be lost, so only the record can tell whose
 * decision stands.
 * @param {Approval} approval @param {Draft} draft @param {Identity} identity
 */
function hasClosedIt(approval, { sent, wasAccepted }, { key, person }) {
  if (!sent) return false;
  const { decided_by, reviewer, comment, decided_arguments, decided_value } = approval;
  // The last approval of someone else's edit closes the approval as an edit.
  const decision = approval.votes.at(-1)?.decision ?? approval.decision;
  const isSameContent = isSameJson([decided_arguments, decided_value], [sent.arguments, sent.value]);
  return (
    approval.decision !== null &&
    isSameJson(
      [decision, decided_by, reviewer, comment],
      [sent.decision, key, person ?? sent.reviewer, sent.comment],
    ) &&
    (wasAccepted || decision === "approve" || isSameContent)
  );
}

/** @param {Approval} approval @param {Draft} draft @param {Identity} identity @returns {[Tone, string]} */
function headline(approval, draft, identity) {
  if (hasClosedIt(approval, draft, identity))
    return ["good", `${draft.wasAccepted ? "Your" : "The reply was lost, but your"} decision was recorded.`];
  const vote = ownVote(approval, identity, draft.sent);
  const wasLast = vote === approval.votes.at(-1) && approval.decided_by !== null;
  if (vote && !wasLast && vote.decision === (draft.decision ?? vote.decision)) {
    const isGranted = approval.status === "approved" || approval.status === "edited";
    return isGranted
      ? ["good", "Your vote counted, and this now has all that it needs."]
      : ["wait", "Your vote was recorded, but this closed before it had enough."];
  }
  if (!draft.decision) return ["wait", "This closed while you had it open."];
  const cause = approval.decision ? "Someone else decided this first" : "This closed before you decided";
  return ["bad", `${cause}, so your decision was not used.`];
}

/**
 * What became of an approval that the reader had open, or had begun to decide.
 * @param {Approval} approval @param {Draft} draft @param {Identity} identity
 */
export function news(approval, draft, identity) {
  const [tone, text] = headline(approval, draft, identity);
  const stands =
    approval.decision && approval.status !== "rejected" && (approval.decided_arguments ?? approval.arguments);
  const content = html`<p><b>${text}</b></p>
    <p>${line(verdictWithTime(approval))}</p>
    ${stands && html`<p>What stands: ${summaryOf(stands)}</p>`}`;
  return [
    announcement(tone, content, text),
    outcomeDetails(approval),
    tone !== "good" && draft.text && folded("What you had typed", block(draft.text)),
  ];
}
