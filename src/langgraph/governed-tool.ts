import { ToolMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import { StructuredTool, type ToolSchemaBase } from "@langchain/core/tools";
import { Send } from "@langchain/langgraph";
import { RunFailure } from "../contract/errors.ts";
import { canonicalJson, isJsonObject, type JsonObject, parseJson, stringifyJson } from "../contract/json.ts";
import type { AgentScope } from "../gate/governed-run.ts";
import { callTool } from "../gate/tool-call.ts";
import { currentUserCode, type GraphCode, outsideUserCode } from "../gate/user-code.ts";
import type { ToolShape } from "../tools/tool.ts";

const MAX_KEY_LENGTH = 1000;

/** The value is a function, so that a library which turns a config into JSON does not walk into the run. */
export const CALLER_KEY = "__synedrix_caller";

export function notInRun(what: string): Error {
  return new Error(`${what} can be called only from within the graph, while it runs`);
}

/** The node that is calling a tool. A queue that runs are sharing loses the async context, but can pass the node's config on. */
function callerOf(scope: AgentScope | undefined, tool: string, config: RunnableConfig | undefined): GraphCode {
  if (!scope) throw notInRun(`The tool ${tool}`);
  const code = [currentUserCode()?.graph, config?.configurable?.[CALLER_KEY]?.() as GraphCode | undefined].find(
    (one) => one?.scope === scope,
  );
  if (code) return code;
  throw new Error(
    `Nothing shows which node is calling ${tool}. From a shared queue or timer, pass the node's config: tool.invoke(args, config).`,
  );
}

export function foreignToolsError(names: readonly string[]): RunFailure {
  const [subject, it] =
    names.length > 1 ? [`tools ${names.join(", ")}, which are`, "each"] : [`tool ${names[0]}, which is`, "it"];
  const patterns = [...new Set(names.map((name) => name.replace(/^(extract-|transfer_to_).*/, "$1*")))];
  const hint =
    `If ${it} only steers the graph, add \`graph_tools: [${patterns.join(", ")}]\` to the agent. ` +
    "If it acts, declare it in the registry as a `module` tool, and take it from the `tools` that the graph is given.";
  return new RunFailure("graph_invalid", `The graph uses the ${subject} not in the registry. ${hint}`);
}

export function toArguments(value: unknown): JsonObject | null {
  const parsed = parseJson(typeof value === "string" ? value || "{}" : stringifyJson(value ?? {}));
  return isJsonObject(parsed) ? parsed : null;
}

/** `Send` reshapes any object that looks like one of LangGraph's own. */
function isReshaped(recorded: JsonObject | null, passed: JsonObject | null): boolean {
  try {
    return canonicalJson(passed) === canonicalJson(JSON.parse(JSON.stringify(new Send("", [recorded]).args[0])));
  } catch {
    return false;
  }
}

function callKeyIn(config: RunnableConfig | undefined): string | undefined {
  const key = config?.metadata?.call_key;
  if (!config?.metadata || !("call_key" in config.metadata)) return undefined;
  const text = typeof key === "string" || typeof key === "number" ? String(key) : "";
  if (text === "" || text.length > MAX_KEY_LENGTH)
    throw new Error(`call_key must be text of 1 to ${MAX_KEY_LENGTH} characters`);
  return text;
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
  override async invoke<Output>(input: unknown, config?: RunnableConfig): Promise<Output> {
    const { scope, task } = callerOf(this.#scope, this.name, config);
    const toolCall = isJsonObject(input) && input.type === "tool_call" ? input : undefined;
    const id = typeof toolCall?.id === "string" ? toolCall.id : undefined;
    const args = toArguments(toolCall ? toolCall.args : input);
    const call = {
      id,
      name: this.name,
      args,
      key: callKeyIn(config),
      isPassedOn: (recorded: JsonObject | null) => isReshaped(recorded, args),
    };
    const { text, isError } = await outsideUserCode(() => callTool(scope, task, call));
    if (id === undefined) return text as Output;
    return new ToolMessage({
      name: this.name,
      tool_call_id: id,
      content: text,
      status: isError ? "error" : "success",
    }) as Output;
  }

  override call<Output>(input: unknown, config?: RunnableConfig): Promise<Output> {
    return this.invoke(input, config);
  }

  protected _call(input: unknown): Promise<string> {
    return this.invoke(input);
  }
}
