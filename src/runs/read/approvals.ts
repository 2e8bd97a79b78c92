import type { Approval } from "../../contract/envelope.ts";
import type { JsonObject } from "../../contract/json.ts";
import type { ApprovalDetail } from "../../contract/records.ts";
import type { Caller } from "../../contract/vocabulary.ts";
import { replyAsWire } from "../../gate/wire.ts";
import { foldName } from "../../policy/quorum.ts";
import { type ApprovalFilter, findRunOfApproval, listApprovalRows } from "../../store/approval-rows.ts";
import { nameDigestOf } from "../../store/name-digests.ts";
import type { Page, PageRequest } from "../../store/pages.ts";
import { readRuns } from "../../store/run-rows.ts";
import type { Store } from "../../store/store.ts";
import { notFound, requireRole } from "../access.ts";
import { readHistory, readLedgers } from "../open.ts";
import type { Runtime } from "../runtime.ts";
import { withUnservedWarnings } from "../unserved.ts";
import { awaits, speaksForOthers } from "../voters.ts";
import { knowledgeAt, knowledgeBehind } from "./calls.ts";

async function deciderOf(store: Store, caller: Caller): Promise<ApprovalFilter["decider"]> {
  const digest = caller.keyName === null ? undefined : (await nameDigestOf(store))?.(caller.keyName);
  return { digest: digest ?? "", groups: speaksForOthers(caller) ? undefined : (caller.groups ?? []).map(foldName) };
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
  const { items, next_cursor, total } = await listApprovalRows(store, caller.tenant, { ...filter, decider }, page);
  const runs = await readRuns(
    store,
    items.map(({ run_id }) => run_id),
  );
  const ledgers = await readLedgers(runtime, runs);
  const found = items.flatMap(({ id, run_id }) => {
    const ledger = ledgers.get(run_id);
    const approval = ledger?.approvals.get(id)?.approval;
    // The index does not say who started a run of format 1.
    if (mine && ledger && approval && !awaits(approval, ledger.plan, caller)) return [];
    const run = runs.find((candidate) => candidate.id === run_id);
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
