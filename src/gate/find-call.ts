import { randomUUID } from "node:crypto";
import { RunFailure } from "../contract/errors.ts";
import { canonicalJson, type JsonObject } from "../contract/json.ts";
import { merge } from "../contract/merge.ts";
import { quote } from "../contract/wording.ts";
import { argumentsOf, replyOf, type ToolCallRecord } from "../run-log/records.ts";
import { subtreeOf } from "../run-log/task-tree.ts";
import type { AgentScope } from "./governed-run.ts";
import { matchToolCall } from "./identify.ts";
import { ancestryOf, type Task } from "./tasks.ts";

/** A call as the graph hands it over. */
export interface GraphCall {
  id: string | undefined;
  name: string;
  /** These are null if they are not a JSON object. */
  args: JsonObject | null;
  key?: string;
  /** Whether `args` is what a model asked for, as far as the graph's engine could have reshaped it on the way. */
  isPassedOn?(recorded: JsonObject | null): boolean;
}

/** A call under the id that its record has, or will have. */
export interface FoundCall {
  id: string;
  tool: string;
  args: JsonObject | null;
  /** Why `args` is null. */
  argumentsError?: string;
  alias?: string;
  key?: string;
  previewOf?: string;
}

function asFound({ id, tool, requested, alias, key }: ToolCallRecord): FoundCall {
  return { id, tool, args: requested, alias, key };
}

/** Nobody but the registry can set a fixed argument, so whatever the caller wrote there is dropped. */
export function withoutFixed({ run }: AgentScope, tool: string, args: JsonObject | null): JsonObject | null {
  const fixed = run.services.registry.tools.get(tool)?.fixed_args ?? {};
  if (!args || !Object.keys(fixed).some((name) => Object.hasOwn(args, name))) return args;
  return Object.fromEntries(Object.entries(args).filter(([name]) => !Object.hasOwn(fixed, name)));
}

/** The call as this agent's model asked for it, if that is what the graph has handed over. */
function askedByModel({ run, id: agentId }: AgentScope, call: GraphCall): FoundCall | undefined {
  const modelCall = run.ledger.askedBy.get(call.id ?? "");
  const asked = modelCall && replyOf(modelCall, run.state)?.calls.find(({ id }) => id === call.id);
  if (asked?.name !== call.name || modelCall?.chain.at(-1) !== agentId) return undefined;
  const known = run.ledger.toolCalls.get(asked.id);
  const isPassedOn = (recorded: JsonObject | null) =>
    canonicalJson(recorded ?? {}) === canonicalJson(call.args) || call.isPassedOn?.(recorded);
  if (!isPassedOn(asked.arguments) && !(known && isPassedOn(argumentsOf(known)))) return undefined;
  return { id: asked.id, tool: asked.name, args: asked.arguments, argumentsError: asked.fault };
}

/** The calls of the node's earlier tries that this one could be. Two calls of one model reply are never the same call. */
export function unclaimedFor({ run }: AgentScope, task: Task, { id, tool }: FoundCall): ToolCallRecord[] {
  const { toolCallsByTask, askedBy } = run.ledger;
  const isSibling = (other: ToolCallRecord) => askedBy.has(id) && askedBy.get(other.id) === askedBy.get(id);
  return run.claims
    .unclaimed(task, toolCallsByTask)
    .filter((other) => other.tool === tool && other.id !== id && !other.sameAs && !isSibling(other));
}

/** A key names one call in the whole try of the outermost node, its subgraphs and tasks included. */
function findByKey(scope: AgentScope, task: Task, call: FoundCall, key: string): ToolCallRecord | undefined {
  const { ledger, claims } = scope.run;
  const outermost = ancestryOf(task).at(-1) ?? task;
  const found = unclaimedFor(scope, task, call).find((other) => other.key === key);
  const node = ledger.tasks.get(outermost.key);
  const isInUse = (other: ToolCallRecord) => other.key === key && other.tool === call.tool && !other.isStale;
  const isOnRecord =
    !found && node && subtreeOf(node).some((inner) => ledger.toolCallsByTask.get(inner.key)?.some(isInUse));
  if (claims.takeKey(task, outermost, `${call.tool} ${key}`) && !isOnRecord) return found;
  const message = `The node ${outermost.node} used the call_key ${quote(key)} twice for ${call.tool}. Give each call a key of its own.`;
  return scope.run.fail(new RunFailure("graph_error", message));
}

/** Finds which call this is, and claims its record if it has one. */
export function findCall(scope: AgentScope, task: Task, graphCall: GraphCall): FoundCall {
  const { run } = scope;
  const { name: tool, args, key, id: alias = "" } = graphCall;
  const call = merge(askedByModel(scope, graphCall) ?? { id: randomUUID(), tool, args, alias }, { key });
  const own = run.ledger.toolCalls.get(call.id);
  const byContent = () =>
    matchToolCall(unclaimedFor(scope, task, call), withoutFixed(scope, tool, call.args), run.clocksOf(task));
  const record = own?.sameAs ?? own ?? (key === undefined ? byContent() : findByKey(scope, task, call, key));
  if (!record) return call;
  run.claim(record, task, run.ledger.toolCallsByTask);
  return record === own ? call : asFound(record);
}
