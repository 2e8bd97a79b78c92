import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { BaseLLM } from "@langchain/core/language_models/llms";
import { StructuredTool } from "@langchain/core/tools";
import { never } from "../gate/flow.ts";
import { admitGraphToolCall } from "../gate/graph-tool-call.ts";
import { allowUngoverned, asGraphCode } from "../gate/ungoverned.ts";
import { currentUserCode, outsideUserCode } from "../gate/user-code.ts";
import { isGraphTool } from "../policy/graph-tools.ts";
import { GovernedModel } from "./governed-model.ts";
import { toArguments } from "./governed-tool.ts";

// These notice a LangChain model or tool that a graph brings itself. They catch mistakes, not malice.

interface AnyModel {
  model?: unknown;
  getName(): string;
  generate(...call: unknown[]): Promise<unknown>;
  _streamIterator(...call: unknown[]): AsyncGenerator<unknown>;
}

interface AnyTool {
  name: string;
  call(input: unknown, config?: { toolCall?: { id?: string } }, ...more: unknown[]): Promise<unknown>;
}

function mayCall(model: AnyModel): boolean {
  const code = currentUserCode()?.graph;
  if (!code || model instanceof GovernedModel) return true;
  const name = typeof model.model === "string" ? `${model.getName()} (${model.model})` : model.getName();
  return allowUngoverned(code.scope, code.task, "model", name);
}

function hookModels(prototype: AnyModel): void {
  const { generate, _streamIterator: streamIterator } = prototype;
  prototype.generate = function (...call) {
    return mayCall(this) ? generate.apply(this, call) : never();
  };
  prototype._streamIterator = async function* (...call) {
    if (!mayCall(this)) await never();
    yield* streamIterator.apply(this, call);
  };
}

function hookTools(prototype: AnyTool): void {
  const { call } = prototype;
  prototype.call = async function (input, config, ...more) {
    const code = currentUserCode()?.graph;
    const run = () => call.call(this, input, config, ...more);
    if (!code) return run();
    const { scope, task } = code;
    const { name } = this;
    if (!isGraphTool(scope.definition.graph_tools, name))
      return allowUngoverned(scope, task, "tool", name) ? run() : never();
    await outsideUserCode(() =>
      admitGraphToolCall(scope, task, { id: config?.toolCall?.id, name, arguments: toArguments(input) }),
    );
    return asGraphCode({ ...code, graphTool: name }, run);
  };
}

/** Call it once. */
export function hookLangChain(): void {
  for (const { prototype } of [BaseChatModel, BaseLLM]) hookModels(prototype as unknown as AnyModel);
  hookTools(StructuredTool.prototype as unknown as AnyTool);
}
