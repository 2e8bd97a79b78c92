import { createReadStream } from "node:fs";
import { basename } from "node:path";
import { buffer } from "node:stream/consumers";
import { ATTACHMENT_TYPES, type Attachment } from "../contract/attachments.ts";
import { HIGHEST_MAX_BODY_BYTES } from "../contract/invocation.ts";
import { mediaTypeOf } from "../contract/open-attachments.ts";
import { fileErrorOf } from "../settings/environment.ts";

/** Base64 makes a file a third longer. */
const MAX_FILE_BYTES = (HIGHEST_MAX_BODY_BYTES / 4) * 3;

/** A file as an attachment, with the type that its bytes show. An error's message follows the file's name. */
export async function readAttachmentFile(path: string): Promise<Attachment> {
  const content = await buffer(createReadStream(path, { end: MAX_FILE_BYTES })).catch((error: unknown) => {
    throw new Error(fileErrorOf(error));
  });
  if (content.length > MAX_FILE_BYTES) throw new Error(`is over ${MAX_FILE_BYTES} bytes`);
  const actual = await mediaTypeOf(content);
  const media_type = ATTACHMENT_TYPES.find((type) => type === actual);
  if (!media_type) throw new Error(`is ${actual ?? "of no known type"}, and must be ${ATTACHMENT_TYPES.join(", ")}`);
  return { media_type, name: basename(path), data: content.toString("base64") };
}
