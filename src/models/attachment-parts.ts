import { type AttachmentPart, hasAttachments, isAttachmentPart, PDF } from "../contract/attachments.ts";
import type { WireMessage } from "../contract/chat.ts";
import type { JsonObject } from "../contract/json.ts";
import { AttemptError } from "./errors.ts";

/** The attachments that a request's messages name, in base64, by id. */
export type AttachmentData = ReadonlyMap<string, string>;

/** OpenAI refuses a file that has no name, and tells its type by the name's ending too. */
function fileNameOf({ name = "attachment" }: AttachmentPart): string {
  return name.toLowerCase().endsWith(".pdf") ? name : `${name}.pdf`;
}

function partFor(part: AttachmentPart, data: AttachmentData): JsonObject {
  const base64 = data.get(part.id);
  if (base64 === undefined) throw new Error(`the attachment ${part.id} was not loaded`);
  const url = `data:${part.media_type};base64,${base64}`;
  return part.media_type === PDF
    ? { type: "file", file: { filename: fileNameOf(part), file_data: url } }
    : { type: "image_url", image_url: { url } };
}

/** The messages with each attachment's bytes in its place, as Chat Completions has them. Only the request holds these. */
export function withAttachmentData(messages: readonly WireMessage[], data: AttachmentData): WireMessage[] {
  return messages.map((message) => {
    const { content } = message;
    if (!Array.isArray(content) || !hasAttachments(message)) return message;
    return { ...message, content: content.map((part) => (isAttachmentPart(part) ? partFor(part, data) : part)) };
  });
}

/** Servers word their refusal of an image or a file in many ways, and few of them name it. */
export function withAttachmentHint(error: unknown): unknown {
  if (!(error instanceof AttemptError) || ![400, 415, 422, 500].includes(error.status ?? 0)) return error;
  const hint = `${error.hint} The request had attachments: check that this model and server take images and PDFs.`;
  return new AttemptError(error.kind, error.message, hint, error);
}
