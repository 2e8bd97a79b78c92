import type { Readable } from "node:stream";

export interface HttpRequest {
  url: string;
  method: string;
  headers?: Record<string, string>;
  body?: string | Uint8Array;
  /** Connect only to a local address. */
  localOnly: boolean;
  /** The only bound on time, for headers and body alike. Aborting it closes the socket. */
  signal: AbortSignal;
}

export interface HttpResponse {
  status: number;
  headers: Record<string, string | string[] | undefined>;
  /** Decompressed. Read it with `text`, or read or destroy it yourself. */
  body: Readable;
  /** Stops reading at `maxBytes`, on a whole character, and closes the socket if there was more. */
  text(maxBytes: number): Promise<{ text: string; truncated: boolean }>;
}

/**
 * `blocked`: the address is not local. `unsent`: no byte of the request left (refused, no such name, TLS).
 * `cut_off`: the other side may have acted on it.
 */
export type OutboundErrorKind = "blocked" | "unsent" | "cut_off";

/** Its message names the host and the cause, and never a path, query or credential. */
export class OutboundError extends Error {
  override readonly name = "OutboundError";
  readonly kind: OutboundErrorKind;
  readonly host: string;

  constructor(kind: OutboundErrorKind, host: string, message: string) {
    super(message);
    this.kind = kind;
    this.host = host;
  }
}

/** Every connection that the runtime opens, the database's aside, comes from here. It follows no redirect and never retries. */
export interface HttpClient {
  /** Rejects, as `text` does, only with an `OutboundError`. */
  request(request: HttpRequest): Promise<HttpResponse>;
  /** The same rules, for libraries that want a `fetch`. */
  fetchFor(localOnly: boolean): typeof fetch;
  /** Whether `localOnly` would let a connection through just now. For warnings: the check that counts is made on connecting. */
  isLocal(url: string): Promise<boolean>;
  close(): Promise<void>;
}
