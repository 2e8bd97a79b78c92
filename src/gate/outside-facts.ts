import { digestOf } from "../contract/json.ts";
import { quote } from "../contract/wording.ts";
import { ANYONE } from "../definitions/rules.ts";
import type { PolicyVerdict } from "../outbound/policy-server.ts";
import { approversOf, type ToolCallRecord } from "../run-log/records.ts";
import { addToWindows, removeFromWindows } from "../store/tallies.ts";

import type { CallFacts, WindowCounter } from "./facts.ts";
import { type Outcome, WAITING } from "./flow.ts";
import type { AgentScope, GovernedRun } from "./governed-run.ts";
import { toolContext } from "./offer.ts";
import type { Task } from "./tasks.ts";

const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 60_000;

/**
 * A call is judged by the totals that it met when it was counted, however many calls have come since. If it has waited
 * unsent until it dropped out of a window, it is counted again, since others may have taken its room.
 */
export async function countInWindows(
  run: GovernedRun,
  record: ToolCallRecord,
  counters: WindowCounter[],
): Promise<number[]> {
  const of = digestOf(counters);
  const { counted, attempts } = record;
  const windowMs = Math.min(...counters.map((counter) => counter.windowMs));
  if (counted?.of === of && (attempts > 0 || Date.now() - counted.at < windowMs)) return counted.totals;
  // With the call on record first, a run that recovers counts it under the same id.
  await run.recorder.commit();
  const totals = await addToWindows(run.services.store, {
    tenant: run.recorder.run.tenant,
    tool: record.tool,
    callId: record.id,
    counters,
  });
  run.record("tool.counted", { call_id: record.id, totals }, { of });
  return totals;
}

/** A denied call adds to no count, unless it had been sent before. */
export async function uncount(run: GovernedRun, { id, tool, counted, attempts }: ToolCallRecord): Promise<void> {
  if (!counted || attempts > 0) return;
  // Were the denial lost in a crash, the call would go on with totals that no longer hold it.
  await run.recorder.commit();
  await removeFromWindows(run.services.store, { tenant: run.recorder.run.tenant, tool, callId: id });
}

function withKnownApprovers(verdict: PolicyVerdict, known: ReadonlyMap<string, unknown>): PolicyVerdict {
  const unknown =
    verdict.verdict === "allow" ? verdict.ask?.find((name) => name !== ANYONE && !known.has(name)) : undefined;
  if (unknown === undefined) return verdict;
  return {
    verdict: "deny",
    reason: `The policy server asks for the approvers ${quote(unknown)}, who are not in the registry.`,
  };
}

export async function askPolicyServer(
  scope: AgentScope,
  task: Task,
  record: ToolCallRecord,
  facts: CallFacts,
): Promise<PolicyVerdict> {
  const { run } = scope;
  const { invocation_id, correlation_id, metadata = {} } = run.plan;
  const { preview } = facts;
  const answer = await run.services.policyServer?.evaluate(
    {
      subject: {
        type: "agent",
        id: scope.id,
        properties: { tenant: run.recorder.run.tenant, requested_by: run.plan.requested_by ?? null },
      },
      action: { name: record.tool },
      resource: {
        type: "tool_call",
        id: record.id,
        properties: {
          arguments: { ...facts.args, ...facts.schema?.fixed },
          effect: facts.tool.effect,
          preview: preview && "value" in preview ? preview.value : null,
          approved_by: approversOf(record),
          invocation_id,
          correlation_id,
          metadata,
        },
      },
    },
    toolContext(scope, task, record.tool),
  );
  run.flow.throwIfHalted();
  const verdict = withKnownApprovers(answer ?? { verdict: "allow" }, run.services.registry.approvers);
  run.record("policy.evaluated", { call_id: record.id, tool: record.tool, ...verdict });
  return verdict;
}

export function waitForPolicyServer(run: GovernedRun, record: ToolCallRecord, { policy }: CallFacts): Outcome<never> {
  const waits = run.ledger.policyWaits.get(record.tool) ?? 0;
  // The jitter keeps the runs that an outage has gathered from all coming back at once.
  const delayMs = Math.min(FIRST_RETRY_MS * 2 ** waits, LONGEST_RETRY_MS) * (0.5 + Math.random() / 2);
  const error = policy && "reason" in policy ? run.recorder.redactor.text(policy.reason) : "";
  const retry_at = new Date(Date.now() + delayMs).toISOString();
  run.waits.set(record.id, { kind: "policy", call_id: record.id, tool: record.tool, error, retry_at });
  return WAITING;
}
