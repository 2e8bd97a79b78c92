import { EventEmitter, once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import { z } from "zod";

export interface ReceivedSpan {
  name: string;
  traceId: string;
  spanId: string;
  parentSpanId: string | undefined;
  /** 0 is unset, 1 is ok and 2 is an error. */
  status: { code: number; message?: string };
  attributes: Record<string, unknown>;
  resource: Record<string, unknown>;
  startMs: number;
  endMs: number;
}

export interface OtlpReceiver {
  /** The base, for `OTEL_EXPORTER_OTLP_ENDPOINT` or `LANGFUSE_BASE_URL`. */
  url: string;
  /** From JSON requests. Protobuf ones are taken but not decoded: see `requests`. */
  spans: ReceivedSpan[];
  requests: { headers: IncomingHttpHeaders; body: Buffer; status: number }[];
  readonly connections: number;
  /** Statuses to answer the next requests with, before any check. */
  failures: number[];
  waitFor(predicate: (span: ReceivedSpan) => boolean): Promise<ReceivedSpan>;
  close(): Promise<void>;
}

type Langfuse = { publicKey: string; secretKey: string };

const LANGFUSE_MAX_BYTES = 5_000_000;

const valueSchema: z.ZodType<unknown> = z.union([
  z.object({ stringValue: z.string() }).transform((value) => value.stringValue),
  z.object({ boolValue: z.boolean() }).transform((value) => value.boolValue),
  z.object({ intValue: z.union([z.number(), z.string()]) }).transform((value) => Number(value.intValue)),
  z.object({ doubleValue: z.number() }).transform((value) => value.doubleValue),
  z
    .object({ arrayValue: z.object({ values: z.array(z.lazy(() => valueSchema)) }) })
    .transform((value) => value.arrayValue.values),
]);
const attributesSchema = z
  .array(z.object({ key: z.string(), value: valueSchema }))
  .transform((pairs) => Object.fromEntries(pairs.map(({ key, value }) => [key, value])));
const spanSchema = z.object({
  name: z.string(),
  traceId: z.string().regex(/^(?!0+$)[\da-f]{32}$/),
  spanId: z.string().regex(/^(?!0+$)[\da-f]{16}$/),
  parentSpanId: z.string().optional(),
  status: z.object({ code: z.number(), message: z.string().optional() }),
  attributes: attributesSchema,
  startTimeUnixNano: z.coerce.number(),
  endTimeUnixNano: z.coerce.number(),
});
const exportSchema = z.object({
  resourceSpans: z.array(
    z.object({
      resource: z.object({ attributes: attributesSchema }),
      scopeSpans: z.array(z.object({ spans: z.array(spanSchema) })),
    }),
  ),
});

/** An OTLP/HTTP collector or, given keys, a stand-in for Langfuse's ingestion. */
export async function startOtlpReceiver(options: { host?: string; langfuse?: Langfuse } = {}): Promise<OtlpReceiver> {
  const { host = "127.0.0.1", langfuse } = options;
  const spans: ReceivedSpan[] = [];
  const requests: OtlpReceiver["requests"] = [];
  const failures: number[] = [];
  const arrivals = new EventEmitter().setMaxListeners(0);
  let connections = 0;

  const server = createServer(async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    let status = failures.shift() ?? statusFor(request, body, langfuse);
    if (status === 200 && request.headers["content-type"]?.startsWith("application/json")) {
      try {
        spans.push(...flatten(request.headers["content-encoding"] === "gzip" ? gunzipSync(body) : body));
      } catch {
        status = 400;
      }
    }
    requests.push({ headers: request.headers, body, status });
    response.writeHead(status, { "content-type": "application/json" });
    response.end(JSON.stringify(status === 200 ? {} : { error: response.statusMessage }));
    arrivals.emit("request");
  });
  server.on("connection", () => connections++);
  await once(server.listen(0, host), "listening");

  return {
    url: `http://${host.includes(":") ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    spans,
    requests,
    failures,
    get connections() {
      return connections;
    },
    async waitFor(predicate) {
      for (;;) {
        const span = spans.find(predicate);
        if (span) return span;
        await once(arrivals, "request");
      }
    },
    close: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
}

/** Langfuse gives a trace its row, input and output only from such a span. Each version reads a mark of its own. */
export function isLangfuseRoot({ parentSpanId, attributes }: ReceivedSpan): boolean {
  const marks = [attributes["langfuse.internal.is_app_root"], attributes["langfuse.internal.as_root"]];
  return !parentSpanId || marks.every((mark) => String(mark) === "true");
}

function statusFor({ method, url, headers }: IncomingMessage, body: Buffer, langfuse: Langfuse | undefined): number {
  if (url !== (langfuse ? "/api/public/otel/v1/traces" : "/v1/traces")) return 404;
  if (method !== "POST") return 405;
  const isKnownType = /^application\/(json|x-protobuf)\b/.test(headers["content-type"] ?? "");
  if (!langfuse) return isKnownType ? 200 : 415;
  if (headers.authorization !== `Basic ${btoa(`${langfuse.publicKey}:${langfuse.secretKey}`)}`) return 401;
  if (body.length > LANGFUSE_MAX_BYTES) return 413;
  return isKnownType && Number(headers["x-langfuse-ingestion-version"] ?? 0) <= 4 ? 200 : 400;
}

function flatten(body: Buffer): ReceivedSpan[] {
  return exportSchema.parse(JSON.parse(body.toString())).resourceSpans.flatMap(({ resource, scopeSpans }) =>
    scopeSpans
      .flatMap(({ spans }) => spans)
      .map(({ startTimeUnixNano, endTimeUnixNano, parentSpanId, ...span }) => ({
        ...span,
        parentSpanId: parentSpanId || undefined,
        resource: resource.attributes,
        startMs: startTimeUnixNano / 1e6,
        endMs: endTimeUnixNano / 1e6,
      })),
  );
}
