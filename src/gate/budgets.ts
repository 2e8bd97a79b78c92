import { RunFailure } from "../contract/errors.ts";
import type { Budget } from "../definitions/rules.ts";
import { durationInWords } from "../policy/rule-wording.ts";
import { spentInWindow } from "../store/usage.ts";
import type { AgentScope } from "./governed-run.ts";

function budgetsOf({ run, chain }: AgentScope): [name: string, Budget][] {
  return [...run.services.registry.budgets].filter(
    ([, { agents }]) => !agents || agents.some((id) => chain.includes(id)),
  );
}

export function isUnderCostBudget(scope: AgentScope): boolean {
  return budgetsOf(scope).some(([, budget]) => budget.max_cost_usd !== undefined);
}

/** A reply whose cost is unknown fails its own run, and not the others that share the budget. */
export function unknownCost(scope: AgentScope): RunFailure | undefined {
  if (scope.run.ledger.spentBy(scope.id).max_cost_usd !== null || !isUnderCostBudget(scope)) return undefined;
  const message = "A cost budget applies, but the model's server reported no cost. Give the binding a `price`.";
  return new RunFailure("budget_exceeded", message, { limit: "max_cost_usd" });
}

/** Other runs see a reply's cost only once it is stored, which `durability: exit` would put off. */
export async function storeSpending(scope: AgentScope): Promise<void> {
  if (budgetsOf(scope).length > 0) await scope.run.recorder.commit();
}

/** The first budget of this agent that its tenant has spent. */
export async function findSpentBudget(scope: AgentScope): Promise<RunFailure | undefined> {
  const { recorder, services } = scope.run;
  for (const [name, { agents, window_ms: windowMs, max_cost_usd, max_tokens }] of budgetsOf(scope)) {
    const spent = await spentInWindow(services.store, { tenant: recorder.run.tenant, agentIds: agents, windowMs });
    const failure = (limit: "max_cost_usd" | "max_tokens", allowance: string) =>
      new RunFailure(
        "budget_exceeded",
        `The budget ${name}, of ${allowance} within ${durationInWords(windowMs)}, is spent.`,
        { limit },
      );
    if (max_tokens !== undefined && spent.tokens >= max_tokens) return failure("max_tokens", `${max_tokens} tokens`);
    if (max_cost_usd !== undefined && spent.costUsd >= max_cost_usd)
      return failure("max_cost_usd", `${max_cost_usd} USD`);
  }
  return undefined;
}
