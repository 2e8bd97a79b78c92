import type { ToolOutcome } from "./tool.ts";

/** The most of a service's own error text that is passed on. */
export const MAX_ERROR_BODY_BYTES = 4096;

export const failed = (text: string): ToolOutcome => ({ status: "failed", text });
export const cutOff = (text: string): ToolOutcome => ({ status: "cut_off", text });
/** A final answer that is no success, and that does not show that the tool did nothing. */
export const mayHaveActed = (text: string): ToolOutcome => ({ status: "failed", text, mayHaveActed: true });
export const succeeded = (text: string): ToolOutcome => ({ status: "succeeded", text });

const UNSUCCESSFUL = { failed, cut_off: cutOff, may_have_acted: mayHaveActed };

/** Ends an attempt early, from however deep within it. Its message is what the model reads. */
export class ToolError extends Error {
  override readonly name = "ToolError";
  readonly outcome: ToolOutcome;

  constructor(kind: keyof typeof UNSUCCESSFUL, message: string) {
    super(message);
    this.outcome = UNSUCCESSFUL[kind](message);
  }
}

export function markCut(text: string, maxBytes: number): string {
  return `${text}\n[cut at ${maxBytes} bytes]`;
}

/** The text if it fits, else its whole characters that do and a mark. */
export function cutAt(text: string, maxBytes: number): string {
  if (Buffer.byteLength(text) <= maxBytes) return text;
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(maxBytes));
  return markCut(text.slice(0, read), maxBytes);
}

/** A call's signal ends with this when the tool's code has thrown outside its promise. */
export class StrayError extends Error {}
