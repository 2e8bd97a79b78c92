import type { Client } from "../../client/client.ts";
import { canonicalJson, type Json, type JsonObject, parseJson, stringifyJson } from "../../contract/json.ts";
import { MASK } from "../../policy/redaction-spans.ts";
import {
  fixedArgumentsOf,
  invocationVariables,
  type Reading,
  type RuleVariables,
  readRule,
  readsPreview,
  type ToolRule,
} from "../../policy/rules.ts";
import type { ToolCallRecord } from "../../run-log/records.ts";
import type { RunActivity } from "../activity.ts";
import { NotReplayable } from "./record.ts";

/** A tool with those of today's rules that bear on its windows: the ones that have one, and the ones that deny. */
export interface CountedTool {
  name: string;
  rules: ToolRule[];
  fixedArgs: Record<string, string>;
}

/** A recorded call as today's rules read it. An edit or a new preview that changes the readings makes another. */
export interface CountedCall {
  runId: string;
  callId: string;
  time: number;
  variables: RuleVariables;
  readings: Reading[];
  /** What denied it, in the record. */
  deniedBy: "rule" | "policy" | undefined;
}

function fixedArgumentsIfAny({ fixedArgs }: CountedTool, invocation: RuleVariables): JsonObject | undefined {
  try {
    return fixedArgumentsOf(fixedArgs, invocation);
  } catch {
    // The gate fails such a call before any rule reads it.
    return undefined;
  }
}

function checkUnmasked({ name, rules, fixedArgs }: CountedTool, variables: RuleVariables): void {
  const sources = [...rules.flatMap(({ when, count, per }) => [when, count, per]), ...Object.values(fixedArgs)].join();
  const used = Object.entries(variables).filter(([variable]) => sources.includes(variable));
  if (stringifyJson(used).includes(MASK))
    throw new NotReplayable(`the window of ${name} counts values that are masked in the record`);
}

async function previewValue(client: Client, runId: string, preview: ToolCallRecord): Promise<Json | undefined> {
  if (preview.ending?.status !== "succeeded") return undefined;
  const text = (await client.getToolCall(runId, preview.id)).result ?? "";
  return parseJson(text) ?? text;
}

/** Reads one run's calls of the tool. */
export async function countedCallsOf(
  { client, tenant }: { client: Client; tenant: string },
  activity: RunActivity,
  tool: CountedTool,
): Promise<CountedCall[]> {
  const runId = activity.ledger.plan.invocation_id;
  const invocation = invocationVariables(activity.ledger.plan, tenant);
  const fixed = fixedArgumentsIfAny(tool, invocation);
  const needsPreview = tool.rules.some(readsPreview);
  const counted: CountedCall[] = [];
  for (const call of activity.ledger.toolCallsByTool.get(tool.name) ?? []) {
    if (!fixed || call.effect === null || call.sameAs) continue;
    if (needsPreview && !call.preview)
      throw new NotReplayable(`the window of ${tool.name} depends on previews that were not read then`);
    let [args, lastSeen] = [call.requested, ""];
    const rounds = activity.roundsOf(call);
    for (const [index, { preview, verdict, countedAt }] of rounds.entries()) {
      const approval = call.approvals[index - 1]?.approval;
      args = approval?.decided_arguments ?? args;
      if (needsPreview && !preview) continue;
      const value = needsPreview && preview ? await previewValue(client, runId, preview) : undefined;
      const variables = { ...invocation, args: { ...args, ...fixed }, preview: value };
      checkUnmasked(tool, variables);
      const readings = tool.rules.map((rule) => readRule(rule, variables));
      const isDenied = call.refusal?.status === "denied" && call.attempts === 0 && index === rounds.length - 1;
      const seen = canonicalJson(readings);
      if (seen === lastSeen && !(isDenied && verdict?.verdict === "deny")) continue;
      lastSeen = seen;
      const time = countedAt ?? (approval?.closed_at ? Date.parse(approval.closed_at) : call.time);
      // A verdict is recorded only for a call that no rule has denied.
      const deniedBy = !isDenied ? undefined : verdict?.verdict === "deny" ? "policy" : "rule";
      counted.push({ runId, callId: call.id, time, variables, readings, deniedBy });
    }
  }
  return counted;
}
