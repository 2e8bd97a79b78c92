import { ROOT_CONTEXT, SpanStatusCode, TraceFlags, trace } from "@opentelemetry/api";
import { millisToHrTime } from "@opentelemetry/core";
import { resources, tracing } from "@opentelemetry/sdk-node";
import type { Logger } from "pino";
import type { HttpClient } from "../outbound/http.ts";
import { everythingMustBeLocal } from "../policy/modes.ts";
import type { ExportSettings } from "./export-settings.ts";
import { recordedTrace } from "./recorded-trace.ts";
import { silentTrace } from "./silent-trace.ts";
import { SpanQueue } from "./span-queue.ts";
import { newTraceIds, type Sampling } from "./trace-ids.ts";
import type { RunTrace, TracedRun, Tracing } from "./tracing.ts";

export function exportingTracing(settings: ExportSettings, http: HttpClient, log: Logger): Tracing {
  // Air-gapped runs have queues of their own, so their spans never share a request with spans that may leave.
  const anywhere = createPipeline(settings, http, log, false);
  const local = createPipeline(settings, http, log, true);
  const sampling = samplingOf(settings.sampler);
  return {
    newIds: (traceparent) => newTraceIds(traceparent, sampling),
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

function samplingOf({ followsCaller, ratio }: ExportSettings["sampler"]): Sampling {
  const sampler = new tracing.TraceIdRatioBasedSampler(ratio);
  return (traceId, callerSampled) => {
    if (followsCaller && callerSampled !== undefined) return callerSampled;
    if (ratio === 1) return true;
    return sampler.shouldSample(ROOT_CONTEXT, traceId).decision === tracing.SamplingDecision.RECORD_AND_SAMPLED;
  };
}

/** The provider is never registered, so it cannot clash with one that a graph file or a host program sets up. */
function createPipeline(settings: ExportSettings, http: HttpClient, log: Logger, localOnly: boolean) {
  // The SDK asks for ids within `startSpan`. Ours were given out long before, the root's perhaps by another replica.
  let next = { traceId: "", spanId: "" };
  const provider = new tracing.BasicTracerProvider({
    resource: resources.defaultResource().merge(resources.resourceFromAttributes(settings.resource)),
    sampler: new tracing.AlwaysOnSampler(),
    idGenerator: { generateTraceId: () => next.traceId, generateSpanId: () => next.spanId },
    spanProcessors: settings.collectors.map(
      (collector) => new SpanQueue({ collector, localOnly, settings, http, log }),
    ),
  });
  const tracer = provider.getTracer("synedrix-agent-runtime");

  const open = (run: TracedRun): RunTrace =>
    recordedTrace(run, settings.traceContent, (record, runAttributes) => {
      const { traceId } = run.ids;
      next = { traceId, spanId: record.spanId };
      const parent = record.parentSpanId
        ? trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId: record.parentSpanId, traceFlags: TraceFlags.SAMPLED })
        : ROOT_CONTEXT;
      const span = tracer.startSpan(
        record.name,
        { kind: record.kind, startTime: millisToHrTime(record.startMs) },
        parent,
      );
      span.setAttributes(runAttributes).setAttributes(record.attributes);
      span.setAttribute("synedrix.deployment_mode", run.mode);
      if (record.errorMessage !== undefined)
        span.setStatus({ code: SpanStatusCode.ERROR, message: record.errorMessage });
      span.end(millisToHrTime(record.endMs ?? record.startMs));
    });
  return { open, shutdown: () => provider.shutdown() };
}
