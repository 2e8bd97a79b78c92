import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
import { type StructuredToolInterface, ToolInputParsingException } from "@langchain/core/tools";
import { toJsonSchema } from "@langchain/core/utils/json_schema";
import { ConfigurationError, messageOf } from "../contract/errors.ts";
import { hasExactNumber, mapExactNumbers } from "../contract/exact-numbers.ts";
import type { JsonObject } from "../contract/json.ts";
import type { ToolOfKind } from "../definitions/tool.ts";
import { attempt, unlessAborted } from "./attempt.ts";
import { cutAt, failed, MAX_ERROR_BODY_BYTES, mayHaveActed, StrayError, succeeded, ToolError } from "./outcome.ts";
import { shapeOf } from "./shape.ts";
import type { Tool, ToolRequest } from "./tool.ts";

const LONG_NUMBER_HINT =
  "\nA number that is too long for JavaScript is given to it as text, which its schema must allow.";

export function moduleTool(name: string, definition: ToolOfKind<"module">, exports: Record<string, unknown>): Tool {
  const tool = exports[definition.export];
  if (!isTool(tool)) {
    const tools = Object.keys(exports).filter((key) => isTool(exports[key]));
    throw new ConfigurationError(
      `the export "${definition.export}" of ${definition.path} is not a LangChain tool. ` +
        (tools.length > 0 ? `Set export to one of: ${tools.join(", ")}` : "Make one with tool() and export it"),
    );
  }
  const parameters = definition.parameters ?? parametersOf(tool);
  const shape = shapeOf(definition, { description: tool.description, parameters });
  const rules = { subject: `The tool "${name}"`, timeoutMs: definition.timeout_ms };

  const call = async (request: ToolRequest) => {
    const args = { ...request.arguments, ...request.fixed };
    // LangChain would run the tool on `args.args` instead, which holds no fixed argument and was never checked.
    if (args.type === "tool_call") return failed(`${rules.subject} was not called: "type" cannot be "tool_call".`);
    const progress = { started: false };
    try {
      const result = await unlessAborted(invokeDetached(tool, args, definition.env, request, progress), request.signal);
      const text = cutAt(textOf(result), definition.max_result_bytes);
      const isError = isToolMessage(result) && result.status === "error";
      return isError ? mayHaveActed(`${rules.subject} failed: ${text || "it gave no reason."}`) : succeeded(text);
    } catch (error) {
      if (request.signal.aborted && !(error instanceof StrayError)) throw error;
      // Once it has started, the same exception comes from some tool that it called in turn.
      const refusedInput = error instanceof ToolInputParsingException && !progress.started;
      const status = refusedInput || definition.effect === "read" ? "failed" : "cut_off";
      const hint = refusedInput && hasExactNumber(args) ? LONG_NUMBER_HINT : "";
      throw new ToolError(status, `${rules.subject} threw: ${cutAt(messageOf(error), MAX_ERROR_BODY_BYTES)}${hint}`);
    }
  };
  return { available: true, isUserCode: true, shape: () => shape, run: (request) => attempt(rules, request, call) };
}

function isTool(value: unknown): value is StructuredToolInterface {
  const candidate: Partial<StructuredToolInterface> = Object(value);
  return typeof candidate.invoke === "function" && typeof candidate.name === "string" && candidate.schema !== undefined;
}

function parametersOf(tool: StructuredToolInterface): JsonObject {
  const { $schema: _dialect, ...schema } = toJsonSchema(tool.schema) as JsonObject;
  return schema;
}

/** A copy, so that the tool cannot change what was recorded. A JavaScript number would round a long one, so that is text. */
function copyFor(value: object): JsonObject {
  return mapExactNumbers(value, (digits) => digits) as JsonObject;
}

/** Outside the calling graph's context, or the tool would inherit its checkpointer, store and `interrupt()`. */
async function invokeDetached(
  tool: StructuredToolInterface,
  args: JsonObject,
  env: Record<string, string>,
  request: ToolRequest,
  progress: { started: boolean },
) {
  const input = copyFor(args);
  const watcher = {
    awaitHandlers: true,
    handleToolStart() {
      progress.started = true;
    },
  };
  const { callId, invocation } = request;
  const configurable = {
    call_id: callId,
    ...(invocation && { invocation: copyFor(invocation) }),
    env: { ...env },
  };
  const config = { signal: request.signal, configurable, callbacks: [watcher] };
  return AsyncLocalStorageProviderSingleton.getInstance().run(undefined, () => tool.invoke(input, config));
}

function isToolMessage(result: unknown): result is { content: unknown; status?: string } {
  return Object(result).tool_call_id !== undefined;
}

function textOf(result: unknown): string {
  const value = isToolMessage(result) ? result.content : result;
  if (typeof value === "string") return value;
  const json = JSON.stringify(value, (_, member) => (typeof member === "bigint" ? String(member) : member));
  return json ?? "Done, with no result.";
}
