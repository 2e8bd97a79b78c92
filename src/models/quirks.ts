import type { JsonObject } from "../contract/json.ts";
import type { Binding } from "../definitions/model.ts";
import type { Endpoint } from "./bindings.ts";
import type { AttemptError } from "./errors.ts";

/**
 * A way in which one server wants a request to differ, where the change would make other servers refuse it. A URL and a
 * model's name cannot show it, since gateways hide both, so it is learnt from the server's own refusal.
 */
export type Quirk =
  | "responses_api"
  | "tools_without_reasoning"
  | "needs_reasoning"
  | "needs_signature"
  | "needs_thinking"
  | "refuses_reasoning"
  | "short_ids"
  | "calls_need_tools"
  | "max_completion_tokens"
  | "no_stream_options"
  | "no_encrypted_reasoning"
  | "no_json_schema"
  | "no_json_object";

interface Rule {
  quirk: Quirk;
  /** The server's words must match every one. */
  words: RegExp[];
  /** Whether the rule is open to this binding, given what has been learnt already. */
  when?(binding: Binding, known: ReadonlySet<Quirk>): boolean;
  /** The refusal may be of this one schema, so the next call starts afresh. */
  isForOneCall?: true;
}

const UNSUPPORTED =
  /unsupported|not support|unavailable|not permitted|not allowed|extra_forbidden|unknown|unrecognized/i;
const FORMAT = /response[_ ]format|json_schema|json_object|output_(format|config)|text\.format|response_?schema/i;
const mayChooseFormat = ({ response_format, parameters }: Binding) => !response_format && !parameters.response_format;
const hasLeftSchema = (binding: Binding, known: ReadonlySet<Quirk>) =>
  mayChooseFormat(binding) && known.has("no_json_schema");

/** The first that matches, and is not yet known, is taken. */
const RULES: Rule[] = [
  { quirk: "responses_api", words: [/v1\/responses|Responses API/], when: ({ api }) => api === undefined },
  {
    quirk: "tools_without_reasoning",
    words: [/function tools/i, /reasoning_effort/],
    when: ({ parameters }) => parameters.reasoning_effort === undefined,
  },
  { quirk: "needs_reasoning", words: [/reasoning_content/, /missing|passed back/i] },
  { quirk: "needs_signature", words: [/missing a `?thought_signature/i] },
  {
    quirk: "needs_thinking",
    words: [/expected `?thinking`? or `?redacted_thinking|must start with a thinking block/i],
  },
  { quirk: "no_encrypted_reasoning", words: [/encrypted content/i, UNSUPPORTED] },
  { quirk: "refuses_reasoning", words: [/messages/, /reasoning(_content|_details)?\b|thinking_blocks/, UNSUPPORTED] },
  { quirk: "short_ids", words: [/tool.?call.?id/i, /length (of )?9/i] },
  { quirk: "calls_need_tools", words: [/tool calling without `?tools/i] },
  { quirk: "max_completion_tokens", words: [/\bmax_tokens/, /max_completion_tokens/, UNSUPPORTED] },
  { quirk: "no_stream_options", words: [/stream_options/, UNSUPPORTED] },
  { quirk: "no_json_schema", words: [FORMAT, /invalid schema|\.schema\b/i], when: mayChooseFormat, isForOneCall: true },
  { quirk: "no_json_schema", words: [FORMAT], when: mayChooseFormat },
  { quirk: "no_json_object", words: [FORMAT], when: hasLeftSchema },
];

/** From GPT-5.6 on, OpenAI's models take tools together with reasoning only through the Responses API. */
const NEEDS_RESPONSES = /^gpt-(5\.[6-9]|[6-9])/;

export function quirksKnownOf({ binding, origin }: Endpoint): Set<Quirk> {
  const isKnown = origin === "https://api.openai.com" && NEEDS_RESPONSES.test(binding.model);
  return new Set((binding.api ?? (isKnown ? "responses" : "chat")) === "responses" ? ["responses_api"] : []);
}

/** The change that a refusal asks for, if the runtime knows it and has not made it yet. */
export function quirkShownBy(
  { status, said }: AttemptError,
  binding: Binding,
  known: ReadonlySet<Quirk>,
): Pick<Rule, "quirk" | "isForOneCall"> | undefined {
  if (status !== 400 && status !== 422) return undefined;
  return RULES.find(
    ({ quirk, words, when }) =>
      !known.has(quirk) && (when?.(binding, known) ?? true) && words.every((pattern) => pattern.test(said)),
  );
}

/** `parameters` as this server takes them. `lacksThinking`: another model made the calls that are being answered. */
export function adaptParameters(
  parameters: JsonObject,
  quirks: ReadonlySet<Quirk>,
  request: { hasTools: boolean; lacksThinking: boolean },
): JsonObject {
  const adapted = { ...parameters };
  if (quirks.has("tools_without_reasoning") && request.hasTools) adapted.reasoning_effort ??= "none";
  if (quirks.has("needs_thinking") && request.lacksThinking) {
    delete adapted.thinking;
    delete adapted.reasoning_effort;
  }
  return quirks.has("max_completion_tokens") ? renamed(adapted, "max_tokens", "max_completion_tokens") : adapted;
}

export function renamed(parameters: JsonObject, from: string, to: string): JsonObject {
  const { [from]: value, ...rest } = parameters;
  return value === undefined ? parameters : { ...rest, [to]: value };
}
