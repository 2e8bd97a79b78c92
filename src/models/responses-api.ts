import type { WireMessage, WireToolCall } from "../contract/chat.ts";
import { isJsonObject, type Json, type JsonObject } from "../contract/json.ts";
import { errorInBody, invalidReply } from "./errors.ts";
import { bodyWriter, type Outgoing, portableTool } from "./request-body.ts";

// OpenAI's Responses API, translated to and from Chat Completions so that the rest of the runtime knows one format.

/** What `chunkOf` keeps of a reply, and `withProviderData` puts back. */
type WithItem = { item?: JsonObject };
type Returned = Omit<WireMessage, "tool_calls"> &
  WithItem & { reasoning_items?: JsonObject[]; tool_calls?: (WireToolCall & WithItem)[] };

const FINISH_REASONS = new Map<Json | undefined, string>([
  ["max_output_tokens", "length"],
  ["content_filter", "content_filter"],
]);

const objectOf = (value: Json | undefined): JsonObject => (isJsonObject(value) ? value : {});
const objectsOf = (value: Json | undefined): JsonObject[] => (Array.isArray(value) ? value.filter(isJsonObject) : []);

function inputPart(part: JsonObject): JsonObject {
  if (part.type === "text") return { type: "input_text", text: part.text ?? "" };
  if (part.type === "file") return { type: "input_file", ...objectOf(part.file) };
  if (part.type !== "image_url") return part;
  const { url = part.image_url ?? "", detail = "auto" } = objectOf(part.image_url);
  return { type: "input_image", image_url: url, detail };
}

function inputContent(content: WireMessage["content"]): Json {
  return Array.isArray(content) ? content.map(inputPart) : (content ?? "");
}

function itemsOf({ role, content, tool_call_id, tool_calls = [], reasoning_items = [], item }: Returned): unknown[] {
  if (role === "tool") return [{ type: "function_call_output", call_id: tool_call_id, output: inputContent(content) }];
  if (role !== "assistant") return [{ role, content: inputContent(content) }];
  const text = Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : content;
  const output = [{ type: "output_text", text, annotations: [] }];
  const message = item
    ? { type: "message", ...item, role, status: "completed", content: output }
    : { role, content: text };
  const calls = tool_calls.map((call) => ({ type: "function_call", ...call.item, call_id: call.id, ...call.function }));
  return [...reasoning_items, ...(text || calls.length === 0 ? [message] : []), ...calls];
}

const writeBody = bodyWriter("input", itemsOf);

/** The provider stores nothing. It hands over its reasoning encrypted, and gets it back with the next request. */
export function responsesBody({ model, messages, tools, parameters }: Outgoing, wantsReasoning: boolean): Buffer {
  const { max_tokens, max_completion_tokens, reasoning_effort, verbosity, response_format, ...more } = parameters;
  const { tool_choice: choice, stream_options: _options, include, ...rest } = more;
  const limit = max_completion_tokens ?? max_tokens;
  const { json_schema: named, ...format } = objectOf(response_format);
  // Unlike Chat Completions, this API is strict unless told not to be, and strictness makes every member required.
  const text = {
    ...(response_format && { format: named ? { ...format, strict: false, ...objectOf(named) } : format }),
    ...(verbosity && { verbosity }),
    ...objectOf(rest.text),
  };
  const functions = tools.map((tool) => ({ type: "function", ...portableTool(tool), strict: false }));
  const members = {
    model,
    ...(limit && { max_output_tokens: limit }),
    ...rest,
    ...(tools.length > 0 && { tools: functions }),
    ...(choice && {
      tool_choice:
        isJsonObject(choice) && choice.function ? { type: "function", ...objectOf(choice.function) } : choice,
    }),
    ...(reasoning_effort && { reasoning: { effort: reasoning_effort, ...objectOf(rest.reasoning) } }),
    ...(Object.keys(text).length > 0 && { text }),
    store: false,
    include: [...new Set([...[include ?? []].flat(), ...(wantsReasoning ? ["reasoning.encrypted_content"] : [])])],
  };
  return writeBody(members, messages);
}

/** A whole response as a chat completion. `hasText` is false where a stream has brought the text already. */
export function chunkOf(response: Json, hasText = true): JsonObject {
  if (!isJsonObject(response)) throw invalidReply("JSON that is not an object");
  if (response.error || response.status === "failed") throw errorInBody(response, response.status === "failed");
  if (!Array.isArray(response.output)) throw invalidReply("a response with no output");
  const ofType = (type: string) => objectsOf(response.output).filter((item) => item.type === type);
  const joined = (parts: JsonObject[], name: string, between = "") =>
    parts.flatMap((part) => (typeof part[name] === "string" ? part[name] : [])).join(between);
  const [reasoning, messages] = [ofType("reasoning"), ofType("message")];
  const parts = messages.flatMap(({ content }) => objectsOf(content));
  const thoughts = reasoning.flatMap(({ summary, content }) => [...objectsOf(summary), ...objectsOf(content)]);
  // Under `store: false`, an id means something to the server only beside the reasoning that it came with.
  const encrypted = reasoning.filter((item) => item.encrypted_content).map(({ status: _status, ...item }) => item);
  const identity = ({ id, phase }: JsonObject = {}): JsonObject =>
    encrypted.length > 0 && id ? { id, ...(phase && { phase }) } : {};
  const calls = ofType("function_call").map((call, index) => ({
    index,
    id: call.call_id ?? null,
    function: { name: call.name ?? null, arguments: call.arguments ?? null },
    item: identity(call),
  }));
  const message = {
    content: hasText ? joined(parts, "text") : "",
    refusal: joined(parts, "refusal"),
    reasoning_summary: joined(thoughts, "text", "\n\n"),
    reasoning_items: encrypted,
    item: identity(messages[0]),
    tool_calls: calls,
  };
  const isWhole = (response.status ?? "completed") === "completed";
  const cause = FINISH_REASONS.get(objectOf(response.incomplete_details).reason) ?? "error";
  const finish_reason = isWhole ? (calls.length > 0 ? "tool_calls" : "stop") : cause;
  return { model: response.model ?? null, choices: [{ message, finish_reason }], usage: usageOf(response.usage) };
}

function usageOf(given: Json | undefined): JsonObject {
  const usage = objectOf(given);
  return {
    ...usage,
    prompt_tokens: usage.input_tokens ?? null,
    completion_tokens: usage.output_tokens ?? null,
    prompt_tokens_details: usage.input_tokens_details ?? null,
    completion_tokens_details: usage.output_tokens_details ?? null,
  };
}

/** Makes the function that turns one stream's events into chat chunks. The last event holds all but the text. */
export function eventTranslator(): (event: Json) => JsonObject {
  let hasStreamedText = false;
  return (given) => {
    const event = objectOf(given);
    switch (event.type) {
      case "response.output_text.delta":
        hasStreamedText = true;
        return { choices: [{ delta: { content: event.delta ?? "" } }] };
      case "response.completed":
      case "response.incomplete":
      case "response.failed":
        return chunkOf(event.response ?? null, !hasStreamedText);
      case "error":
        throw errorInBody(event, true);
      default:
        return {};
    }
  };
}
