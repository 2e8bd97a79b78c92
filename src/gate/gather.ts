import type { EarlierCall } from "../contract/envelope.ts";
import { messageOf } from "../contract/errors.ts";
import { digestOf, type Json, type JsonObject, parseJson, stringifyJson } from "../contract/json.ts";
import { merge } from "../contract/merge.ts";
import type { Rule } from "../definitions/rules.ts";
import { checkArguments } from "../policy/arguments.ts";
import { MASK } from "../policy/redaction-spans.ts";
import { fixedArgumentsOf } from "../policy/rules.ts";
import { whyWithheld } from "../policy/scope.ts";
import { type ToolPolicy, toolPolicyOf } from "../policy/tool-gate.ts";
import type { Ledger } from "../run-log/ledger.ts";
import { actionStatusOf, argumentsOf, resultOf, type ToolCallRecord } from "../run-log/records.ts";
import type { StateLog } from "../store/state/state-log.ts";
import { cautionsFor } from "./cautions.ts";
import type { CallFacts, FetchedFacts, SchemaFacts } from "./facts.ts";
import { type FoundCall, unclaimedFor, withoutFixed } from "./find-call.ts";
import type { AgentScope } from "./governed-run.ts";
import { possibleRepeats } from "./identify.ts";
import { toolContext, toolOf, whyRefused, whyUnavailable } from "./offer.ts";
import { provenanceOf } from "./provenance-facts.ts";
import { loopBefore } from "./repeats.ts";
import type { Task } from "./tasks.ts";

export function previewIn(preview: ToolCallRecord, state: StateLog): NonNullable<FetchedFacts["preview"]> {
  const text = resultOf(preview, state) ?? "";
  return preview.ending?.status === "succeeded" ? { value: parseJson(text) ?? text } : { error: text };
}

/**
 * The calls that were recorded before this one count, so parallel calls cannot slip under a total. Previews come back
 * in any order, so a later call counts too once its preview is in. An edit is a new call, which comes after all.
 */
export function countedWith(
  ledger: Ledger,
  state: StateLog,
  record: ToolCallRecord,
  { rules }: ToolPolicy,
  isEdited = argumentsOf(record) !== record.requested,
): CallFacts["counted"] {
  if (!rules.some((rule) => rule.count !== undefined && rule.window_ms === undefined)) return [];
  const calls = ledger.toolCallsByTool.get(record.tool) ?? [];
  const ownIndex = calls.indexOf(record);
  return calls.flatMap((call, index) => {
    const args = argumentsOf(call);
    const counts = index < ownIndex || (index > ownIndex && (isEdited || call.preview?.ending));
    if (!counts || !args || call.refusal || call.sameAs) return [];
    const preview = call.preview?.ending && previewIn(call.preview, state);
    return [{ args, preview: preview && "value" in preview ? preview.value : undefined }];
  });
}

export function earlierCallsFor(scope: AgentScope, task: Task, call: FoundCall): EarlierCall[] {
  if (call.key !== undefined || call.previewOf !== undefined) return [];
  return possibleRepeats(unclaimedFor(scope, task, call), (id) => scope.run.isInGate(id)).map((other) => ({
    call_id: other.id,
    tool: other.tool,
    arguments: other.requested,
    status: actionStatusOf(other, false),
  }));
}

function unfixedArguments(scope: AgentScope, call: FoundCall): JsonObject | null {
  const record = scope.run.ledger.toolCalls.get(call.id);
  return withoutFixed(scope, call.tool, record ? argumentsOf(record) : call.args);
}

export function callbackTimeoutText(tool: string): string {
  return `The tool "${tool}" accepted the call, but did not call back in time. If it is slow, raise its callback.timeout_ms.`;
}

/**
 * Each wait for a callback ends a stretch of the run, so the sends of a call that is safe to repeat are counted over the
 * whole run. An unsafe call is sent again only by a person's word, which needs no bound.
 */
function callbackFacts(record: ToolCallRecord, tool: ToolPolicy): Pick<CallFacts, "mayCallBack" | "cutOff"> {
  const expiresAt = record.callback?.expiresAt;
  if (expiresAt === undefined) return {};
  if (Date.now() < expiresAt) return { mayCallBack: true };
  const isUnsafe = record.effect === "unsafe" || tool.effect === "unsafe";
  return { cutOff: { text: callbackTimeoutText(record.tool), sends: isUnsafe ? 1 : record.attempts } };
}

/** The facts that take no I/O, as they are at this moment. */
export function gatherFacts(scope: AgentScope, task: Task, call: FoundCall, fetched: FetchedFacts): CallFacts {
  const { run } = scope;
  const record = run.ledger.toolCalls.get(call.id);
  const args = unfixedArguments(scope, call);
  const tool = toolPolicyOf(run.authority, call.tool);
  const isAction = tool.effect !== "read";
  const isPreview = call.previewOf !== undefined;
  const isNew = !record && !isPreview && fetched.schema !== undefined;
  return merge(fetched, {
    ...(record?.callback && callbackFacts(record, tool)),
    args,
    record,
    earlier: record?.mayRepeat ? earlierCallsFor(scope, task, call) : [],
    tool: { ...tool, asksPolicyServer: tool.asksPolicyServer && run.services.policyServer !== undefined },
    outOfScope: isPreview ? whyNoPreview(scope, call.tool, isAction) : whyRefused(scope, call.tool),
    breach: isNew
      ? (run.breachOf(scope, "max_tool_calls") ?? (isAction ? loopBefore(scope, call.tool, args) : undefined))
      : undefined,
    invocation: run.variables,
    counted: record ? countedWith(run.ledger, run.state, record, tool) : [],
    cautions: record && args ? cautionsFor(scope, task, record, args, tool) : [],
    provenance: tool.authority && provenanceOf(run),
    lostWork: isAction ? run.lostWork : undefined,
    isStopped: run.stopFor(scope, call.tool) !== undefined,
  });
}

function whyNoPreview(scope: AgentScope, tool: string, isAction: boolean): string | undefined {
  return isAction ? "it is not a read" : (whyWithheld(scope.run.authority, tool) ?? whyUnavailable(scope, tool));
}

export function describeArgumentErrors(
  parameters: JsonObject,
  args: JsonObject,
  fixed: string[] = [],
  rules: readonly Rule[] = [],
): string | undefined {
  const errors = checkArguments(parameters, args, fixed, rules).map(({ path, message }) => `${path} ${message}`.trim());
  return errors.length === 0 ? undefined : `its arguments do not fit the tool's schema: ${errors.join("; ")}`;
}

/** A mask stands for text that was hidden from the model, so a tool that got one would act on the wrong value. */
function whyMasked({ run }: AgentScope, tool: string, args: Json): string | undefined {
  // A fork's state may hold a mask that its original read.
  const hasSeenMask = [run.ledger, ...run.earlierTurns].some(
    ({ hasMaskedResult, plan }) => hasMaskedResult || plan.from !== undefined,
  );
  if (!hasSeenMask || !stringifyJson(args).includes(MASK)) return undefined;
  const hint = "If the hidden text is no secret, change the secret or the `redact` pattern that matches it.";
  run.warn("mask_in_arguments", `A call of ${tool} was refused, because its arguments hold ${MASK}. ${hint}`);
  return `its arguments hold ${MASK}, which stands for hidden text and cannot be sent as data`;
}

export async function fetchSchema(scope: AgentScope, task: Task, call: FoundCall): Promise<SchemaFacts> {
  const { run } = scope;
  const record = run.ledger.toolCalls.get(call.id);
  const args = unfixedArguments(scope, call);
  const invalid = args ? undefined : call.argumentsError;
  try {
    const shape = await toolOf(scope, call.tool)?.shape(toolContext(scope, task, call.tool), {
      fresh: Boolean(record?.approvals.length),
    });
    if (!shape) throw new Error("there is no such tool");
    const { parameters } = shape;
    const fixed = fixedArgumentsOf(run.services.registry.tools.get(call.tool)?.fixed_args ?? {}, run.variables);
    return {
      description: shape.description,
      parameters,
      fixed,
      fingerprint: () => digestOf([parameters, shape.fingerprint ?? null, fixed]),
      invalid: args
        ? (describeArgumentErrors(parameters, args, Object.keys(fixed), toolPolicyOf(run.authority, call.tool).rules) ??
          (record ? undefined : whyMasked(scope, call.tool, args)))
        : invalid,
    };
  } catch (error) {
    return { parameters: {}, fixed: {}, fingerprint: () => "", invalid, unusable: messageOf(error) };
  }
}
