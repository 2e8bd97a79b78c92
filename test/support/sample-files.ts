import { randomBytes } from "node:crypto";
import { deflateSync } from "node:zlib";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/** A PNG of one pixel, followed by random text that tells it from any other. */
export function samplePng(extraBytes = 32): Buffer {
  return Buffer.concat([Buffer.from(PIXEL, "base64"), Buffer.from(randomBytes(extraBytes / 2).toString("hex"))]);
}

/** The objects of a PDF with blank pages. With `isPacked` they are in an object stream, as most programs write them. */
export function samplePdf(pages = 1, isPacked = false): Buffer {
  const objects = "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 99 99] >>\n".repeat(pages);
  const head = `%PDF-1.5\n%${randomBytes(16).toString("hex")}\n2 0 obj << /Type /Pages /Count ${pages} >> endobj\n`;
  const packed = ["3 0 obj << /Type /ObjStm /Filter /FlateDecode >>\nstream\n", deflateSync(objects), "\nendstream\n"];
  return Buffer.concat([head, ...(isPacked ? packed : [objects]), "%%EOF\n"].map((piece) => Buffer.from(piece)));
}

export function attached(content: Buffer, name?: string) {
  const media_type = content.subarray(0, 4).toString() === "%PDF" ? "application/pdf" : "image/png";
  return { media_type, data: content.toString("base64"), name };
}

export function dataUrlOf(content: Buffer): string {
  const { media_type, data } = attached(content);
  return `data:${media_type};base64,${data}`;
}
