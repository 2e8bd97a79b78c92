import { readBytes } from "../outbound/body.ts";
import type { HttpResponse } from "../outbound/http.ts";
import { cutAt, markCut } from "./outcome.ts";

const BINARY_TYPE = /^(image\/(?!svg)|audio\/|video\/|font\/|application\/(pdf|zip|gzip)$)/;
const TEXT_TYPE = /^text\/|json|xml|yaml|javascript|urlencoded/;
/** What a decoder leaves for bytes that are not of its encoding, and a character that only binary data holds. */
const NOT_TEXT = /[\ufffd\0]/;

/** A reply's text in the charset that it declares, or else UTF-8. */
export async function decodedBody({ body, headers }: HttpResponse, maxBytes: number) {
  const contentType = String(headers["content-type"] ?? "").toLowerCase();
  const decoder = decoderFor(/;\s*charset\s*=\s*["']?([\w.:-]+)/.exec(contentType)?.[1]);
  const { bytes, truncated } = await readBytes(body, maxBytes);
  // A streaming decoder holds back a character that the cut has split. On Node 20 it alone gets windows-1252 right.
  const text = decoder.decode(bytes, { stream: true }) + (truncated ? "" : decoder.decode());
  const type = /^\s*([\w.+-]{1,64}\/[\w.+-]{1,128})/.exec(contentType)?.[1] ?? "unknown";
  return { text, truncated, type, encoding: decoder.encoding, size: bytes.length };
}

/** What a model reads of a reply: its text, visibly cut at `maxBytes`, or only the type and size of a binary one. */
export async function readableBody(response: HttpResponse, maxBytes: number): Promise<string> {
  const { text, truncated, type, encoding, size } = await decodedBody(response, maxBytes);
  if (size > 0 && (BINARY_TYPE.test(type) || (!TEXT_TYPE.test(type) && NOT_TEXT.test(text)))) {
    return `[binary reply of type ${type}, ${truncated ? "over " : ""}${size} bytes, left out]`;
  }
  const fits = Buffer.byteLength(text) <= maxBytes;
  const shown = fits && truncated ? markCut(text, maxBytes) : cutAt(text, maxBytes);
  return text.includes("\ufffd")
    ? `${shown}\n[each \ufffd stands for text that could not be read as ${encoding}]`
    : shown;
}

/** A label that no standard knows, such as MySQL's `utf8mb4`, counts as none. */
function decoderFor(charset: string | undefined) {
  try {
    return new TextDecoder(charset);
  } catch {
    return new TextDecoder();
  }
}
