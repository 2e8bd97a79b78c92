import { hash, randomUUID } from "node:crypto";
import { type Attachment, type AttachmentInfo, PDF } from "./attachments.ts";
import type { FieldError } from "./errors.ts";
import { countPages } from "./pdf-pages.ts";
import { refusalOf, report } from "./read-fields.ts";

const DATA_URL = /^\s*data:([^,]{0,300}),/i;
/** Both of base64's alphabets are taken, with or without padding. */
const NOT_BASE64 = /[^\w+/=-]|=[^=]/;
/** Where n8n keeps a file outside the item, the item's `data` holds the name of that storage mode. */
const N8N_STORAGE_MODE = /^(filesystem(-v2)?|database|s3)$/;

export interface OpenAttachment {
  info: AttachmentInfo;
  content: Buffer;
}

/** The media type that a file's first bytes show. The library is loaded by the first attachment. */
export async function mediaTypeOf(content: Buffer): Promise<string | undefined> {
  const { fileTypeFromBuffer } = await import("file-type");
  // The library throws on some files that end too early, which have no type either.
  const found = await fileTypeFromBuffer(content).catch(() => undefined);
  // An animated PNG is a valid PNG too.
  return found?.mime === "image/apng" ? "image/png" : found?.mime;
}

/** The bytes, or what is wrong with the text. */
function decode(data: string): Buffer | string {
  if (N8N_STORAGE_MODE.test(data))
    return "is the name of n8n's storage mode, and not the file. Read the file with getBinaryDataBuffer in a Code node";
  if (/^\s*https?:/i.test(data)) return "is a URL, and the service fetches nothing. Send the file itself, in base64";
  const text = data.replace(DATA_URL, "").replace(/\s+/g, "");
  return NOT_BASE64.test(text) ? "is not base64" : Buffer.from(text, "base64");
}

async function open({ media_type, data, name }: Attachment): Promise<OpenAttachment | string> {
  const content = decode(data);
  if (typeof content === "string") return content;
  const actual = await mediaTypeOf(content);
  if (actual !== media_type) return `holds ${actual ?? "bytes of no known type"}, but media_type says ${media_type}`;
  const pages = media_type === PDF ? countPages(content) : undefined;
  const sha256 = hash("sha256", content);
  return { info: { id: randomUUID(), media_type, name, bytes: content.length, sha256, pages }, content };
}

/** Decodes an invocation's attachments. Throws a `Refusal` that names each one whose bytes are not of its type. */
export async function openAttachments(attachments: readonly Attachment[]): Promise<OpenAttachment[]> {
  const errors: FieldError[] = [];
  const opened: OpenAttachment[] = [];
  for (const [index, attachment] of attachments.entries()) {
    const result = await open(attachment);
    if (typeof result === "string") report(errors, ["attachments", index, "data"], result);
    else opened.push(result);
  }
  if (errors.length > 0) throw refusalOf(errors);
  return opened;
}
