import { inflateSync } from "node:zlib";

// The count serves only to estimate tokens. A PDF library would build a stranger's whole document to give it.

const PAGE_OR_OBJECT_STREAM = /\/Type\s{0,8}\/(Page|ObjStm)\b/g;
const STREAM_START = /stream\r?\n/;
const MAX_DICTIONARY_BYTES = 512;
const MAX_OBJECT_STREAMS = 500;
const MAX_INFLATED_BYTES = 8 * 2 ** 20;

/** Counts a PDF's page objects, compressed ones too. Gives undefined if it finds none, as in an encrypted file. */
export function countPages(pdf: Buffer): number | undefined {
  const text = pdf.toString("latin1");
  let [pages, streams, room] = [0, 0, MAX_INFLATED_BYTES];
  for (const { 1: type, index } of text.matchAll(PAGE_OR_OBJECT_STREAM)) {
    if (type === "Page") {
      pages += 1;
      continue;
    }
    const start = STREAM_START.exec(text.slice(index, index + MAX_DICTIONARY_BYTES));
    if (!start || ++streams > MAX_OBJECT_STREAMS) return undefined;
    try {
      const objects = inflateSync(pdf.subarray(index + start.index + start[0].length), { maxOutputLength: room });
      room -= objects.length;
      for (const [, inner] of objects.toString("latin1").matchAll(PAGE_OR_OBJECT_STREAM)) if (inner === "Page") pages++;
    } catch {
      return undefined;
    }
  }
  return pages || undefined;
}
