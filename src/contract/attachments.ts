import { z } from "zod";
import type { WireMessage } from "./chat.ts";
import type { JsonObject } from "./json.ts";

export const PDF = "application/pdf";
/** The types that OpenAI's two APIs take as parts of a message. */
export const ATTACHMENT_TYPES = ["image/png", "image/jpeg", "image/webp", "image/gif", PDF] as const;
export const MAX_ATTACHMENTS = 20;
const MAX_NAME_LENGTH = 255;

/** The type that a caller's text names. Case and parameters do not count, and `image/jpg` is a common slip. */
export function attachmentTypeIn(text: string): (typeof ATTACHMENT_TYPES)[number] | undefined {
  const named = text.split(";", 1)[0]?.trim().toLowerCase().replace("image/jpg", "image/jpeg");
  return ATTACHMENT_TYPES.find((type) => type === named);
}

/** An attachment as a caller sends it. */
export const attachmentSchema = z.strictObject({
  media_type: z.enum(ATTACHMENT_TYPES),
  data: z.string().min(1).describe("The file in base64, or as a data URL."),
  name: z.string().max(MAX_NAME_LENGTH).optional().describe("The file's name, which the model is told."),
});
export type Attachment = z.infer<typeof attachmentSchema>;

/** What stands for an attachment in a run's log, state and records. The bytes are stored apart, under `id`. */
const attachmentInfoSchema = z.object({
  id: z.uuid(),
  media_type: z.enum(ATTACHMENT_TYPES),
  name: z.string().optional(),
  bytes: z.number().int(),
  sha256: z.string(),
  pages: z.number().int().optional().describe("For a PDF whose pages could be counted."),
});
export type AttachmentInfo = z.infer<typeof attachmentInfoSchema>;

export const attachmentDetailSchema = attachmentInfoSchema.extend({ data: z.string().describe("In base64.") });
export type AttachmentDetail = z.infer<typeof attachmentDetailSchema>;

/** A part of a message that becomes an image or a file part as the request is written. */
export type AttachmentPart = AttachmentInfo & { type: "attachment" };

export function isAttachmentPart(part: JsonObject): part is JsonObject & AttachmentPart {
  return part?.type === "attachment";
}

export function hasAttachments({ content }: WireMessage): boolean {
  return Array.isArray(content) && content.some(isAttachmentPart);
}

export function attachmentsIn({ content }: WireMessage): AttachmentPart[] {
  return Array.isArray(content) ? content.filter(isAttachmentPart) : [];
}

export function describeAttachment({ name, media_type, bytes }: AttachmentInfo): string {
  return `${name === undefined ? "" : `${JSON.stringify(name)}, `}${media_type}, ${bytes} bytes`;
}
