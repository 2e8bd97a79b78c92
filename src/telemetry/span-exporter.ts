import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { type ExportResult, ExportResultCode } from "@opentelemetry/core";
import { JsonTraceSerializer, ProtobufTraceSerializer } from "@opentelemetry/otlp-transformer";
import type { tracing } from "@opentelemetry/sdk-node";
import { messageOf } from "../contract/errors.ts";
import { retryAfterMs } from "../contract/retry-after.ts";
import { type HttpClient, OutboundError } from "../outbound/http.ts";
import type { Collector, ExportSettings } from "./export-settings.ts";

type Span = tracing.ReadableSpan;
/** `retryAfterMs` is set only where the collector is known not to have kept the spans. */
type PostError = { cause: string; retryAfterMs?: number };

export interface ExporterParts {
  collector: Collector;
  localOnly: boolean;
  settings: Pick<ExportSettings, "protocol" | "timeoutMs">;
  http: HttpClient;
  /** Called once for each span that was handed over. `cause` says why they were dropped, if they were. */
  onSettled(spans: Span[], cause: string | undefined): void;
}

const ENCODINGS = {
  "http/json": { serializer: JsonTraceSerializer, contentType: "application/json" },
  "http/protobuf": { serializer: ProtobufTraceSerializer, contentType: "application/x-protobuf" },
};
/** Escaping makes a character 6 bytes at worst, so a request stays under Langfuse Cloud's limit of 5 MB. */
const MAX_REQUEST_CHARS = 750_000;
const ATTRIBUTE_OVERHEAD_CHARS = 64;
const MAX_REPLY_BYTES = 4096;
const MAX_ATTEMPTS = 4;
const FIRST_RETRY_MS = 500;
const MAX_RETRY_MS = 30_000;
const RETRIED_STATUSES = [429, 502, 503, 504];
const SHUTDOWN_MS = 3000;

/** A span is measured as it enters the queue, joins a request and leaves. */
const sizes = new WeakMap<Span, number>();

/** Sends OTLP, one request at a time. The SDK's own exporters open connections that a run's mode cannot govern. */
export class SpanExporter implements tracing.SpanExporter {
  readonly #parts: ExporterParts;
  readonly #closing = new AbortController();
  #sending = Promise.resolve();
  #request: AbortController | undefined;
  #isClosed = false;

  constructor(parts: ExporterParts) {
    this.#parts = parts;
  }

  export(spans: Span[], done: (result: ExportResult) => void): void {
    this.#sending = this.#sending.then(async () => {
      let code = ExportResultCode.SUCCESS;
      for (const request of requestsOf(spans)) {
        // The run that filled the batch must not pay for serializing it.
        await nextTurn();
        const cause = await this.#send(request).catch(messageOf);
        if (cause !== undefined) code = ExportResultCode.FAILED;
        this.#parts.onSettled(request, cause);
      }
      done({ code });
    });
  }

  /** Ends retries, and gives what has been handed over a few seconds to leave. */
  async shutdown(): Promise<void> {
    this.#closing.abort();
    const deadline = setTimeout(() => {
      this.#isClosed = true;
      this.#request?.abort();
    }, SHUTDOWN_MS);
    await this.#sending;
    clearTimeout(deadline);
  }

  /** Gives the cause if the spans were not taken. */
  async #send(spans: Span[]): Promise<string | undefined> {
    if (this.#isClosed) return "The collector had not taken them by shutdown.";
    const body = ENCODINGS[this.#parts.settings.protocol].serializer.serializeRequest(spans) ?? new Uint8Array();
    const { signal } = this.#closing;
    for (let attempt = 1; ; attempt += 1) {
      const error = await this.#post(body);
      if (error?.retryAfterMs === undefined || attempt === MAX_ATTEMPTS || signal.aborted) return error?.cause;
      const waitMs = Math.min(Math.max(error.retryAfterMs, FIRST_RETRY_MS * 2 ** (attempt - 1)), MAX_RETRY_MS);
      // A shutdown ends the wait, for one last try.
      await sleep(waitMs, undefined, { signal, ref: false }).catch(() => {});
    }
  }

  async #post(body: Uint8Array): Promise<PostError | undefined> {
    const { collector, localOnly, settings, http } = this.#parts;
    const request = new AbortController();
    this.#request = request;
    const timeout = setTimeout(() => request.abort(new DOMException("", "TimeoutError")), settings.timeoutMs);
    try {
      const headers = { ...collector.headers, "content-type": ENCODINGS[settings.protocol].contentType };
      const { url } = collector;
      const reply = await http.request({ url, method: "POST", headers, body, localOnly, signal: request.signal });
      // The reply is read to free the connection, and never logged: it may quote a span.
      await reply.text(MAX_REPLY_BYTES);
      if (reply.status >= 200 && reply.status < 300) return undefined;
      const cause = `The collector answered ${reply.status}.${reply.status === 401 ? " Check its keys." : ""}`;
      if (!RETRIED_STATUSES.includes(reply.status)) return { cause };
      return { cause, retryAfterMs: retryAfterMs(reply.headers["retry-after"]) };
    } catch (error) {
      // A request that was cut off may have arrived, and Langfuse can show a repeated span twice.
      const isUnsent = error instanceof OutboundError && error.kind === "unsent";
      return { cause: messageOf(error), retryAfterMs: isUnsent ? 0 : undefined };
    } finally {
      clearTimeout(timeout);
    }
  }
}

/** A span's size, near enough to bound memory and requests by. */
export function charsOf(span: Span): number {
  const known = sizes.get(span);
  if (known !== undefined) return known;
  const { name, attributes, status } = span;
  let chars = name.length + (status.message?.length ?? 0);
  for (const key in attributes) {
    const value = attributes[key];
    const items = Array.isArray(value) ? value.length : 1;
    chars += key.length + items * ATTRIBUTE_OVERHEAD_CHARS + (typeof value === "string" ? value.length : 0);
  }
  sizes.set(span, chars);
  return chars;
}

function* requestsOf(spans: Span[]): Generator<Span[]> {
  let request: Span[] = [];
  let requestChars = 0;
  for (const span of spans) {
    const chars = charsOf(span);
    if (request.length > 0 && requestChars + chars > MAX_REQUEST_CHARS) {
      yield request;
      [request, requestChars] = [[], 0];
    }
    request.push(span);
    requestChars += chars;
  }
  if (request.length > 0) yield request;
}
