import { ROOT_CONTEXT, SpanStatusCode } from "@opentelemetry/api";
import { millisToHrTime } from "@opentelemetry/core";
import { resources, tracing } from "@opentelemetry/sdk-node";
import type { Logger } from "pino";
import type { HttpClient } from "../outbound/http.ts";
import { everythingMustBeLocal } from "../policy/modes.ts";
import { type ExportSettings, withOtelVariables } from "./export-settings.ts";
import { recordedTrace } from "./recorded-trace.ts";
import { silentTrace } from "./silent-trace.ts";
import { createSpanProcessor } from "./span-processor.ts";
import { contextOf, newTraceIds } from "./trace-ids.ts";
import type { RunTrace, TracedRun, Tracing } from "./tracing.ts";

const NAME = "synedrix-agent-runtime";

export function exportingTracing(settings: ExportSettings, http: HttpClient, log: Logger): Tracing {
  const { anywhere, local, sampler } = withOtelVariables(settings.variables, () => ({
    // Air-gapped runs have queues of their own, so their spans never share a request with spans that may leave.
    anywhere: createPipeline(settings, http, log, false),
    local: createPipeline(settings, http, log, true),
    // This tracer exports nothing. It applies `OTEL_TRACES_SAMPLER` once, and the answer is stored with the run.
    sampler: new tracing.BasicTracerProvider().getTracer(NAME),
  }));
  return {
    newIds: (traceparent) => newTraceIds(traceparent, (caller) => sampler.startSpan(NAME, {}, caller).spanContext()),
    open(run) {
      if (!run.ids.sampled) return silentTrace(run.ids);
      return (everythingMustBeLocal(run.mode) ? local : anywhere).open(run);
    },
    async isWithheld(mode) {
      if (!everythingMustBeLocal(mode)) return false;
      return (await Promise.all(settings.collectors.map(({ url }) => http.isLocal(url)))).includes(false);
    },
    async shutdown() {
      await Promise.all([anywhere.shutdown(), local.shutdown()]);
    },
  };
}

/** The provider is never registered, so it cannot clash with one that a graph file or a host program sets up. */
function createPipeline(settings: ExportSettings, http: HttpClient, log: Logger, localOnly: boolean) {
  // The SDK asks for ids within `startSpan`. Ours were given out long before, the root's perhaps by another replica.
  let next = { traceId: "", spanId: "" };
  const provider = new tracing.BasicTracerProvider({
    resource: resources
      .defaultResource()
      .merge(resources.resourceFromAttributes({ "service.name": NAME }))
      .merge(resources.detectResources({ detectors: [resources.envDetector] })),
    sampler: new tracing.AlwaysOnSampler(),
    idGenerator: { generateTraceId: () => next.traceId, generateSpanId: () => next.spanId },
    spanProcessors: settings.collectors.map((collector) =>
      createSpanProcessor({ collector, localOnly, settings, http, log }),
    ),
  });
  const tracer = provider.getTracer(NAME);

  const open = (run: TracedRun): RunTrace =>
    recordedTrace(run, settings.traceContent, (record, runAttributes) => {
      next = { traceId: run.ids.traceId, spanId: record.spanId };
      const parent = record.parentSpanId ? contextOf(run.ids, record.parentSpanId) : ROOT_CONTEXT;
      const span = tracer.startSpan(
        record.name,
        { kind: record.kind, startTime: millisToHrTime(record.startMs) },
        parent,
      );
      span.setAttributes(runAttributes).setAttributes(record.attributes);
      if (record.errorMessage !== undefined)
        span.setStatus({ code: SpanStatusCode.ERROR, message: record.errorMessage });
      span.end(millisToHrTime(record.endMs ?? record.startMs));
    });
  return { open, shutdown: () => provider.shutdown() };
}
