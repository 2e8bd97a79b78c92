import { randomUUID } from "node:crypto";
import type { Approval, ApprovalStatus } from "../contract/envelope.ts";
import type { Decision } from "../contract/invocation.ts";
import { digestOf } from "../contract/json.ts";
import { agentOf, type Pinned } from "../definitions/pinned.ts";
import type { ApprovalDetail } from "./events.ts";
import type { Ledger } from "./ledger.ts";
import type { Recorder } from "./recorder.ts";

/** An approval that is needed, but not yet stored or announced. */
export type ApprovalRequest = Pick<Approval, "agent_id" | "kind" | "reason"> &
  Partial<Pick<Approval, "call_id" | "tool" | "arguments" | "fixed_arguments" | "node" | "value">> &
  Pick<Approval, "reasons" | "tool_description" | "earlier" | "preview"> & { detail: ApprovalDetail };

/** The model call that best shows how an agent got where it is. */
export function lastModelCallId(ledger: Ledger, agentId: string): string | undefined {
  return [...ledger.modelCalls.values()].findLast((call) => call.replied && call.chain.includes(agentId))?.id;
}

function record(recorder: Recorder, approval: Approval, detail?: ApprovalDetail): void {
  if (detail) recorder.record("approval.requested", approval, detail);
  else recorder.record("approval.closed", approval);
  const { approval_id: id, status, requested_at: created_at, expires_at } = approval;
  recorder.journal.indexApproval({ id, status, created_at, expires_at });
}

export function requestApproval(recorder: Recorder, pinned: Pinned, { detail, ...request }: ApprovalRequest): Approval {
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
  const approval: Approval = {
    approval_id: randomUUID(),
    tenant,
    invocation_id,
    correlation_id,
    causation_id,
    ...covered,
    digest: digestOf([recorder.run.id, detail.subject, covered]),
    escalation_path: agent.escalation_path ?? root.escalation_path ?? null,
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
  record(recorder, approval, detail);
  return approval;
}

export function closeApproval(
  recorder: Recorder,
  approval: Approval,
  status: ApprovalStatus,
  decided?: { decision: Decision; keyName: string | null },
): void {
  record(recorder, {
    ...approval,
    status,
    closed_at: new Date().toISOString(),
    decision: decided?.decision.decision ?? null,
    decided_by: decided?.keyName ?? null,
    reviewer: decided?.decision.reviewer ?? null,
    comment: decided?.decision.comment ?? null,
    decided_arguments: decided?.decision.arguments ?? null,
    decided_value: decided?.decision.value ?? null,
  });
}

/** Says, for a model or a failure, how an approval was turned down. */
export function describeRejection({ status, comment }: Approval): string {
  if (status === "expired") return "nobody approved it in time";
  return comment ? `a reviewer rejected it: ${comment}` : "a reviewer rejected it";
}
