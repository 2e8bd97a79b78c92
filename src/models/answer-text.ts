import { isJsonObject, parseJson } from "../contract/json.ts";

const OPENING_FENCE = /^(`{3,}|~{3,})(?:[ \t]*[\w+#.-]{0,32}[ \t]{0,8}\r?\n|json(?=\s*[{["])|(?=\s*[{[]))/i;
/** The Hermes, Qwen, Llama, Mistral, Granite and DeepSeek templates begin a call with these. */
const CALL_MARKUP = /(?<!`)(<\|?tool_calls?\|?>|<function[=_]|<\|python_tag\|>|\[TOOL_CALLS\]|<｜tool▁calls?▁begin｜>)/;

/** Drops a code fence that wraps the whole of `text`. Anything else comes back as it is. */
export function unfence(text: string): string {
  const trimmed = text.trim();
  const [opening, fence] = OPENING_FENCE.exec(trimmed) ?? [];
  if (!opening || !fence || !trimmed.endsWith(fence) || trimmed.length < opening.length + fence.length) return text;
  const inner = trimmed.slice(opening.length, -fence.length);
  const holdsSeveralBlocks = inner.split("\n").some((line) => line.trimStart().startsWith(fence));
  return holdsSeveralBlocks ? text : inner.trimEnd();
}

/** Whether the model wrote a tool call into its text, as it does when the server has no parser for its format. */
export function isCallAsText(content: string, toolNames: readonly string[]): boolean {
  if (toolNames.length === 0) return false;
  if (CALL_MARKUP.test(content)) return true;
  const text = unfence(content).trimStart();
  if (!(text.startsWith("{") || text.startsWith("[")) || !text.includes('"name"')) return false;
  const value = parseJson(text);
  const [first] = [isJsonObject(value) ? (value.tool_calls ?? value) : value].flat();
  const call = isJsonObject(first) && isJsonObject(first.function) ? first.function : first;
  if (!isJsonObject(call) || typeof call.name !== "string") return false;
  // An honest answer may well have a `name` and `parameters`, so there the name must be a tool's.
  return "arguments" in call || (toolNames.includes(call.name) && ("parameters" in call || "args" in call));
}
