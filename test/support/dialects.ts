import { randomBytes } from "node:crypto";
import type { PlainReply } from "./loopback.ts";

// How each provider departs from the common format, as its documentation and public bug reports describe it.

export type Body = ReturnType<typeof JSON.parse>;

/** What a reply with calls carries beyond them. `token` is in it somewhere, and the provider wants it back. */
interface Trimmings {
  message?: object;
  /** The same members, as the pieces of a stream. */
  deltas?: object[];
  firstCall?: object;
}

export interface Dialect {
  /** Why the provider refuses the request, in its own words. `issued` holds the tokens that it has given out. */
  refuses(body: Body, issued: ReadonlySet<string>): string | false | undefined;
  callId(token: string, index: number): string;
  trimmings?(token: string): Trimmings;
  /** Wraps a reason as the provider does. */
  error?(status: number, message: string): PlainReply & { status: number };
  fingerprint?: string;
}

export const newToken = () => randomBytes(4).toString("hex");
export const plainError = (status: number, message: string) => ({
  status,
  body: { error: { message, type: status === 400 ? "invalid_request_error" : null, param: null, code: null } },
});

const replies = (messages: Body[]): Body[] => messages.filter(({ role }) => role === "assistant");
const callsIn = (messages: Body[]): Body[] => messages.flatMap(({ tool_calls }) => tool_calls ?? []);
const currentTurn = ({ messages }: Body): Body[] =>
  replies(messages.slice(messages.findLastIndex(({ role }: Body) => role === "user")));
const toolSchemas = ({ tools = [] }: Body): Body[] => tools.map((tool: Body) => (tool.function ?? tool).parameters);
const answerSchema = (body: Body): Body => body.response_format?.json_schema?.schema ?? body.text?.format?.schema;
const uniqueId = (prefix: string) => (_: string, index: number) => `${prefix}${newToken()}${newToken()}${index}`;

function partsOf(schema: Body): Body[] {
  if (typeof schema !== "object" || schema === null) return [];
  const children = [...Object.values(schema.properties ?? {}), schema.items, ...(schema.anyOf ?? [])];
  return [schema, ...children.flatMap(partsOf)];
}

function rootError(body: Body): string | false {
  return (
    toolSchemas(body).some(({ type, oneOf, anyOf, allOf }) => type !== "object" || oneOf || anyOf || allOf) &&
    "Invalid schema for function: schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf' at the top level."
  );
}

function jsonModeError(body: Body): string | false {
  const isJsonMode = (body.response_format ?? body.text?.format)?.type === "json_object";
  const mentionsJson = /json/i.test(JSON.stringify(body.messages ?? body.input));
  return isJsonMode && !mentionsJson && "The prompt must contain the word 'json' in some form.";
}

export function openAiSchemaError(body: Body): string | false | undefined {
  const parts = toolSchemas(body).flatMap(partsOf);
  const root = answerSchema(body);
  return (
    rootError(body) ||
    (toolSchemas(body).some(({ properties }) => !properties) && "Invalid schema: object schema missing properties.") ||
    (parts.some(({ type, items }) => type === "array" && !items) && "Invalid schema: array schema missing items.") ||
    (root && root.type !== "object" && `Invalid schema for response_format: schema must be of 'type: "object"'.`) ||
    jsonModeError(body)
  );
}

function openAiError(body: Body): string | false | undefined {
  return (
    openAiSchemaError(body) ||
    (callsIn(body.messages).some(({ id }) => id.length > 40) && "Invalid 'tool_calls[0].id': string too long.") ||
    ("max_tokens" in body &&
      "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
  );
}

function alternationError({ messages }: Body): string | false {
  const roles: string[] = messages.map(({ role }: Body) => role);
  const spoken = roles[0] === "system" ? roles.slice(1) : roles;
  const mayFollow: Record<string, string[]> = {
    user: ["assistant"],
    assistant: ["user", "tool"],
    tool: ["assistant", "tool"],
  };
  return (
    spoken.some((role, index) => !mayFollow[spoken[index - 1] ?? "assistant"]?.includes(role)) &&
    "Conversation roles must alternate user/assistant/user/assistant/..."
  );
}

const geminiSchemaError = (body: Body) =>
  /"\$(ref|schema|defs)"/.test(JSON.stringify([toolSchemas(body), answerSchema(body)])) &&
  'Invalid JSON payload received. Unknown name "$ref": Cannot find field.';

/** The stand-in speaks the dialect that a request names as its `model`. */
export const DIALECTS: Record<string, Dialect> = {
  openai: { refuses: openAiError, callId: uniqueId("call_") },

  /** From GPT-5.6 on. It also serves the Responses API: see responses-server.ts. */
  "openai-reasoning": {
    refuses: (body) =>
      openAiError(body) ||
      (body.tools &&
        body.reasoning_effort !== "none" &&
        "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. " +
          "To use function tools, use /v1/responses or set reasoning_effort to 'none'."),
    callId: uniqueId("call_"),
  },

  "claude-litellm": {
    refuses(body, issued) {
      const ids = callsIn(body.messages).map(({ id }) => id);
      const [first] = currentTurn(body);
      const blocks = replies(body.messages).flatMap(({ thinking_blocks }) => thinking_blocks ?? []);
      const isForged = ({ thinking, signature }: Body) =>
        !issued.has(signature) || thinking !== `I think ${signature}.`;
      return (
        (ids.length > 0 && !body.tools && "Anthropic doesn't support tool calling without `tools=` param specified.") ||
        (new Set(ids).size < ids.length && "`tool_use` ids must be unique") ||
        (ids.some((id) => !/^[\w-]+$/.test(id)) && "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'") ||
        (blocks.some(isForged) && "Invalid `signature` in `thinking` block") ||
        (body.thinking &&
          first?.tool_calls &&
          !first.thinking_blocks &&
          "Expected `thinking` or `redacted_thinking`, but found `tool_use`.") ||
        (partsOf(answerSchema(body)).some((part) => Object.keys(part).length === 0) &&
          "Empty schema ({}) that accepts any JSON value is not supported. Please specify a concrete type.") ||
        rootError(body)
      );
    },
    callId: uniqueId("toolu_"),
    trimmings: (token) => ({
      message: {
        reasoning_content: `I think ${token}.`,
        thinking_blocks: [{ type: "thinking", thinking: `I think ${token}.`, signature: token }],
      },
      deltas: [
        ...["I think ", `${token}.`].map((thinking) => ({
          reasoning_content: thinking,
          thinking_blocks: [{ type: "thinking", thinking, signature: "" }],
        })),
        { reasoning_content: "", thinking_blocks: [{ type: "thinking", thinking: "", signature: token }] },
      ],
    }),
    error: (status, message) => {
      const upstream = JSON.stringify({ type: "error", error: { type: "api_error", message } });
      const error = { message: `litellm.APIError: AnthropicException - ${upstream}`, type: null, code: `${status}` };
      return { status, body: { error } };
    },
  },

  /** LiteLLM finds the signature in either place, and puts Google's placeholder on a call that has none. */
  "gemini-litellm": {
    refuses: (body, issued) =>
      callsIn(body.messages)
        .map(({ id, provider_specific_fields: fields }) => fields?.thought_signature ?? id.split("__thought__")[1])
        .some((signature) => signature && !issued.has(signature.slice(-8))) && "Corrupted thought signature.",
    callId: (token, index) => `call_${newToken()}${index === 0 ? `__thought__${"A".repeat(400)}${token}` : ""}`,
    trimmings: (token) => ({ firstCall: { provider_specific_fields: { thought_signature: "A".repeat(400) + token } } }),
  },

  gemini: {
    refuses: (body, issued) =>
      geminiSchemaError(body) ||
      (body.tools && body.response_format && "Function calling with a JSON response mime type is unsupported") ||
      (currentTurn(body)
        .flatMap(({ tool_calls }) => tool_calls?.[0] ?? [])
        .map((call) => call.extra_content?.google?.thought_signature)
        .some((signature) => !issued.has(signature) && signature !== "skip_thought_signature_validator") &&
        "Function call is missing a thought_signature in functionCall parts."),
    callId: uniqueId("function-call-"),
    trimmings: (token) => ({ firstCall: { extra_content: { google: { thought_signature: token } } } }),
    error: (code, message) => {
      const status = code === 429 ? "RESOURCE_EXHAUSTED" : code === 400 ? "INVALID_ARGUMENT" : "UNAVAILABLE";
      return { status: code, body: [{ error: { code, message, status } }] };
    },
  },

  deepseek: {
    refuses: (body) =>
      (body.response_format?.type === "json_schema" && "This response_format type is unavailable now") ||
      jsonModeError(body) ||
      (replies(body.messages).some(({ tool_calls, reasoning_content }) => tool_calls && !reasoning_content) &&
        "The `reasoning_content` in the thinking mode must be passed back to the API."),
    callId: uniqueId("call_00_"),
    trimmings: (token) => ({
      message: { reasoning_content: `I think ${token}.` },
      deltas: [{ reasoning_content: "I think " }, { reasoning_content: `${token}.` }],
    }),
  },

  mistral: {
    refuses(body) {
      const allowed = ["role", "content", "tool_calls", "tool_call_id", "name", "id", "type", "function"];
      const names = [...body.messages, ...callsIn(body.messages)].flatMap((one) => Object.keys(one));
      const extra = "stream_options" in body ? "stream_options" : names.find((name) => !allowed.includes(name));
      const misfit = callsIn(body.messages).find(({ id }) => !/^[a-zA-Z0-9]{9}$/.test(id));
      return (
        (extra && `Extra inputs are not permitted: ${extra}`) ||
        (misfit && `Tool call id was ${misfit.id} but must be a-z, A-Z, 0-9, with a length of 9.`) ||
        (replies(body.messages).some(({ content, tool_calls }) => !content && !tool_calls) &&
          "Assistant message must have either content or tool_calls, but not none.") ||
        alternationError(body)
      );
    },
    callId: (token, index) => `${token}${index}`,
    error: (status, message) => {
      const [msg, name] = message.split(": ");
      if (!name) return { status, body: { object: "error", message, type: "invalid_request_error" } };
      const detail = [{ type: "extra_forbidden", loc: ["body", name], msg }];
      return { status: 422, body: { object: "error", message: { detail }, type: "invalid_request_error" } };
    },
  },

  openrouter: {
    refuses: (body, issued) =>
      replies(body.messages)
        .flatMap(({ reasoning_details }) => reasoning_details ?? [])
        .some(({ text, signature, data }) =>
          data ? !issued.has(data) : !issued.has(signature) || text !== `I think ${signature}.`,
        ) && "The reasoning blocks were modified.",
    callId: uniqueId("tool_"),
    trimmings: (token) => {
      const text = (part: object) => ({ type: "reasoning.text", format: "anthropic-claude-v1", index: 0, ...part });
      const encrypted = { type: "reasoning.encrypted", data: token, index: 0 };
      const whole = `I think ${token}.`;
      return {
        message: { reasoning: whole, reasoning_details: [text({ text: whole, signature: token }), encrypted] },
        deltas: [
          ...["I think ", `${token}.`].map((piece) => ({
            reasoning: piece,
            reasoning_details: [text({ text: piece })],
          })),
          { reasoning_details: [text({ signature: token })] },
          { reasoning_details: [encrypted] },
        ],
      };
    },
    // It has sent its 200 by the time that the provider behind it fails.
    error: (code, message) => {
      const metadata = { provider_name: "Upstream", raw: JSON.stringify({ error: { message } }) };
      return {
        status: code >= 500 ? 200 : code,
        body: { error: { code, message: "Provider returned error", metadata } },
      };
    },
  },

  /** With a template that, like Gemma's, takes only alternating turns. */
  vllm: {
    refuses: alternationError,
    callId: uniqueId("chatcmpl-tool-"),
    trimmings: (token) => ({
      message: { reasoning: `I think ${token}.` },
      deltas: [{ reasoning: "I think " }, { reasoning: `${token}.` }],
    }),
    error: (status, message) => ({ status, body: { error: { message, type: "BadRequestError", code: status } } }),
  },

  /** It refuses next to nothing, and cuts a prompt to `OLLAMA_WINDOW` without saying so. */
  ollama: { refuses: () => false, callId: uniqueId("call_"), fingerprint: "fp_ollama" },
};

export const OLLAMA_WINDOW = 4096;
