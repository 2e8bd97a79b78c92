import { Readable } from "node:stream";
import type { Dispatcher } from "undici";
import { onAbort } from "./abort.ts";
import { decompressed, readText } from "./body.ts";
import { outboundError } from "./errors.ts";
import type { HttpResponse } from "./http.ts";
import type { Lease } from "./pool.ts";

const BODY_BUFFER_BYTES = 64 * 1024;

type Controller = Dispatcher.DispatchController;
type Outcome = { resolve(response: HttpResponse): void; reject(error: Error): void };

/** One request and its response, on a leased connection. */
export class Exchange implements Dispatcher.DispatchHandler {
  readonly #host: string;
  readonly #lease: Lease;
  readonly #outcome: Outcome;
  readonly #stopWatching: () => void;
  #mayBeSent = false;
  #isOver = false;
  #body: Readable | undefined;

  constructor(host: string, lease: Lease, signal: AbortSignal, outcome: Outcome) {
    this.#host = host;
    this.#lease = lease;
    this.#outcome = outcome;
    this.#stopWatching = onAbort(signal, () => this.#fail(abortCause(signal)));
  }

  /** undici calls this with a connected socket, just before it writes the first byte. */
  onRequestStart(controller: Controller): void {
    // Nothing may be written once `unsent` has been reported, and nothing may be written twice.
    if (this.#isOver || this.#mayBeSent) controller.abort(new DOMException("", "AbortError"));
    else this.#mayBeSent = true;
  }

  onResponseStart(controller: Controller, status: number, headers: HttpResponse["headers"]): void {
    if (status < 200 || this.#isOver) return;
    this.#body = new Readable({
      highWaterMark: BODY_BUFFER_BYTES,
      read: () => {
        if (!this.#isOver) controller.resume();
      },
      destroy: (error, done) => {
        if (this.#finish()) this.#lease.discard();
        done(error);
      },
    });
    // The connection may fail before anyone reads. A later reader still finds the error on the stream.
    this.#body.on("error", () => {});
    const isEmpty = status === 204 || status === 304 || headers["content-length"] === "0";
    const body = isEmpty ? this.#body : decompressed(this.#body, headers["content-encoding"]);
    const text = (maxBytes: number) =>
      readText(body, maxBytes).catch((error) => Promise.reject(outboundError(this.#host, true, error)));
    this.#outcome.resolve({ status, headers, body, text });
  }

  onResponseData(controller: Controller, chunk: Buffer): void {
    if (!this.#isOver && !this.#body?.push(chunk)) controller.pause();
  }

  onResponseEnd(): void {
    if (!this.#finish()) return;
    this.#lease.release();
    this.#body?.push(null);
  }

  onResponseError(_controller: Controller, error: Error): void {
    this.#fail(error);
  }

  #fail(cause: unknown): void {
    if (!this.#finish()) return;
    this.#lease.discard();
    const error = outboundError(this.#host, this.#mayBeSent, cause);
    if (this.#body) this.#body.destroy(error);
    else this.#outcome.reject(error);
  }

  /** True the first time only. */
  #finish(): boolean {
    if (this.#isOver) return false;
    this.#isOver = true;
    this.#stopWatching();
    return true;
  }
}

/** A signal's reason can be anything, even another request's `OutboundError`, so only a time-out is kept apart. */
export function abortCause(signal: AbortSignal): Error {
  return new DOMException("", signal.reason?.name === "TimeoutError" ? "TimeoutError" : "AbortError");
}
