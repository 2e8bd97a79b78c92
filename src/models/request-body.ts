import type { OfferedTool, WireMessage } from "../contract/chat.ts";
import type { JsonObject } from "../contract/json.ts";
import type { Binding } from "../definitions/model.ts";
import type { ChatRequest } from "./models.ts";

/** The runtime's to set: through these, `parameters` could swap the model or offer a tool that the gate withheld. */
const RESERVED = new Set(["model", "messages", "tools", "functions", "function_call", "stream", "n"]);
const NEEDS_TOOLS = new Set(["tool_choice", "parallel_tool_calls"]);
/** `JSON.stringify` escapes a surrogate only when it is alone. An escaped backslash is matched so as to be skipped. */
const BACKSLASH_OR_SURROGATE = /\\(?:\\|ud[89a-f][0-9a-f]{2})/g;

const COMMA = Buffer.from(",");
const END = Buffer.from("]}");
const encodedMessages = new WeakMap<WireMessage, Buffer>();

export type Prompt = Pick<ChatRequest, "messages" | "tools" | "responseSchema" | "parameters">;

/** JSON with U+FFFD for each lone surrogate, which a Python server would fail to encode. */
export function wireJson(value: unknown): string {
  const json = JSON.stringify(value);
  if (!json.includes("\\ud")) return json;
  return json.replace(BACKSLASH_OR_SURROGATE, (found) => (found === "\\\\" ? found : "\ufffd"));
}

/** Each turn sends the whole history again, so a message is encoded once and only copied after that. */
export function chatBody(binding: Binding, prompt: Prompt, stream: boolean): Buffer {
  const head = wireJson(membersOf(binding, prompt, stream));
  const pieces: Buffer[] = [Buffer.from(`${head.slice(0, -1)},"messages":[`)];
  for (const message of prompt.messages) {
    if (pieces.length > 1) pieces.push(COMMA);
    pieces.push(encodedMessages.get(message) ?? encode(message));
  }
  pieces.push(END);
  return Buffer.concat(pieces);
}

function encode(message: WireMessage): Buffer {
  const json = wireJson(message);
  // Not from the shared pool, where one long-lived message would pin a whole slab.
  const encoded = Buffer.allocUnsafeSlow(Buffer.byteLength(json));
  encoded.write(json);
  encodedMessages.set(message, encoded);
  return encoded;
}

function membersOf(binding: Binding, { tools, responseSchema, parameters }: Prompt, stream: boolean): JsonObject {
  const hasTools = tools.length > 0;
  const isAllowed = (name: string) =>
    !RESERVED.has(name) && (hasTools || !NEEDS_TOOLS.has(name)) && (stream || name !== "stream_options");
  const given = Object.entries({ ...binding.parameters, ...parameters }).filter(([name]) => isAllowed(name));
  return {
    model: binding.model,
    ...(stream && { stream, stream_options: { include_usage: true } }),
    ...(hasTools && { tools: tools.map(wireTool) }),
    ...(responseSchema &&
      !hasTools && {
        response_format: { type: "json_schema", json_schema: { name: "answer", schema: responseSchema } },
      }),
    ...Object.fromEntries(given),
  };
}

function wireTool({ name, description, parameters }: OfferedTool): JsonObject {
  return { type: "function", function: { name, description, parameters } };
}
