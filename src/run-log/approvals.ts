import { randomUUID } from "node:crypto";
import type { Approval } from "../contract/envelope.ts";
import { digestOf } from "../contract/json.ts";
import { agentOf, type Pinned } from "../definitions/pinned.ts";
import type { Registry } from "../definitions/registry.ts";
import { ANYONE, type Approvers } from "../definitions/rules.ts";
import { addNeeds, groupsThatFit, needsNamedPeople } from "../policy/quorum.ts";
import type { ApprovalDetail, Plan } from "./events.ts";
import { askedFor, type Ledger } from "./ledger.ts";
import type { Recorder } from "./recorder.ts";

/** An approval that is needed, but not yet stored or announced. */
export type ApprovalRequest = Pick<Approval, "agent_id" | "kind" | "reason"> &
  Partial<Pick<Approval, "call_id" | "tool" | "arguments" | "fixed_arguments" | "node" | "value">> &
  Pick<Approval, "reasons" | "tool_description" | "earlier" | "preview" | "unvouched"> & {
    detail: ApprovalDetail;
    /** The names of the approvers that rules have asked for. */
    needs?: string[];
  };

/** The model call that best shows how an agent got where it is. */
export function lastModelCallId(ledger: Ledger, agentId: string): string | undefined {
  return [...ledger.modelCalls.values()].findLast((call) => call.replied && call.chain.includes(agentId))?.id;
}

/** Gives a person's name in the form that an index may hold. */
export type NameDigest = (name: string) => string;

/** Those who started the run or asked for it. */
export function barredFrom({ invoked_by, requested_by, other_requesters = [] }: Plan): string[] {
  return [invoked_by ?? [], requested_by ?? [], other_requesters].flat();
}

/** Today's entry counts, as the people in it may have changed. The run's own copy serves once that is gone. */
export function approversIn(registry: Registry, pinned: Pinned): (name: string) => Approvers | undefined {
  return (name) => registry.approvers.get(name) ?? pinned.approvers.get(name);
}

function index({ journal, ledger }: Recorder, approval: Approval, digest: NameDigest | undefined): void {
  const { approval_id: id, status, requested_at: created_at, expires_at, escalations = [], votes } = approval;
  const isPending = status === "pending";
  const [escalates_at] = escalations.flatMap(({ at, escalated }) => (escalated || !isPending ? [] : [at])).sort();
  const people = [...barredFrom(ledger.plan), ...(isPending ? votes.flatMap(({ person }) => person ?? []) : [])];
  journal.indexApproval({
    id,
    status,
    created_at,
    expires_at,
    escalates_at,
    groups: groupsThatFit(approval),
    barred: digest && people.map(digest),
  });
  if (needsNamedPeople(approval) || approval.kind === "possible_repeat") journal.requireFormat2();
}

export function updateApproval(
  recorder: Recorder,
  type: "approval.voted" | "approval.escalated",
  approval: Approval,
  digest: NameDigest | undefined,
): void {
  recorder.record(type, approval);
  index(recorder, approval, digest);
}

export function closeApproval(recorder: Recorder, approval: Approval, status: Approval["status"]): void {
  const closed = { ...approval, status, closed_at: new Date().toISOString() };
  recorder.record("approval.closed", closed);
  index(recorder, closed, undefined);
}

export function requestApproval(
  recorder: Recorder,
  { pinned, registry, digest }: { pinned: Pinned; registry: Registry; digest: NameDigest | undefined },
  { detail, needs = [], ...request }: ApprovalRequest,
): Approval {
  const { tenant, invocation_id, correlation_id, causation_id } = recorder.run;
  const [agent, root] = [agentOf(pinned, request.agent_id), agentOf(pinned)];
  const ttlMs = agent.approval_ttl_ms ?? root.approval_ttl_ms;
  const now = Date.now();
  const covered = {
    call_id: null,
    tool: null,
    arguments: null,
    fixed_arguments: null,
    node: null,
    value: null,
    ...request,
  };
  const find = approversIn(registry, pinned);
  const path = agent.escalation_path ?? root.escalation_path;
  const names = needs.length > 0 ? needs : [path !== undefined && find(path) ? path : ANYONE];
  const approval: Approval = {
    approval_id: randomUUID(),
    tenant,
    invocation_id,
    correlation_id,
    causation_id,
    ...covered,
    digest: digestOf([recorder.run.id, detail.subject, covered]),
    escalation_path: path ?? null,
    ...askedFor(recorder.ledger.plan),
    ...addNeeds({ needs: [] }, names, find, now),
    votes: [],
    status: "pending",
    requested_at: new Date(now).toISOString(),
    expires_at: ttlMs === undefined ? null : new Date(now + ttlMs).toISOString(),
    closed_at: null,
    decision: null,
    decided_by: null,
    reviewer: null,
    comment: null,
    decided_arguments: null,
    decided_value: null,
  };
  recorder.record("approval.requested", approval, detail);
  index(recorder, approval, digest);
  return approval;
}

/** Says, for a model or a failure, how an approval was turned down. */
export function describeRejection({ status, comment }: Approval): string {
  if (status === "expired") return "nobody approved it in time";
  return comment ? `a reviewer rejected it: ${comment}` : "a reviewer rejected it";
}
