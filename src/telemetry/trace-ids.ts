import { randomUUID } from "node:crypto";
import {
  type Context,
  defaultTextMapGetter,
  defaultTextMapSetter,
  ROOT_CONTEXT,
  type SpanContext,
  TraceFlags,
  trace,
} from "@opentelemetry/api";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import type { TraceIds } from "./tracing.ts";

/** Gives a run's root span its ids and decides whether it is sampled. `caller` holds the caller's span, if any. */
export type StartRoot = (caller: Context) => SpanContext;

const propagator = new W3CTraceContextPropagator();

/** Node keeps a pool of randomness for UUIDs, which `randomBytes` lacks. A UUID's two ends are wholly random. */
export function newSpanId(): string {
  const uuid = randomUUID();
  return uuid.slice(0, 8) + uuid.slice(-8);
}

/** Where nothing is exported, the caller's choice of sampling is passed on unchanged. */
export const followCaller: StartRoot = (caller) => {
  const { traceId = newSpanId() + newSpanId(), traceFlags = TraceFlags.SAMPLED } = trace.getSpanContext(caller) ?? {};
  return { traceId, spanId: newSpanId(), traceFlags };
};

export function newTraceIds(traceparent: string | undefined, startRoot: StartRoot): TraceIds {
  const caller = propagator.extract(ROOT_CONTEXT, { traceparent: traceparent?.trim() }, defaultTextMapGetter);
  const { traceId, spanId, traceFlags } = startRoot(caller);
  const ids = { traceId, rootSpanId: spanId, sampled: (traceFlags & TraceFlags.SAMPLED) !== 0 };
  const parentSpanId = trace.getSpanContext(caller)?.spanId;
  return parentSpanId ? { ...ids, parentSpanId } : ids;
}

export function contextOf({ traceId, sampled }: TraceIds, spanId: string): Context {
  const traceFlags = sampled ? TraceFlags.SAMPLED : TraceFlags.NONE;
  return trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId, traceFlags });
}

export function traceparentOf(ids: TraceIds, spanId: string): string {
  const headers = { traceparent: "" };
  propagator.inject(contextOf(ids, spanId), headers, defaultTextMapSetter);
  return headers.traceparent;
}
