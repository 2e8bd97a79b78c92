import type { Approval, ApprovalStatus } from "../../contract/envelope.ts";
import type { JsonObject } from "../../contract/json.ts";
import type { ApprovalDetail } from "../../contract/records.ts";
import type { Caller } from "../../contract/vocabulary.ts";
import { replyAsWire } from "../../gate/wire.ts";
import { findRunOfApproval, listApprovalRows } from "../../store/approval-rows.ts";
import type { Page, PageRequest } from "../../store/pages.ts";
import { readRuns } from "../../store/run-rows.ts";
import { notFound, requireRole } from "../access.ts";
import { readHistory, readLedgers } from "../open.ts";
import type { Runtime } from "../runtime.ts";
import { knowledgeAt, knowledgeBehind } from "./calls.ts";

/** Newest first. */
export async function listApprovals(
  runtime: Runtime,
  caller: Caller,
  status: ApprovalStatus | undefined,
  page: PageRequest,
): Promise<Page<Approval>> {
  requireRole(caller, "approver", "auditor");
  const { items, next_cursor } = await listApprovalRows(runtime.store, { tenant: caller.tenant, status }, page);
  const ledgers = await readLedgers(
    runtime,
    await readRuns(
      runtime.store,
      items.map(({ run_id }) => run_id),
    ),
  );
  const approvals = items.flatMap(({ id, run_id }) => ledgers.get(run_id)?.approvals.get(id)?.approval ?? []);
  // One may have been decided between the two reads.
  return { items: approvals.filter((approval) => status === undefined || approval.status === status), next_cursor };
}

export async function getApproval(runtime: Runtime, caller: Caller, id: string): Promise<ApprovalDetail> {
  requireRole(caller, "approver", "auditor", "invoker");
  const run = await findRunOfApproval(runtime.store, caller.tenant, id);
  const history = run && (await readHistory(runtime, run));
  const record = history?.ledger.approvals.get(id.toLowerCase());
  if (!run || !history || !record) throw notFound("approval", id);
  const { modelCalls, toolCalls } = history.ledger;
  const call = toolCalls.get(record.approval.call_id ?? "");
  const asked = call && (await knowledgeBehind(runtime, run, history, call));
  const { context, reply } = asked?.reply
    ? asked
    : knowledgeAt(history, modelCalls.get(record.detail.model_call_id ?? ""));
  return { ...record.approval, context, reply: reply && (replyAsWire(reply) as JsonObject) };
}
