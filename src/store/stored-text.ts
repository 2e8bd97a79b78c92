// U+001A (SUBSTITUTE) starts an escape of four hex digits. Under the `u` flag the range matches lone surrogates only.
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: control characters are what is escaped
const UNSTORABLE = /[\u0000\u001a\ud800-\udfff]/gu;
const ESCAPE = /\u001a([0-9a-f]{4})/g;

/** Escapes a string for `text` and `jsonb`. Ordinary strings stay as they are, and no two share a form. */
export function toStored(id: string): string {
  return id.replace(UNSTORABLE, (unit) => `\u001a${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function fromStored(stored: string): string {
  return stored.replace(ESCAPE, (_escape, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
}
