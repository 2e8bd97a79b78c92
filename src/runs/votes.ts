import type { Approval, ApprovalStatus, Vote } from "../contract/envelope.ts";
import { Refusal } from "../contract/errors.ts";
import type { Decision } from "../contract/invocation.ts";
import { canonicalJson, digestOf, isJsonObject, type Json } from "../contract/json.ts";
import { answerOf } from "../langgraph/hitl-middleware.ts";
import { areNeedsMet, fitsSomeNeed, type Needs } from "../policy/quorum.ts";
import { asObject, isSameDecision } from "./decision-rules.ts";
import { type Voter, voteOf } from "./voters.ts";

// What a decision does to an approval. These functions are pure.

const MAX_VOTES = 200;

export function hasExpired({ status, expires_at }: Approval): boolean {
  return status === "expired" || (status === "pending" && expires_at !== null && Date.parse(expires_at) <= Date.now());
}

/** What an earlier edit, which left the approval pending, has put in the place of what was asked. */
function standingEdit(approval: Approval): Pick<Decision, "arguments" | "value"> | undefined {
  if (approval.edited_from === undefined) return undefined;
  return approval.arguments
    ? { arguments: approval.arguments }
    : approval.kind === "input"
      ? { value: approval.decided_value }
      : { value: approval.value };
}

function repeatsEdit(approval: Approval, decision: Decision): boolean {
  const edit = standingEdit(approval);
  if (!edit || decision.decision !== "edit") return false;
  // An edit of the call that LangChain's middleware asks about is kept as the whole answer.
  const given: Pick<Decision, "arguments" | "value"> =
    approval.kind === "input" && decision.arguments
      ? { value: answerOf(decided(approval, decision, "edited").approval) }
      : decision;
  return [given.value, asObject(given.value)].some(
    (value) => canonicalJson([given.arguments, value]) === canonicalJson([edit.arguments, edit.value]),
  );
}

function checkDigest(approval: Approval, { decision, digest }: Decision): void {
  if (digest !== undefined && digest !== approval.digest) {
    throw new Refusal(
      "digest_mismatch",
      "The digest is not this approval's: you were shown something else. Read it again.",
    );
  }
  if (
    digest === undefined &&
    approval.status === "pending" &&
    approval.edited_from !== undefined &&
    decision !== "reject"
  ) {
    throw new Refusal(
      "digest_mismatch",
      "The approval has been edited. Read it again, and send its digest with your decision.",
    );
  }
}

/** Refuses a decision that comes too late or is about something else, and says whether it is a harmless repeat. */
export function isRepeat(approval: Approval, decision: Decision, voter: Voter): boolean {
  const earlier = voteOf(approval, voter);
  const edit = standingEdit(approval);
  const isEditStanding =
    approval.status === "pending" || (edit !== undefined && isSameDecision(approval, { decision: "edit", ...edit }));
  // An edit that is sent again still has the digest from before it.
  if (earlier && isEditStanding && repeatsEdit(approval, decision)) return true;
  checkDigest(approval, decision);
  if (hasExpired(approval)) throw new Refusal("approval_closed", `The approval expired at ${approval.expires_at}.`);
  if (approval.status === "cancelled")
    throw new Refusal("approval_closed", "The approval was closed when its run ended.");
  if (approval.status === "pending") return earlier !== undefined && decision.decision === "approve";
  const isOwnVote = earlier?.decision === "approve" && decision.decision === "approve" && approval.status === "edited";
  if (isOwnVote || (fitsSomeNeed(voter, approval) && isSameDecision(approval, decision))) return true;
  const who = approval.reviewer ?? approval.decided_by;
  throw new Refusal("already_decided", `The approval has already been ${approval.status}${who ? ` by ${who}` : ""}.`);
}

/** An approval, and the status to close it with if it is not to stay pending. */
export type Counted = { approval: Approval; closesAs?: ApprovalStatus };

function decided(
  approval: Approval,
  decision: Pick<Decision, "decision" | "arguments" | "value">,
  closesAs: ApprovalStatus,
): Counted {
  const fields = {
    decision: decision.decision,
    decided_arguments: decision.arguments ?? null,
    decided_value: decision.value ?? null,
  };
  return { approval: { ...approval, ...fields }, closesAs };
}

export function grantIfMet(approval: Approval): Counted {
  if (!areNeedsMet(approval, approval.votes)) return { approval };
  const edit = standingEdit(approval);
  return edit
    ? decided(approval, { decision: "edit", ...edit }, "edited")
    : decided(approval, { decision: "approve" }, "approved");
}

/** Later voters are shown the edit, and a preview of what was asked before would mislead them. */
function withEdit(approval: Approval, { arguments: args, value = null }: Decision): Approval {
  const first: Json =
    approval.edited_from === undefined ? (approval.arguments ?? approval.value) : approval.edited_from;
  const shown =
    approval.arguments && isJsonObject(args)
      ? { arguments: args }
      : approval.kind === "input"
        ? { decided_value: value }
        : { value };
  const preview = approval.preview === undefined ? undefined : null;
  return { ...approval, ...shown, preview, edited_from: first, digest: digestOf([approval.digest, args, value]) };
}

/** Counts a decision that has been checked. `needs` are those that the approval has once it is edited so. */
export function countVote(before: Approval, decision: Decision, vote: Vote, needs: Needs): Counted {
  if (decision.decision === "edit" && !repeatsEdit(before, decision)) {
    const approval = { ...before, ...needs, votes: [vote] };
    return areNeedsMet(approval, approval.votes)
      ? decided(approval, decision, "edited")
      : { approval: withEdit(approval, decision) };
  }
  const approval = { ...before, votes: [...before.votes.filter((other) => other !== voteOf(before, vote)), vote] };
  if (decision.decision === "reject") return decided(approval, decision, "rejected");
  if (decision.decision === "resolve") return decided(approval, decision, "resolved");
  const counted = grantIfMet(approval);
  if (counted.closesAs || approval.votes.length <= MAX_VOTES) return counted;
  throw Refusal.ofFields("decision_invalid", [
    { path: "decision", message: `would be over ${MAX_VOTES} votes, and still meet no further need` },
  ]);
}

/** The approval with the escalations whose time has come, or nothing if none has. */
export function escalated(approval: Approval): Approval | undefined {
  const isDue = ({ at, escalated: isDone }: { at: string; escalated: boolean }) =>
    !isDone && Date.parse(at) <= Date.now();
  if (approval.status !== "pending" || hasExpired(approval) || !approval.escalations?.some(isDue)) return undefined;
  return {
    ...approval,
    escalations: approval.escalations.map((step) => ({ ...step, escalated: step.escalated || isDue(step) })),
  };
}
