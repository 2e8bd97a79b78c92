import type { BaseLanguageModelInput } from "@langchain/core/language_models/base";
import {
  BaseChatModel,
  type BaseChatModelCallOptions,
  type BindToolsInput,
} from "@langchain/core/language_models/chat_models";
import { AIMessage, type AIMessageChunk, type BaseMessage, HumanMessage } from "@langchain/core/messages";
import type { ChatResult } from "@langchain/core/outputs";
import { type Runnable, RunnableLambda } from "@langchain/core/runnables";
import { convertToOpenAITool } from "@langchain/core/utils/function_calling";
import { toJsonSchema } from "@langchain/core/utils/json_schema";
import { interopParseAsync, isInteropZodSchema } from "@langchain/core/utils/types";
import type { OfferedTool, WireMessage } from "../contract/chat.ts";
import { parseExact } from "../contract/exact-numbers.ts";
import { asText, isJsonObject, type JsonObject, stringifyJson } from "../contract/json.ts";
import type { AgentScope } from "../gate/governed-run.ts";
import { askModel } from "../gate/model-call.ts";
import { detachedTask } from "../gate/tasks.ts";
import { currentUserCode, outsideUserCode } from "../gate/user-code.ts";
import { replyAsMessage, toWireAfresh } from "../gate/wire.ts";
import { isGraphTool } from "../policy/graph-tools.ts";
import { foreignToolsError, GovernedTool, notInRun } from "./governed-tool.ts";
import { toPlain } from "./plain-state.ts";

export interface GovernedCallOptions extends BaseChatModelCallOptions {
  tools?: BindToolsInput[];
  response_format?: { type: string; json_schema?: { schema?: JsonObject } };
  temperature?: number;
  top_p?: number;
  max_tokens?: number;
  seed?: number;
  parallel_tool_calls?: boolean;
}

const PASSED_ON = ["stop", "temperature", "top_p", "max_tokens", "seed"] as const;

function parametersOf(options: GovernedCallOptions): JsonObject {
  const choice = options.tool_choice;
  const isKeyword = typeof choice !== "string" || ["auto", "none", "required"].includes(choice);
  const toolChoice =
    choice === "any" ? "required" : isKeyword ? choice : { type: "function", function: { name: choice } };
  const forTools = options.tools?.length && {
    tool_choice: toolChoice,
    parallel_tool_calls: options.parallel_tool_calls,
  };
  return toPlain({ ...Object.fromEntries(PASSED_ON.map((key) => [key, options[key]])), ...forTools }) as JsonObject;
}

async function toWireMessages(messages: BaseMessage[]): Promise<WireMessage[]> {
  if (messages.every(({ content }) => typeof content === "string")) return messages.map((each) => toWireAfresh(each));
  // Loaded on demand: it is large, and only images, files and other content blocks need it.
  const { convertMessagesToCompletionsMessageParams: convert } = await import("@langchain/openai");
  return messages.map((message) => {
    const { content } = message;
    if (typeof content === "string" || !HumanMessage.isInstance(message)) return toWireAfresh(message, message.text);
    return toWireAfresh(message, toPlain(convert({ messages: [message] })[0]?.content) as JsonObject[]);
  });
}

function nameOf(tool: BindToolsInput): string {
  const described = tool as { name?: string; function?: { name?: string } };
  return described.name ?? described.function?.name ?? "(unnamed)";
}

/** The tools that are neither the runtime's nor declared as the graph's own. */
export function foreignToolsIn(tools: readonly unknown[], graphTools: readonly string[] | undefined): string[] {
  const names = tools.filter((tool) => !(tool instanceof GovernedTool)).map((tool) => nameOf(tool as BindToolsInput));
  return names.filter((name) => !isGraphTool(graphTools, name));
}

function offerOf(tool: BindToolsInput): OfferedTool {
  const { description = "", parameters = {} } = convertToOpenAITool(tool).function ?? {};
  return { name: nameOf(tool), description, parameters: toPlain(parameters) as JsonObject };
}

/** The agent's model as LangChain sees it. With no scope it only stands in, for drawing the graph. */
export class GovernedModel extends BaseChatModel<GovernedCallOptions> {
  readonly #scope: AgentScope | undefined;
  readonly #graphTools: readonly string[] | undefined;

  constructor(scope: AgentScope | undefined, graphTools: readonly string[] | undefined) {
    super({});
    this.#graphTools = graphTools;
    this.#scope = scope;
  }

  // Tells `createAgent` to ask for a schema by `response_format`, not by a tool of its own making.
  override get profile() {
    return { toolCalling: true, structuredOutput: true };
  }

  _llmType(): string {
    return "synedrix-governed";
  }

  /** An estimate: LangChain's own count downloads a tokenizer. */
  override async getNumTokens(content: BaseMessage["content"]): Promise<number> {
    return Math.ceil(asText(toPlain(content)).length / 4);
  }

  override bindTools(
    tools: BindToolsInput[],
    options: Partial<GovernedCallOptions> = {},
  ): Runnable<BaseLanguageModelInput, AIMessageChunk, GovernedCallOptions> {
    this.#refuseForeign(tools);
    return this.withConfig({ ...options, tools });
  }

  override withStructuredOutput<Output>(
    schema: unknown,
    options?: { includeRaw?: boolean },
  ): Runnable<BaseLanguageModelInput, Output> {
    const jsonSchema = toPlain(toJsonSchema(schema as JsonObject)) as JsonObject;
    const parse = async (raw: BaseMessage) => {
      const answer: unknown = parseExact(raw.text);
      const parsed = isInteropZodSchema(schema) ? await interopParseAsync(schema, answer) : answer;
      return (options?.includeRaw ? { raw, parsed } : parsed) as Output;
    };
    const format = { type: "json_schema", json_schema: { schema: jsonSchema } };
    return this.withConfig({ response_format: format }).pipe(RunnableLambda.from(parse));
  }

  async _generate(messages: BaseMessage[], options: this["ParsedCallOptions"]): Promise<ChatResult> {
    const scope = this.#scope;
    if (!scope) throw notInRun("The model");
    const code = currentUserCode()?.graph;
    // A queue that runs are sharing loses the async context. The call is then no node's, and is made again with its node.
    const task =
      code?.scope === scope
        ? code.task
        : { ...detachedTask({ key: "", agentId: scope.id, parent: undefined }), isRerun: false };
    const { tools = [] } = options;
    this.#refuseForeign(tools);
    const format = options.response_format;
    const schema = format?.json_schema?.schema ?? (format?.type === "json_object" ? { type: "object" } : undefined);
    const question = {
      messages: await toWireMessages(messages),
      toolNames: tools.filter((tool) => tool instanceof GovernedTool).map(nameOf),
      graphTools: tools.filter((tool) => !(tool instanceof GovernedTool)).map(offerOf),
      schemas: isJsonObject(schema) ? [schema] : [],
      parameters: parametersOf(options),
      signal: options.signal,
    };
    const { modelCallId, reply, answer } = await outsideUserCode(() => askModel(scope, task, question));
    const content = answer === undefined ? reply.content : schema ? stringifyJson(answer) : asText(answer);
    const message = replyAsMessage({ ...reply, content }, modelCallId);
    const usage = scope.run.ledger.modelCalls.get(modelCallId)?.replied?.usage;
    if (usage?.input_tokens != null && usage.output_tokens !== null && AIMessage.isInstance(message)) {
      const { input_tokens, output_tokens } = usage;
      Object.assign(message, {
        usage_metadata: { input_tokens, output_tokens, total_tokens: input_tokens + output_tokens },
      });
    }
    return { generations: [{ text: content, message }] };
  }

  #refuseForeign(tools: BindToolsInput[]): void {
    const foreign = foreignToolsIn(tools, this.#graphTools);
    if (foreign.length === 0) return;
    const failure = foreignToolsError(foreign);
    this.#scope?.run.flow.halt({ kind: "failure", failure });
    throw failure;
  }
}
