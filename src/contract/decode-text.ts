import { isUtf8 } from "node:buffer";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";

const REPLACEMENT = "\ufffd";

/** Bytes in some other encoding. Which one cannot be told, and a guess would change the text in silence. */
export class EncodingError extends Error {
  override readonly name = "EncodingError";
  readonly line: number;

  constructor(line: number) {
    super("is not valid UTF-8");
    this.line = line;
  }
}

/** The WHATWG decoder: UTF-8, or what a byte-order mark says. Text in which it had to replace bytes is refused. */
export function decodeText(bytes: Buffer): string {
  const text = legacyHookDecode(bytes);
  if (text.includes(REPLACEMENT) && !isUtf8(bytes)) throw new EncodingError(lineOf(text, REPLACEMENT));
  return text;
}

/** The line on which `character` first stands, counted from 1. */
export function lineOf(text: string, character: string): number {
  return text.slice(0, text.indexOf(character)).split("\n").length;
}

export function withoutBom(text: string): string {
  return text.replace(/^\ufeff+/, "");
}
