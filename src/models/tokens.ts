import { isAttachmentPart, PDF } from "../contract/attachments.ts";
import type { OfferedTool, WireMessage } from "../contract/chat.ts";
import { type JsonObject, stringifyJson } from "../contract/json.ts";

/** For the role and the separators that a chat template adds. */
const TOKENS_PER_MESSAGE = 6;
/** An image's tokens have little to do with the length of its base64. */
const TOKENS_PER_MEDIA_PART = 1500;
/** A model is given the text of each page and a picture of it. */
const TOKENS_PER_PDF_PAGE = 2000;
/** For a PDF whose pages could not be counted. */
const BYTES_PER_PDF_PAGE = 100_000;
const FIRST_THREE_BYTE_CHARACTER = 0x800;

export type Sendable = { messages: readonly WireMessage[]; tools: readonly OfferedTool[] };

const messageEstimates = new WeakMap<WireMessage, number>();

/**
 * Meant to run high: English takes about four letters a token and is charged at three. Digits and CJK characters are a
 * token each in many vocabularies. A real tokenizer differs by model, and would have to be downloaded.
 */
export function estimateText(text: string): number {
  let sixths = 0;
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code === 0x20 || (code >= 0x61 && code <= 0x7a)) sixths += 2;
    else if (code >= FIRST_THREE_BYTE_CHARACTER || (code >= 0x30 && code <= 0x39)) sixths += 6;
    else sixths += 4;
  }
  return Math.ceil(sixths / 6);
}

export function estimateMessages(messages: readonly WireMessage[]): number {
  return messages.reduce((sum, message) => sum + (messageEstimates.get(message) ?? estimateMessage(message)), 0);
}

export function estimatePrompt({ messages, tools }: Sendable): number {
  return estimateMessages(messages) + (tools.length > 0 ? estimateText(stringifyJson(tools)) : 0);
}

function estimateMessage(message: WireMessage): number {
  const { content, tool_calls: calls = [], reasoning_content, reasoning } = message;
  let tokens = TOKENS_PER_MESSAGE + estimateText(reasoning_content ?? reasoning ?? "");
  if (typeof content === "string") tokens += estimateText(content);
  else for (const part of content ?? []) tokens += estimatePart(part);
  for (const call of calls) tokens += TOKENS_PER_MESSAGE + estimateText(call.function.name + call.function.arguments);
  messageEstimates.set(message, tokens);
  return tokens;
}

function estimatePart(part: JsonObject): number {
  if (typeof part.text === "string") return estimateText(part.text);
  if (!isAttachmentPart(part) || part.media_type !== PDF) return TOKENS_PER_MEDIA_PART;
  return TOKENS_PER_PDF_PAGE * (part.pages ?? Math.ceil(part.bytes / BYTES_PER_PDF_PAGE));
}
