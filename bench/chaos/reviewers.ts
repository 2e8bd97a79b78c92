import { setTimeout as sleep } from "node:timers/promises";
import type { Approval } from "../../src/contract/envelope.ts";
import type { Question } from "../../test/support/graph-judge/evidence.ts";
import { answerTruthfully } from "../../test/support/graph-judge/reviewer.ts";
import { pick } from "./dice.ts";
import { REQUESTER, SECRETS } from "./keys.ts";
import { deedOf, FIRST_ROWS, type Stage } from "./stage.ts";

const EDITED_AMOUNT = 7;
/** The rows behind a preview change this often while it is being approved, and at most `MAX_CHANGES` times. */
const CHANGE_SHARE = 0.4;
const MAX_CHANGES = 2;
/** A call that too few votes have let through has this long to arrive before the quorum is complete. */
const LAST_VOTE_DELAY_MS = 150;

/** Sends one vote, and gives the approval as it then stands, if it is still pending. */
async function vote({ fleet, logbook }: Stage, approval: Approval, person: string, decision: string, value?: unknown) {
  const { approval_id, invocation_id, kind, tool, digest } = approval;
  const seen = logbook.of(invocation_id);
  const edit = decision === "edit" ? { ...approval.arguments, amount: EDITED_AMOUNT } : undefined;
  seen.said.push({ approval, person, decision, arguments: edit ?? approval.arguments, at: performance.now() });
  logbook.count("decisions", `${kind} ${decision}`);
  const request = { key: SECRETS[person], body: JSON.stringify({ decision, digest, arguments: edit, value }) };
  const { status, body } = await fleet.send(`/v1/approvals/${approval_id}/decision`, request);
  const isExpected = person === REQUESTER || person === "olaf" ? status === 403 : status < 300;
  // A cancellation or a late callback may have closed the approval.
  const mayBeClosed = seen.cancelledAs !== undefined || tool === "build";
  if (!isExpected && !(status === 409 && mayBeClosed))
    logbook.surprises.push(`${invocation_id}: ${person}'s ${decision} of ${tool} got ${status} ${body.detail ?? ""}`);
  return (body.approvals as Approval[] | undefined)?.find((pending) => pending.approval_id === approval_id);
}

/** Fay approves, and so do people who must not count. Gus then decides, and Fay approves again if he edits. */
async function voteAsFinance(stage: Stage, approval: Approval, decision: string, value: unknown) {
  const other = pick(["FAY", REQUESTER, "olaf"], stage.dice(approval.invocation_id, "other voter"));
  await Promise.all(["fay", other].map((person) => vote(stage, approval, person, "approve")));
  await sleep(LAST_VOTE_DELAY_MS);
  const edited = await vote(stage, approval, "gus", decision, value);
  if (decision !== "edit" || !edited) return;
  await sleep(LAST_VOTE_DELAY_MS);
  await vote(stage, edited, "fay", "approve");
}

function changeRowsSometimes({ rows, dice, logbook }: Stage, approval: Approval): void {
  const deed = deedOf("purge", approval.arguments ?? {});
  const now = rows.get(deed) ?? FIRST_ROWS;
  if (now >= FIRST_ROWS + MAX_CHANGES || dice(deed, "change", now) >= CHANGE_SHARE) return;
  rows.set(deed, now + 1);
  logbook.count("previews", "changed while approved");
}

async function review(stage: Stage, approval: Approval): Promise<unknown> {
  const { invocation_id, agent_id, tool, kind } = approval;
  const { graph } = stage.logbook.of(invocation_id);
  if (graph) {
    const answer = answerTruthfully(approval as Question, graph.history, stage.dice);
    graph.history.push(answer);
    return vote(stage, approval, "approver", answer.decision, answer.value);
  }
  // The replicas were killed from outside, and not by this run.
  if (kind === "after_crash") return vote(stage, approval, "approver", "approve");
  const isFirstSend = kind === "tool_call";
  const choices = isFirstSend
    ? ["approve", "approve", tool === "purge" ? "approve" : "edit", "reject"]
    : ["approve", "resolve", "reject"];
  const decision = pick(choices, stage.dice(invocation_id, agent_id, tool, kind));
  const value = decision === "resolve" ? "It went through." : undefined;
  if (tool === "refund") return voteAsFinance(stage, approval, decision, value);
  if (tool === "purge" && isFirstSend && decision === "approve") changeRowsSometimes(stage, approval);
  return vote(stage, approval, "approver", decision, value);
}

/** The people who decide. They hear of approvals only through the service's webhooks, some of which come twice. */
export function reviewers(stage: Stage): (approval: Approval) => void {
  const heardOf = new Set<string>();
  return (approval) => {
    if (heardOf.has(approval.approval_id)) return;
    heardOf.add(approval.approval_id);
    stage.logbook.watch(review(stage, approval));
  };
}
