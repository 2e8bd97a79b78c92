import { randomUUID } from "node:crypto";
import { Send } from "@langchain/langgraph";
import { messageOf } from "../contract/errors.ts";
import { canonicalJson, digestOf, type Json, type JsonObject } from "../contract/json.ts";
import { compileCel } from "../policy/cel.ts";
import { argumentsOf, replyOf, resultOf, type ToolCallRecord } from "../run-log/records.ts";
import { describeErrors } from "./answers.ts";
import { clear, endAsDecided } from "./clearance.ts";
import { dispatch } from "./dispatch.ts";
import { finishCall, withSafeCuts } from "./endings.ts";
import { Halted } from "./flow.ts";
import { type AgentScope, type GovernedRun, placeIn } from "./governed-run.ts";
import { DELEGATION_SCHEMA, toolContext, toolOf, whyRefused } from "./offer.ts";
import { enforceRepeats } from "./repeats.ts";
import type { Task } from "./tasks.ts";
import { effectOf } from "./tool-policy.ts";

/** A call as the graph hands it over. */
export interface GraphCall {
  id: string | undefined;
  name: string;
  /** Null if it is not a JSON object. */
  args: JsonObject | null;
}

export interface CallResult {
  text: string;
  isError: boolean;
  /** There if a reviewer changed the arguments. */
  edited?: JsonObject;
}

interface Attempted {
  id: string;
  tool: string;
  args: JsonObject | null;
  /** Why `args` is null. */
  error?: string;
  alias?: string;
}

const underway = new WeakMap<GovernedRun, Map<string, Promise<void>>>();

/** Whether the graph passed on what the model asked for, perhaps as LangGraph's `Send` reshapes it. */
function isPassedOn(recorded: JsonObject | null, passed: unknown): boolean {
  const text = canonicalJson(passed);
  if (text === canonicalJson(recorded ?? {})) return true;
  try {
    return text === canonicalJson(JSON.parse(JSON.stringify(new Send("", [recorded]).args[0])));
  } catch {
    return false;
  }
}

/** Finds what the call is: one that a model asked for, one that the graph has made before, or a new one. */
function identify({ run, id: agentId }: AgentScope, task: Task, call: GraphCall): Attempted {
  const modelCall = call.id === undefined ? undefined : run.ledger.askedBy.get(call.id);
  const asked = modelCall && replyOf(modelCall, run.state)?.calls.find(({ id }) => id === call.id);
  if (asked?.name === call.name && modelCall?.chain.at(-1) === agentId) {
    const known = run.ledger.toolCalls.get(asked.id);
    if (isPassedOn(asked.arguments, call.args) || (known && isPassedOn(argumentsOf(known), call.args))) {
      return { id: asked.id, tool: asked.name, args: asked.arguments, error: asked.fault };
    }
  }
  const earlier = run.replay.takeToolCall(task.key, call.name, call.args);
  return {
    id: earlier?.id ?? randomUUID(),
    tool: call.name,
    args: earlier ? earlier.requested : call.args,
    alias: call.id ?? "",
  };
}

function recordOf({ run }: AgentScope, task: Task, id: string): ToolCallRecord {
  const record = run.ledger.toolCalls.get(id);
  if (!record) throw new Error(`tool call ${id} was not recorded`);
  // A call that outlives its try is left for the retry to find.
  if (!task.isSuperseded) run.replay.markUsed(record);
  return record;
}

function refuse(
  scope: AgentScope,
  task: Task,
  call: Attempted,
  type: "agent.tool.unauthorized" | "tool.invalid",
  reason: string,
) {
  const known = scope.run.ledger.toolCalls.get(call.id);
  const data = {
    call_id: call.id,
    agent_id: scope.id,
    tool: call.tool,
    arguments: known ? argumentsOf(known) : call.args,
    reason,
  };
  scope.run.record(type, data, { ...placeIn(scope, task), alias: call.alias }, task);
  if (known?.attempts) leaveInDoubt(scope, known, reason);
}

function leaveInDoubt(scope: AgentScope, record: ToolCallRecord, reason: string): void {
  const text = `Error: the call was cut off and cannot be sent again (${reason}). Whether it took effect is unknown.`;
  finishCall(scope, record, "unknown", text);
}

function schemaError(call: Attempted, parameters: JsonObject, args: JsonObject | null): string | undefined {
  if (args === null) return call.error ?? "its arguments are not a JSON object";
  try {
    const errors = describeErrors(parameters, args);
    return errors === "" ? undefined : `its arguments do not fit the tool's schema: ${errors}`;
  } catch (error) {
    return `the tool's schema cannot be checked: ${messageOf(error)}`;
  }
}

function fixedArgumentsOf({ run }: AgentScope, sources: Record<string, string>): JsonObject {
  if (Object.keys(sources).length === 0) return {};
  const invocation = { thread_id: null, subject_id: null, metadata: {}, ...run.plan, tenant: run.recorder.run.tenant };
  const entries = Object.entries(sources).map(([name, source]): [string, Json] => {
    try {
      return [name, compileCel(source)(invocation)];
    } catch (error) {
      throw new Error(`the invocation does not give the fixed argument ${name} (${source})`, { cause: error });
    }
  });
  return Object.fromEntries(entries);
}

/** Scope, then schema, then limits, then approval, and only then the tool. */
async function govern(scope: AgentScope, task: Task, call: Attempted): Promise<void> {
  const { run } = scope;
  const known = run.ledger.toolCalls.get(call.id);
  if (known && (known.ending || known.refusal || endAsDecided(scope, known))) return;
  const unauthorized = whyRefused(scope, call.tool);
  const tool = toolOf(scope, call.tool);
  if (unauthorized !== undefined || !tool)
    return refuse(scope, task, call, "agent.tool.unauthorized", unauthorized ?? "");

  const sources = run.services.registry.tools.get(call.tool)?.fixed_args ?? {};
  const unfixed = (args: JsonObject) =>
    Object.fromEntries(Object.entries(args).filter(([name]) => !Object.hasOwn(sources, name)));
  const given = known ? argumentsOf(known) : call.args;
  const args = given && unfixed(given);
  const prepared = await (async () => ({
    shape: await tool.shape(toolContext(scope, task, call.tool), { fresh: Boolean(known?.approvals.length) }),
    fixed: fixedArgumentsOf(scope, sources),
  }))().catch(messageOf);
  run.flow.throwIfHalted();
  // The retry could not find this call on record, so it makes its own.
  if (task.isSuperseded && !known && call.alias !== undefined) throw new Halted();
  const error = schemaError(call, typeof prepared === "string" ? {} : prepared.shape.parameters, args);
  if (error !== undefined || args === null) return refuse(scope, task, call, "tool.invalid", error ?? "");

  if (!known) {
    const effect = effectOf(run, call.tool);
    run.enforceLimits(scope, "max_tool_calls");
    if (effect !== "read") enforceRepeats(scope, call.tool, args);
    const data = { call_id: call.id, agent_id: scope.id, tool: call.tool, effect, arguments: args };
    run.record("tool.requested", data, { ...placeIn(scope, task), alias: call.alias });
  }
  const record = recordOf(scope, task, call.id);
  if (typeof prepared === "string") {
    if (record.attempts > 0) return leaveInDoubt(scope, record, prepared);
    return finishCall(scope, record, "failed", `Error: the call was not sent: ${prepared}`);
  }
  const { shape, fixed } = prepared;
  const fingerprint = () => digestOf([shape.parameters, shape.fingerprint ?? null, fixed]);
  const cleared = await clear(scope, task, { record, args, fixed, parameters: shape.parameters, fingerprint });
  if (cleared) await dispatch(scope, task, withSafeCuts(scope, tool), cleared);
}

// A node's retry may ask for a call while its first try still has it in flight.
function governOnce(scope: AgentScope, task: Task, call: Attempted): Promise<void> {
  const calls = underway.get(scope.run) ?? new Map<string, Promise<void>>();
  underway.set(scope.run, calls);
  const governed = calls.get(call.id) ?? govern(scope, task, call).finally(() => calls.delete(call.id));
  calls.set(call.id, governed);
  return governed;
}

/** The only way from a graph to a tool. A refusal or failure is a result, for the model to read. */
export function callTool(scope: AgentScope, task: Task, graphCall: GraphCall): Promise<CallResult> {
  const { run } = scope;
  return run.flow.call(task, async () => {
    const call = identify(scope, task, graphCall);
    await governOnce(scope, task, call);
    const record = recordOf(scope, task, call.id);
    run.enforceLimits(scope);
    if (record.effect === "read" && record.ending) enforceRepeats(scope, record.tool, argumentsOf(record), record);
    const args = argumentsOf(record);
    return {
      text: resultOf(record, run.state) ?? "",
      isError: record.ending?.status !== "succeeded",
      edited: args !== record.requested && args !== null ? args : undefined,
    };
  });
}

/** Why a supervisor's call of a worker cannot go ahead, in words for its model. */
export function delegationError(scope: AgentScope, task: Task, graphCall: GraphCall): string | undefined {
  const call = identify(scope, task, graphCall);
  const error = schemaError(call, DELEGATION_SCHEMA, call.args);
  if (error === undefined) return undefined;
  if (!scope.run.ledger.toolCalls.has(call.id)) refuse(scope, task, call, "tool.invalid", error);
  return resultOf(recordOf(scope, task, call.id), scope.run.state);
}
