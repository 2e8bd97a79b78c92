import { isUtf8 } from "node:buffer";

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

/** UTF-8, or the UTF-16 that PowerShell and Notepad write, less any byte-order mark. */
export function decodeText(bytes: Buffer): string {
  const [first, second] = bytes;
  if (bytes.length % 2 === 0) {
    if ((first === 0xff && second === 0xfe) || (first && second === 0)) return withoutBom(bytes.toString("utf16le"));
    if ((first === 0xfe && second === 0xff) || (first === 0 && second)) {
      return withoutBom(Buffer.from(bytes).swap16().toString("utf16le"));
    }
  }
  const text = bytes.toString("utf8");
  if (!isUtf8(bytes)) throw new EncodingError(text.slice(0, text.indexOf(REPLACEMENT)).split("\n").length);
  return withoutBom(text);
}

export function withoutBom(text: string): string {
  return text.replace(/^\ufeff+/, "");
}
