import { randomUUID } from "node:crypto";
import type { JsonObject } from "../contract/json.ts";
import { answered } from "./flow.ts";
import { type AgentScope, placeIn } from "./governed-run.ts";
import type { Task } from "./tasks.ts";

export interface GraphToolCall {
  id: string | undefined;
  name: string;
  arguments: JsonObject | null;
}

/** Logs and counts a call of one of the graph's own tools, once. */
export function countGraphToolCall(
  scope: AgentScope,
  task: Task,
  { id = randomUUID(), name, arguments: args }: GraphToolCall,
): void {
  const { run } = scope;
  if (run.ledger.graphToolCalls.has(id)) return;
  run.enforceLimits(scope, "max_tool_calls");
  run.record(
    "graph_tool.called",
    { call_id: id, agent_id: scope.id, tool: name, arguments: args },
    placeIn(scope, task),
  );
}

/** Resolves once the tool may run. */
export function admitGraphToolCall(scope: AgentScope, task: Task, call: GraphToolCall): Promise<void> {
  const { run } = scope;
  return run.flow.call(task, async () => {
    if (run.stopFor(scope)) return run.waitForStop(scope);
    // Only a model's call has an id that is sure to be no other call's.
    countGraphToolCall(scope, task, { ...call, id: run.ledger.askedBy.has(call.id ?? "") ? call.id : undefined });
    return answered(undefined);
  });
}
