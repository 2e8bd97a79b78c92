/** @import { Approval } from "../types.d.ts" */
import { diff } from "../ui/diff.js";
import { exactTime, inWords } from "../ui/format.js";
import { notice, part, toneOf } from "../ui/parts.js";
import { block, line } from "../ui/text.js";

/** @param {Approval} approval */
function whatWasGiven({ kind, decision, ...approval }) {
  if (approval.decided_arguments) return part("Changes", diff(approval.arguments, approval.decided_arguments));
  if (kind === "output" && decision === "edit") return part("Changes", diff(approval.value, approval.decided_value));
  return approval.decided_value !== null && part("Value given", block(approval.decided_value));
}

/**
 * Who closed an approval, in a few words.
 * @param {Approval} approval
 */
export function verdict({ status, reviewer, decided_by: key }) {
  if (status === "expired") return "Expired: nobody decided in time";
  if (status === "cancelled") return "Closed: its run ended first";
  const deed = status === "edited" ? "Edited and approved" : inWords(status);
  return `${deed}${reviewer ? ` by ${reviewer}` : ""}${key ? ` with the key ${key}` : ""}`;
}

/** @param {Approval} approval One that is closed. */
export function outcome(approval) {
  const { status, closed_at: closedAt, comment } = approval;
  return [
    notice(toneOf(status), line(`${verdict(approval)}${closedAt ? `, ${exactTime(closedAt)}` : ""}.`)),
    comment && part("Comment", block(comment)),
    whatWasGiven(approval),
  ];
}
