import type { WireMessage } from "../contract/chat.ts";
import type { JsonObject } from "../contract/json.ts";
import { alternate, callsAsText } from "./alternation.ts";
import { responseFormatOf, withSchemaStated } from "./answer-format.ts";
import type { Endpoint } from "./bindings.ts";
import type { ChatRequest } from "./models.ts";
import type { Api } from "./openai-package.ts";
import { withProviderData } from "./provider-data.ts";
import { adaptParameters, type Quirk } from "./quirks.ts";
import type { Outgoing } from "./request-body.ts";

/** The runtime's to set: through these, `parameters` could swap the model or history, or offer a withheld tool. */
const RESERVED = new Set(["model", "messages", "tools", "functions", "function_call", "stream", "n"]);
const RESERVED_IN_RESPONSES = new Set(["input", "previous_response_id", "conversation", "prompt", "background"]);
const NEEDS_TOOLS = new Set(["tool_choice", "parallel_tool_calls"]);

export type Prompt = Pick<ChatRequest, "messages" | "attachments" | "tools" | "schemas" | "parameters" | "originOf">;

export function apiOf(quirks: ReadonlySet<Quirk>): Api {
  return quirks.has("responses_api") ? "responses" : "chat";
}

/** One API cannot take back what the other gave, so the API is part of a binding's identity. */
export function providerKey({ key }: Endpoint, quirks: ReadonlySet<Quirk>): string {
  return `${key}/${apiOf(quirks)}`;
}

/** Puts a prompt into the form that one server takes. Only trimming comes after this. */
export function prepare(endpoint: Endpoint, quirks: ReadonlySet<Quirk>, prompt: Prompt, isStreamed: boolean): Outgoing {
  const { binding } = endpoint;
  const { tools, schemas = [], originOf } = prompt;
  const hasTools = tools.length > 0;
  const history = !hasTools && quirks.has("calls_need_tools") ? callsAsText(prompt.messages) : prompt.messages;
  const recipient = { key: providerKey(endpoint, quirks), quirks, originOf };
  const messages = withSchemaStated(withProviderData(alternate(history), recipient), schemas);

  const isAllowed = (name: string) =>
    !RESERVED.has(name) &&
    !(quirks.has("responses_api") && RESERVED_IN_RESPONSES.has(name)) &&
    (hasTools || !NEEDS_TOOLS.has(name)) &&
    (isStreamed || name !== "stream_options");
  const given = Object.entries({ ...binding.parameters, ...prompt.parameters }).filter(([name]) => isAllowed(name));
  // Together with tools, a `response_format` stops some servers from calling any.
  const format = hasTools ? undefined : responseFormatOf(schemas, binding, quirks);
  const parameters: JsonObject = {
    ...(isStreamed && { stream: true }),
    ...(isStreamed && !quirks.has("no_stream_options") && { stream_options: { include_usage: true } }),
    ...(format && { response_format: format }),
    ...adaptParameters(Object.fromEntries(given), quirks, { hasTools, lacksThinking: lacksThinking(messages) }),
  };
  return { model: binding.model, messages, attachments: prompt.attachments, tools, parameters };
}

/** Claude wants thinking at the start of a turn that is under way, and cannot have it if another model began the turn. */
function lacksThinking(messages: readonly WireMessage[]): boolean {
  const firstReply = messages[messages.findLastIndex(({ role }) => role === "user") + 1];
  return firstReply?.tool_calls !== undefined && !("thinking_blocks" in firstReply);
}
