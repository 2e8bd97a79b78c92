import { exactDigitsOf } from "../contract/exact-numbers.ts";
import { isJsonObject, type Json } from "../contract/json.ts";
import type { Binding } from "../definitions/model.ts";
import type { HttpResponse } from "../outbound/http.ts";
import type { ChatUsage } from "./models.ts";
import type { Completion } from "./normaliser.ts";
import { estimatePrompt, estimateText, type Sendable } from "./tokens.ts";

const TOKENS_PER_PRICE = 1_000_000;
/** Past these a figure is a server's mistake, and a run's totals could overflow. */
const MAX_REPORTED_TOKENS = 100_000_000;
const MAX_REPORTED_USD = 1_000_000;

export function usageOf(
  { price }: Binding,
  prompt: Sendable,
  completion: Completion,
  headers: HttpResponse["headers"],
): ChatUsage {
  const { prompt_tokens, completion_tokens, total_tokens, cost } = completion.usage;
  // No prompt is free: a server that does not count sends zeros.
  const input = tokensOf(prompt_tokens) || null;
  const output = input === null ? tokensOf(completion_tokens) || null : tokensOf(completion_tokens);
  const counted = (input ?? estimatePrompt(prompt)) + (output ?? estimateText(completion.generatedText()));
  const { prompt_tokens_details, prompt_cache_hit_tokens, completion_tokens_details } = completion.usage;
  // DeepSeek has a name of its own for cached tokens.
  const reportedCached = detailOf(prompt_tokens_details, "cached_tokens") ?? tokensOf(prompt_cache_hit_tokens) ?? 0;
  const cached = Math.min(reportedCached, input ?? 0);
  const reasoning = detailOf(completion_tokens_details, "reasoning_tokens");
  const priced =
    price && input !== null && output !== null
      ? ((input - cached) * price.input + cached * (price.cached_input ?? price.input) + output * price.output) /
        TOKENS_PER_PRICE
      : null;
  const headerCost = dollarsOf(headers["x-litellm-response-cost"]);
  // A stream's headers leave before its cost is known, so a zero there means nothing.
  const stated = completion.isStreamed ? headerCost || null : headerCost;
  return {
    input_tokens: input,
    output_tokens: output,
    // Some servers count reasoning only in the total.
    counted_tokens: Math.max(counted, tokensOf(total_tokens) ?? 0),
    cost_usd: stated ?? dollarsOf(cost) ?? priced,
    ...(cached ? { cached_tokens: cached } : {}),
    ...(reasoning ? { reasoning_tokens: reasoning } : {}),
  };
}

function detailOf(details: Json | undefined, name: string): number | null {
  return isJsonObject(details) ? tokensOf(details[name]) : null;
}

function tokensOf(value: unknown): number | null {
  const isCount = typeof value === "number" && Number.isInteger(value) && value >= 0 && value <= MAX_REPORTED_TOKENS;
  return isCount ? value : null;
}

function dollarsOf(value: unknown): number | null {
  const text = exactDigitsOf(value) ?? value;
  const amount = typeof text === "string" && text.trim() !== "" ? Number(text) : text;
  return typeof amount === "number" && amount >= 0 && amount <= MAX_REPORTED_USD ? amount : null;
}
