import { randomFillSync } from "node:crypto";
import type { TraceIds } from "./tracing.ts";

/** Whether to record a trace. `callerSampled` is undefined for one that starts here. */
export type Sampling = (traceId: string, callerSampled: boolean | undefined) => boolean;

// Version 00 has exactly four fields, later ones may have more, and ff is forbidden.
const TRACEPARENT = /^(?!ff)(?!00.{53}.)[\da-f]{2}-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})(?:-|$)/;

// One call for randomness serves hundreds of ids.
const pool = Buffer.alloc(4096);
let used = pool.length;

function randomHex(bytes: number): string {
  if (used + bytes > pool.length) {
    randomFillSync(pool);
    used = 0;
  }
  used += bytes;
  return pool.toString("hex", used - bytes, used);
}

export function newSpanId(): string {
  return randomHex(8);
}

export function newTraceIds(traceparent: string | undefined, sampling: Sampling): TraceIds {
  const [, callerTraceId, parentSpanId, flags] = TRACEPARENT.exec(traceparent?.trim() ?? "") ?? [];
  const traceId = callerTraceId ?? randomHex(16);
  const callerSampled = flags === undefined ? undefined : (Number.parseInt(flags, 16) & 1) === 1;
  const ids = { traceId, rootSpanId: newSpanId(), sampled: sampling(traceId, callerSampled) };
  return parentSpanId ? { ...ids, parentSpanId } : ids;
}

export function traceparentOf(ids: TraceIds, spanId: string): string {
  return `00-${ids.traceId}-${spanId}-${ids.sampled ? "01" : "00"}`;
}
