import { ToolMessage } from "@langchain/core/messages";
import { StructuredTool, type ToolSchemaBase } from "@langchain/core/tools";
import { RunFailure } from "../contract/errors.ts";
import { isJsonObject, type JsonObject, parseJson } from "../contract/json.ts";
import type { AgentScope } from "../gate/governed-run.ts";
import { callTool } from "../gate/tool-call.ts";
import type { ToolShape } from "../tools/tool.ts";
import { currentTask } from "./current-task.ts";

export function notInRun(what: string): Error {
  return new Error(`${what} can be called only from within the graph, while it runs`);
}

export function ungovernedTool(name: string): RunFailure {
  const hint = "Declare it in the registry as a `module` tool, and take it from the `tools` that the graph is given.";
  return new RunFailure("graph_invalid", `The graph uses the tool ${name}, which is not in the registry. ${hint}`);
}

function toArguments(value: unknown): JsonObject | null {
  const parsed = parseJson(typeof value === "string" ? value || "{}" : JSON.stringify(value ?? {}));
  return isJsonObject(parsed) ? parsed : null;
}

/** A registry tool as LangChain sees it. With no scope it only stands in, for drawing the graph. */
export class GovernedTool extends StructuredTool {
  override readonly name: string;
  readonly description: string;
  readonly schema: ToolSchemaBase;
  readonly #scope: AgentScope | undefined;

  constructor(name: string, shape: ToolShape, scope: AgentScope | undefined) {
    super();
    this.name = name;
    this.description = shape.description;
    this.schema = shape.parameters;
    this.#scope = scope;
  }

  // LangChain's own `invoke` would answer arguments that do not fit by itself, and leave no record.
  override async invoke<Output>(input: unknown): Promise<Output> {
    const scope = this.#scope;
    if (!scope) throw notInRun(`The tool ${this.name}`);
    const toolCall = isJsonObject(input) && input.type === "tool_call" ? input : undefined;
    const id = typeof toolCall?.id === "string" ? toolCall.id : undefined;
    const args = toArguments(toolCall ? toolCall.args : input);
    const { text, isError } = await callTool(scope, currentTask(scope), { id, name: this.name, args });
    if (id === undefined) return text as Output;
    return new ToolMessage({
      name: this.name,
      tool_call_id: id,
      content: text,
      status: isError ? "error" : "success",
    }) as Output;
  }

  override call<Output>(input: unknown): Promise<Output> {
    return this.invoke(input);
  }

  protected _call(input: unknown): Promise<string> {
    return this.invoke(input);
  }
}
