import { setTimeout as sleep } from "node:timers/promises";
import { JsonTraceSerializer, ProtobufTraceSerializer } from "@opentelemetry/otlp-transformer";
import type { tracing } from "@opentelemetry/sdk-node";
import type { Logger } from "pino";
import { messageOf } from "../contract/errors.ts";
import { type HttpClient, OutboundError } from "../outbound/http.ts";
import type { Collector, ExportSettings } from "./export-settings.ts";

type Span = tracing.ReadableSpan;
type Parts = { collector: Collector; localOnly: boolean; settings: ExportSettings; http: HttpClient; log: Logger };
/** `retryAfterMs` is set only where the collector is known not to have kept the batch. */
type Failure = { cause: string; retryAfterMs?: number };

const ENCODINGS = {
  "http/json": { serializer: JsonTraceSerializer, contentType: "application/json" },
  "http/protobuf": { serializer: ProtobufTraceSerializer, contentType: "application/x-protobuf" },
};
/** Langfuse Cloud refuses a request over 5 MB. */
const MAX_REQUEST_BYTES = 4_500_000;
/** Keeps each pause for serializing to a few milliseconds. */
const MAX_BATCH_CHARS = 1_000_000;
const MAX_QUEUED_CHARS = 48_000_000;
const ATTRIBUTE_OVERHEAD_CHARS = 64;
const MAX_REPLY_BYTES = 4096;
const MAX_ATTEMPTS = 4;
const FIRST_RETRY_MS = 500;
const MAX_RETRY_MS = 30_000;
const RETRIED_STATUSES = [429, 502, 503, 504];
const SHUTDOWN_MS = 3000;
const WARNING_INTERVAL_MS = 60_000;

/**
 * Batches spans for one collector, one request at a time. The SDK's own batching bounds neither bytes nor a
 * shutdown, and its exporters open connections that the deployment mode cannot govern.
 */
export class SpanQueue implements tracing.SpanProcessor {
  readonly #parts: Parts;
  readonly #queued: { span: Span; chars: number }[] = [];
  #queuedChars = 0;
  #timer: NodeJS.Timeout | undefined;
  #sending: Promise<void> | undefined;
  #request: AbortController | undefined;
  readonly #closing = new AbortController();
  #isClosed = false;
  #unreportedSpans = 0;
  #warnedAtMs = Number.NEGATIVE_INFINITY;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  onStart(): void {}

  onEnd(span: Span): void {
    if (this.#isClosed) return;
    const chars = charsOf(span);
    if (this.#queued.length >= this.#parts.settings.maxQueuedSpans || this.#queuedChars + chars > MAX_QUEUED_CHARS) {
      this.#drop(1, "The queue is full: the collector is down, or slower than the runs.");
      return;
    }
    this.#queued.push({ span, chars });
    this.#queuedChars += chars;
    this.#schedule();
  }

  async forceFlush(): Promise<void> {
    while (this.#sending || (this.#queued.length > 0 && !this.#isClosed)) await this.#sendNext();
  }

  async shutdown(): Promise<void> {
    this.#closing.abort();
    const deadline = setTimeout(() => {
      this.#isClosed = true;
      this.#request?.abort();
    }, SHUTDOWN_MS);
    await this.forceFlush();
    clearTimeout(deadline);
    clearTimeout(this.#timer);
    this.#isClosed = true;
    this.#unreportedSpans += this.#queued.splice(0).length;
    if (this.#unreportedSpans > 0) this.#warn("The collector had not taken them by shutdown.");
  }

  #schedule(): void {
    if (this.#sending || this.#isClosed || this.#queued.length === 0) return;
    const { maxBatchSpans, delayMs } = this.#parts.settings;
    if (this.#queued.length >= maxBatchSpans || this.#queuedChars >= MAX_BATCH_CHARS) void this.#sendNext();
    else this.#timer ??= setTimeout(() => this.#sendNext(), delayMs).unref();
  }

  #sendNext(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    // Starts on a later turn, so the run that filled the batch does not pay for serializing it.
    this.#sending ??= new Promise(setImmediate)
      .then(() => this.#send(this.#takeBatch()))
      .finally(() => {
        this.#sending = undefined;
        this.#schedule();
      });
    return this.#sending;
  }

  #takeBatch(): Span[] {
    let count = 0;
    let batchChars = 0;
    for (const { chars } of this.#queued) {
      if (count >= this.#parts.settings.maxBatchSpans || batchChars >= MAX_BATCH_CHARS) break;
      count += 1;
      batchChars += chars;
    }
    this.#queuedChars -= batchChars;
    return this.#queued.splice(0, count).map(({ span }) => span);
  }

  async #send(spans: Span[]): Promise<void> {
    try {
      const body = ENCODINGS[this.#parts.settings.protocol].serializer.serializeRequest(spans) ?? new Uint8Array();
      if (body.length > MAX_REQUEST_BYTES && spans.length > 1) {
        await this.#send(spans.slice(0, spans.length >> 1));
        await this.#send(spans.slice(spans.length >> 1));
        return;
      }
      const failure = await this.#postWithRetries(body);
      if (failure) this.#drop(spans.length, failure.cause);
    } catch (error) {
      this.#drop(spans.length, messageOf(error));
    }
  }

  async #postWithRetries(body: Uint8Array): Promise<Failure | undefined> {
    const { signal } = this.#closing;
    for (let attempt = 1; ; attempt += 1) {
      const failure = await this.#post(body);
      if (failure?.retryAfterMs === undefined || attempt === MAX_ATTEMPTS || signal.aborted) return failure;
      const waitMs = Math.min(Math.max(failure.retryAfterMs, FIRST_RETRY_MS * 2 ** (attempt - 1)), MAX_RETRY_MS);
      // A shutdown ends the wait, for one last try.
      await sleep(waitMs, undefined, { signal, ref: false }).catch(() => {});
    }
  }

  async #post(body: Uint8Array): Promise<Failure | undefined> {
    if (this.#isClosed) return { cause: "The service is stopping." };
    const { collector, localOnly, settings, http } = this.#parts;
    const request = new AbortController();
    this.#request = request;
    const timeout = setTimeout(() => request.abort(), settings.timeoutMs);
    try {
      const headers = { ...collector.headers, "content-type": ENCODINGS[settings.protocol].contentType };
      const { url } = collector;
      const reply = await http.request({ url, method: "POST", headers, body, localOnly, signal: request.signal });
      // The reply is read to free the connection, and never logged: it may quote a span.
      await reply.text(MAX_REPLY_BYTES);
      if (reply.status >= 200 && reply.status < 300) return undefined;
      const cause = `The collector answered ${reply.status}.${reply.status === 401 ? " Check its keys." : ""}`;
      if (!RETRIED_STATUSES.includes(reply.status)) return { cause };
      return { cause, retryAfterMs: Number(reply.headers["retry-after"]) * 1000 || 0 };
    } catch (error) {
      // A batch that was cut off may have arrived, and Langfuse can show a repeated span twice.
      const isUnsent = error instanceof OutboundError && error.kind === "unsent";
      return { cause: messageOf(error), retryAfterMs: isUnsent ? 0 : undefined };
    } finally {
      clearTimeout(timeout);
    }
  }

  #drop(spans: number, cause: string): void {
    this.#unreportedSpans += spans;
    if (performance.now() - this.#warnedAtMs >= WARNING_INTERVAL_MS) this.#warn(cause);
  }

  #warn(cause: string): void {
    const collector = new URL(this.#parts.collector.url).host;
    this.#parts.log.warn({ collector, spans: this.#unreportedSpans, cause }, "Spans were dropped");
    this.#unreportedSpans = 0;
    this.#warnedAtMs = performance.now();
  }
}

function charsOf({ attributes, status }: Span): number {
  let chars = status.message?.length ?? 0;
  for (const key in attributes) {
    const value = attributes[key];
    const items = Array.isArray(value) ? value.length : 1;
    chars += items * ATTRIBUTE_OVERHEAD_CHARS + (typeof value === "string" ? value.length : 0);
  }
  return chars;
}
