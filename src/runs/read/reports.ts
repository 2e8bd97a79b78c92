import type { Action, BudgetStatus, Usage, UsageGroup } from "../../contract/reports.ts";
import type { Caller } from "../../contract/vocabulary.ts";
import { quote } from "../../contract/wording.ts";
import { approversOf, argumentsOf } from "../../run-log/records.ts";
import { type ActionFilter, listActionRows } from "../../store/action-rows.ts";
import { type Page, type PageRequest, type Period, slicePage } from "../../store/pages.ts";
import { readRuns } from "../../store/run-rows.ts";
import type { Store } from "../../store/store.ts";
import { hasUnindexedRuns } from "../../store/unindexed.ts";
import { spentInWindow, sumUsage } from "../../store/usage.ts";
import { requireRole } from "../access.ts";
import type { Runtime } from "../runtime.ts";
import { readListed } from "./listed.ts";

type Report<Item> = Page<Item> & { warnings?: string[] };

async function withWarnings<Item>(store: Store, tenant: string, page: Page<Item>, warnings: string[] = []) {
  if (await hasUnindexedRuns(store, tenant))
    warnings.push("some runs that an older release stored are not indexed yet, so this may be incomplete");
  return warnings.length > 0 ? { ...page, warnings } : page;
}

export async function getUsage(
  { store }: Runtime,
  caller: Caller,
  query: Period & { group_by: UsageGroup },
  page: PageRequest,
): Promise<Report<Usage>> {
  requireRole(caller, "auditor");
  const groups = await sumUsage(store, caller.tenant, query);
  return withWarnings(
    store,
    caller.tenant,
    slicePage(groups, (group) => group[query.group_by] ?? "", page),
  );
}

/** Newest first. The index finds the page, and each run's journal gives the content. */
export async function listActions(
  runtime: Runtime,
  caller: Caller,
  filter: ActionFilter,
  page: PageRequest,
): Promise<Report<Action>> {
  requireRole(caller, "auditor");
  const { store, redactor } = runtime;
  const { items: rows, next_cursor } = await listActionRows(store, caller.tenant, filter, page);
  const runs = (await readRuns(store, [...new Set(rows.map(({ run_id }) => run_id))])).filter((run) => !run.erased_at);
  const listed = await readListed(runtime, runs);
  const opened = new Map(runs.map((run) => [run.id, { run, ledger: listed.get(run.id)?.ledger }]));
  const items = rows.flatMap(({ run_id, call_id, agent_id, subject_id, tool, status, created_at }): Action[] => {
    const { run, ledger } = opened.get(run_id) ?? {};
    if (!run) return [];
    const call = ledger?.toolCalls.get(call_id);
    const args = call ? argumentsOf(call) : null;
    const names = { invocation_id: run.invocation_id, call_id, agent_id, subject_id, tool };
    return [
      {
        ...names,
        arguments: redactor.with(ledger?.plan.redact ?? []).json(args) as Action["arguments"],
        status,
        approved_by: call ? approversOf(call) : [],
        requested_at: created_at.toISOString(),
        ...(!ledger && { unreadable: true as const }),
      },
    ];
  });
  const warnings = [...opened.values()]
    .filter(({ ledger }) => !ledger)
    .map(
      ({ run }) => `invocation ${quote(run.invocation_id)} cannot be read, so its arguments and approvers are missing`,
    );
  return withWarnings(store, caller.tenant, { items, next_cursor }, warnings);
}

/** The registry's budgets, by name, with what the caller's tenant has spent of each. */
export async function listBudgets(
  { store, catalog }: Runtime,
  caller: Caller,
  page: PageRequest,
): Promise<Report<BudgetStatus>> {
  requireRole(caller, "auditor", "admin");
  const budgets = [...catalog.registry.budgets].sort(([a], [b]) => (a < b ? -1 : 1));
  const { items: chosen, next_cursor } = slicePage(budgets, ([name]) => name, page);
  const items: BudgetStatus[] = [];
  for (const [name, { agents, window_ms, max_tokens = null, max_cost_usd = null }] of chosen) {
    const { tokens, costUsd } = await spentInWindow(store, {
      tenant: caller.tenant,
      agentIds: agents,
      windowMs: window_ms,
    });
    items.push({
      name,
      agents: agents ?? null,
      window_ms,
      max_tokens,
      max_cost_usd,
      spent: { tokens, cost_usd: costUsd },
    });
  }
  return withWarnings(store, caller.tenant, { items, next_cursor });
}
