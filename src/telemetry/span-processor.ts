import { tracing } from "@opentelemetry/sdk-node";
import type { Logger } from "pino";
import { MAX_TIMER_MS } from "../contract/timeouts.ts";
import type { ExportSettings } from "./export-settings.ts";
import { charsOf, type ExporterParts, SpanExporter } from "./span-exporter.ts";

const MAX_HELD_CHARS = 48_000_000;
const WARNING_INTERVAL_MS = 60_000;

/** The SDK's batch processor for one collector. It bounds only a count and drops in silence, so both are added here. */
export function createSpanProcessor(
  parts: Omit<ExporterParts, "onSettled"> & { settings: ExportSettings; log: Logger },
): tracing.SpanProcessor {
  const held = { spans: 0, chars: 0 };
  const dropped = { spans: 0, cause: "", warnedAtMs: Number.NEGATIVE_INFINITY };

  function warn(): void {
    const { spans, cause } = dropped;
    parts.log.warn({ collector: new URL(parts.collector.url).host, spans, cause }, "Spans were dropped");
    dropped.spans = 0;
    dropped.warnedAtMs = performance.now();
  }

  function drop(spans: number, cause: string): void {
    dropped.spans += spans;
    dropped.cause = cause;
    if (performance.now() - dropped.warnedAtMs >= WARNING_INTERVAL_MS) warn();
  }

  const exporter = new SpanExporter({
    ...parts,
    onSettled(spans, cause) {
      held.spans -= spans.length;
      for (const span of spans) held.chars -= charsOf(span);
      if (cause !== undefined) drop(spans.length, cause);
    },
  });
  // The exporter times each request. The processor's own time-out would only start a second export beside the first.
  const batches = new tracing.BatchSpanProcessor(exporter, { exportTimeoutMillis: MAX_TIMER_MS });

  return {
    onStart: (span, context) => batches.onStart(span, context),
    onEnd(span) {
      const chars = charsOf(span);
      if (held.spans >= parts.settings.maxQueuedSpans || held.chars + chars > MAX_HELD_CHARS) {
        return drop(1, "The queue is full: the collector is down, or slower than the runs.");
      }
      held.spans += 1;
      held.chars += chars;
      batches.onEnd(span);
    },
    forceFlush: () => batches.forceFlush(),
    async shutdown() {
      // The flush hands over every span at once, so the exporter's deadline covers them all. Its errors are counted above.
      await Promise.allSettled([batches.forceFlush(), exporter.shutdown(), batches.shutdown()]);
      if (dropped.spans > 0) warn();
    },
  };
}
