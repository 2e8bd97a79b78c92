import type { OfferedTool } from "../contract/chat.ts";
import { messageOf } from "../contract/errors.ts";
import type { JsonObject } from "../contract/json.ts";
import { DELEGATE_PREFIX } from "../definitions/agent.ts";
import { agentOf } from "../definitions/pinned.ts";
import type { Registry } from "../definitions/registry.ts";
import { whyUnauthorized } from "../policy/scope.ts";
import type { Tool, ToolContext, ToolShape } from "../tools/tool.ts";
import { type AgentScope, outboundHeaders } from "./governed-run.ts";
import { memoryTool } from "./memory.ts";
import type { Task } from "./tasks.ts";

export const DELEGATION_SCHEMA: JsonObject = {
  type: "object",
  properties: {
    task: { type: "string", minLength: 1, description: "All that the worker needs to know: it sees nothing else." },
  },
  required: ["task"],
};

/** The worker that a supervisor's function stands for. */
export function delegateOf({ definition }: AgentScope, functionName: string): string | undefined {
  return definition.workers?.find((worker) => DELEGATE_PREFIX + worker === functionName);
}

export function toolOf(scope: AgentScope, name: string): Tool | undefined {
  return scope.run.services.toolbox.get(name) ?? memoryTool(scope, name);
}

export function whyRefused(scope: AgentScope, name: string): string | undefined {
  return whyUnauthorized(scope.run.authority, scope.chain, name) ?? whyUnavailable(scope, name);
}

export function whyUnavailable(scope: AgentScope, name: string): string | undefined {
  return toolOf(scope, name)?.available ? undefined : "it is not configured in this deployment";
}

export function toolContext(scope: AgentScope, task: Task | undefined, tool: string): ToolContext {
  const { run } = scope;
  const { mode } = run.recorder;
  return {
    asker: { invocationId: run.plan.invocation_id, agentId: scope.id },
    mode,
    signal: run.flow.harmlessSignal,
    headers: outboundHeaders(run, run.spanOf(task)),
    onBlocked: (host) => run.record("agent.egress.blocked", { agent_id: scope.id, host, mode, tool }, undefined, task),
  };
}

/** What the registry alone says of a tool. */
export function declaredShape(registry: Registry, name: string): ToolShape {
  const definition = registry.tools.get(name);
  return { description: definition?.description ?? name, parameters: definition?.parameters ?? { type: "object" } };
}

/** A tool whose server cannot describe it is offered all the same: calling it then tells the model what is wrong. */
export async function shapeToOffer(scope: AgentScope, task: Task | undefined, name: string): Promise<ToolShape> {
  const { run } = scope;
  try {
    const tool = whyRefused(scope, name) === undefined ? toolOf(scope, name) : undefined;
    return (await tool?.shape(toolContext(scope, task, name))) ?? declaredShape(run.services.registry, name);
  } catch (error) {
    if (!run.flow.isHalted) run.warn("tool_not_described", `tool ${name}: ${messageOf(error)}`);
    return declaredShape(run.services.registry, name);
  }
}

const offers = new WeakMap<ToolShape, OfferedTool>();

async function offerOf(scope: AgentScope, task: Task, name: string): Promise<OfferedTool> {
  const worker = delegateOf(scope, name);
  if (worker !== undefined) {
    const description = `Hand a task to ${worker}. ${agentOf(scope.run.pinned, worker).description}`.trim();
    return { name, description, parameters: DELEGATION_SCHEMA };
  }
  const shape = await shapeToOffer(scope, task, name);
  const known = offers.get(shape);
  const offer = known?.name === name ? known : { name, description: shape.description, parameters: shape.parameters };
  offers.set(shape, offer);
  return offer;
}

export function offerTools(scope: AgentScope, task: Task, names: readonly string[]): Promise<OfferedTool[]> {
  const permitted = names.filter(
    (name) => delegateOf(scope, name) !== undefined || whyRefused(scope, name) === undefined,
  );
  return Promise.all(permitted.map((name) => offerOf(scope, task, name)));
}
