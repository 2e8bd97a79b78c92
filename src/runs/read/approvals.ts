import type { Approval } from "../../contract/envelope.ts";
import type { JsonObject } from "../../contract/json.ts";
import type { ApprovalDetail } from "../../contract/records.ts";
import type { Caller } from "../../contract/vocabulary.ts";
import { replyAsWire } from "../../gate/wire.ts";
import { foldName } from "../../policy/quorum.ts";
import {
  type ApprovalFilter,
  findRunOfApproval,
  type ListedApprovalRow,
  listApprovalRows,
} from "../../store/approval-rows.ts";
import { nameDigestOf } from "../../store/name-digests.ts";
import type { Page, PageRequest } from "../../store/pages.ts";
import { type RunRow, readRuns } from "../../store/run-rows.ts";
import type { Store } from "../../store/store.ts";
import { fromStored } from "../../store/stored-text.ts";
import { notFound, requireRole } from "../access.ts";
import { readHistory } from "../open.ts";
import type { Runtime } from "../runtime.ts";
import { withUnservedWarnings } from "../unserved.ts";
import { awaits, speaksForOthers } from "../voters.ts";
import { knowledgeAt, knowledgeBehind } from "./calls.ts";
import { lightPage, readListed } from "./listed.ts";

async function deciderOf(store: Store, caller: Caller): Promise<ApprovalFilter["decider"]> {
  const digest = caller.keyName === null ? undefined : (await nameDigestOf(store))?.(caller.keyName);
  return { digest: digest ?? "", groups: speaksForOthers(caller) ? undefined : (caller.groups ?? []).map(foldName) };
}

/** What the index knows of an approval whose run cannot be read. Nobody can decide it until that is mended. */
function unreadableApproval(run: RunRow, row: ListedApprovalRow, why: string): Approval {
  const { tenant, invocation_id, correlation_id, causation_id } = run;
  const asked = { call_id: null, arguments: null, fixed_arguments: null, node: null, value: null, digest: "" };
  const people = { escalation_path: null, requested_by: null, subject_id: null, metadata: {}, needs: [], votes: [] };
  const decided = { closed_at: null, decision: null, decided_by: null, reviewer: null, comment: null };
  return {
    ...{ approval_id: row.id, tenant, invocation_id, correlation_id, causation_id, ...asked, ...people, ...decided },
    agent_id: row.agent_id === null ? run.agent_id : fromStored(row.agent_id),
    kind: "unreadable",
    tool: row.tool && fromStored(row.tool),
    reason: "the content of this run cannot be read, so what it asks is not known",
    warnings: [why],
    status: row.status,
    requested_at: row.created_at.toISOString(),
    expires_at: row.expires_at?.toISOString() ?? null,
    decided_arguments: null,
    decided_value: null,
  };
}

export async function listApprovals(
  runtime: Runtime,
  caller: Caller,
  { mine, ...filter }: Omit<ApprovalFilter, "decider"> & { mine?: boolean },
  page: PageRequest,
): Promise<Page<Approval> & { total: number }> {
  requireRole(caller, "approver", "auditor");
  const { store } = runtime;
  if (mine && !caller.roles.includes("approver")) return { items: [], next_cursor: null, total: 0 };
  const decider = mine ? await deciderOf(store, caller) : undefined;
  const { total, ...whole } = await listApprovalRows(store, caller.tenant, { ...filter, decider }, page);
  const runIds = whole.items.map(({ run_id }) => run_id);
  const runs = new Map((await readRuns(store, runIds)).map((run) => [run.id, run]));
  const { items, next_cursor } = lightPage(whole, ({ run_id }) => runs.get(run_id));
  const listed = await readListed(runtime, [...new Set(items.flatMap(({ run_id }) => runs.get(run_id) ?? []))]);
  const found = items.flatMap((row) => {
    const run = runs.get(row.run_id);
    const { ledger, unreadable } = listed.get(row.run_id) ?? {};
    if (run && unreadable) return { run, approval: unreadableApproval(run, row, unreadable) };
    const approval = ledger?.approvals.get(row.id)?.approval;
    // The index does not say who started a run of format 1.
    if (mine && ledger && approval && !awaits(approval, ledger.plan, caller)) return [];
    // An approval may have been decided between the two reads.
    return run && approval && approval.status === (filter.status ?? approval.status) ? { run, approval } : [];
  });
  return { items: await withUnservedWarnings(runtime, found), next_cursor, total };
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
  const [approval = record.approval] = await withUnservedWarnings(runtime, [{ run, approval: record.approval }]);
  return { ...approval, context, reply: reply && (replyAsWire(reply) as JsonObject) };
}
