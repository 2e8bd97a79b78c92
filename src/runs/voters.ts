import type { Approval, Vote } from "../contract/envelope.ts";
import { Refusal } from "../contract/errors.ts";
import type { Decision } from "../contract/invocation.ts";
import type { Caller } from "../contract/vocabulary.ts";
import { fitsSomeNeed, groupsThatFit, isSameName, needsNamedPeople } from "../policy/quorum.ts";
import { barredFrom } from "../run-log/approvals.ts";
import type { Plan } from "../run-log/events.ts";

export type Voter = Pick<Vote, "person" | "groups">;

/** With no authentication at all, whoever calls is believed as a gateway is. */
export function speaksForOthers({ keyName, isGateway }: Caller): boolean {
  return keyName === null || isGateway === true;
}

/** Who a decision comes from. */
export function voterOf(
  caller: Caller,
  { reviewer, reviewer_groups = [] }: Pick<Decision, "reviewer" | "reviewer_groups">,
): Voter {
  if (!speaksForOthers(caller)) return { person: caller.keyName, groups: [...(caller.groups ?? [])] };
  return { person: reviewer ?? caller.keyName, groups: reviewer_groups };
}

export function voteOf({ votes }: Approval, { person }: Voter): Vote | undefined {
  return votes.find((vote) => isSameName(vote.person, person) || vote.person === person);
}

export function requireNotOwnRun(plan: Plan, caller: Caller, { person }: Voter): void {
  if (!caller.isPerson && isSameName(caller.keyName, plan.invoked_by)) {
    throw new Refusal("forbidden", "The key that started a run cannot decide its approvals. Use another key.");
  }
  if (barredFrom(plan).some((name) => isSameName(name, person))) {
    throw new Refusal(
      "forbidden",
      `${person} asked for this run, and so cannot decide its approvals. Someone else must.`,
    );
  }
}

export function requireFit(approval: Approval, caller: Caller, decision: Decision, voter: Voter): void {
  if (
    speaksForOthers(caller) &&
    decision.reviewer === undefined &&
    (approval.requested_by !== null || needsNamedPeople(approval))
  ) {
    throw Refusal.ofFields("decision_invalid", [
      { path: "reviewer", message: "is required, because it matters who decides this approval" },
    ]);
  }
  if (fitsSomeNeed(voter, approval)) return;
  const hint =
    decision.reviewer_groups && !speaksForOthers(caller)
      ? ' Only a key with "gateway": true may give reviewer_groups.'
      : "";
  throw new Refusal(
    "forbidden",
    `Only a member of ${groupsThatFit(approval)?.join(" or ")} can decide this, and ${voter.person} is not one.${hint}`,
  );
}

/** Whether the approval is waiting for this caller. A gateway may speak for anyone. */
export function awaits(approval: Approval, plan: Plan, caller: Caller): boolean {
  if (barredFrom(plan).some((name) => isSameName(name, caller.keyName))) return false;
  if (speaksForOthers(caller)) return true;
  const voter = voterOf(caller, {});
  return fitsSomeNeed(voter, approval) && !(approval.status === "pending" && voteOf(approval, voter));
}
