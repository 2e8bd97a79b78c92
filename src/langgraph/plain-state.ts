import { AIMessage, BaseMessage, ToolMessage } from "@langchain/core/messages";
import { canonicalJson, type Json } from "../contract/json.ts";
import { roleOf } from "../gate/wire.ts";

// In a form that LangGraph's messages reducer takes back, so that a fork can send an edited one.
function plainMessage(message: BaseMessage): Record<string, unknown> {
  const calls = AIMessage.isInstance(message) ? message.tool_calls : undefined;
  return {
    id: message.id,
    role: roleOf(message),
    content: message.content,
    name: message.name,
    tool_calls: calls?.length ? calls.map(({ id, name, args }) => ({ id, name, args })) : undefined,
    tool_call_id: ToolMessage.isInstance(message) ? message.tool_call_id : undefined,
  };
}

function replacer(this: Record<string, unknown>, key: string, serialized: unknown): unknown {
  const value = this[key];
  if (typeof value === "bigint") return value.toString();
  if (value instanceof BaseMessage) return plainMessage(value);
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  if (value instanceof Error) return { name: value.name, message: value.message };
  return serialized;
}

/** Graph state as JSON. Throws on a cycle. */
export function toPlain(value: unknown): Json {
  return JSON.parse(JSON.stringify(value, replacer) ?? "null");
}

/** An input as text that is the same whenever its content is. A message's id is left out, since it is often random. */
export function inputText(value: unknown): string {
  try {
    const text = JSON.stringify(value, function (this: Record<string, unknown>, key, serialized: unknown) {
      const member = this[key];
      return member instanceof BaseMessage
        ? { ...plainMessage(member), id: undefined }
        : replacer.call(this, key, serialized);
    });
    return canonicalJson(JSON.parse(text ?? "null"));
  } catch {
    // A value with a cycle is like any other such value.
    return "";
  }
}
