/** @import { Approval } from "../types.d.ts" */
import { diff } from "../ui/diff.js";
import { exactTime, inWords, listed } from "../ui/format.js";
import { notice, part, toneOf } from "../ui/parts.js";
import { block, code, line, pretty } from "../ui/text.js";
import { firstAskedOf } from "./answer.js";

/** @param {Approval} approval */
function whatWasGiven(approval) {
  const { kind, decision, decided_arguments: args, decided_value: value } = approval;
  if (args) return part("Changes", diff(firstAskedOf(approval), args));
  if (kind === "output" && decision === "edit") return part("Changes", diff(firstAskedOf(approval), value));
  if (value === null) return undefined;
  if (kind === "possible_repeat")
    return part("The earlier call", code(typeof value === "string" ? value : pretty(value)));
  if (kind === "node") return part("State update", block(value));
  return part(typeof value === "string" ? "Text given" : "Value given", block(value));
}

/**
 * Who closed an approval, in a few words.
 * @param {Approval} approval
 */
export function verdict({ status, decision, reviewer, decided_by: key, votes = [] }) {
  if (status === "expired") return "Expired: nobody decided in time";
  if (status === "cancelled") return "Closed: its run ended first";
  if (status === "resolved" && decision === null) return "Closed: the tool called back";
  const deed = status === "edited" ? "Edited and approved" : inWords(status);
  if (votes.length > 1 && (status === "approved" || status === "edited"))
    return `${deed} by ${listed(votes.map(({ person }) => person ?? "someone"))}`;
  return `${deed}${reviewer ? ` by ${reviewer}` : ""}${key && key !== reviewer ? ` with the key ${key}` : ""}`;
}

/** @param {Approval} approval */
export const verdictWithTime = (approval) =>
  `${verdict(approval)}${approval.closed_at ? `, ${exactTime(approval.closed_at)}` : ""}.`;

/** @param {Approval} approval */
export const outcomeDetails = (approval) => [
  approval.comment && part("Comment", block(approval.comment)),
  whatWasGiven(approval),
];

/** @param {Approval} approval One that is closed. */
export const outcome = (approval) => [
  notice(toneOf(approval.status), line(verdictWithTime(approval))),
  outcomeDetails(approval),
];
