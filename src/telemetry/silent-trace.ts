import { traceparentOf } from "./trace-ids.ts";
import type { RunTrace, StepSpan, TraceIds } from "./tracing.ts";

/** Records nothing, yet hands the trace on to tools and model servers. One object stands for every span. */
export function silentTrace(ids: TraceIds): RunTrace {
  const self = () => span;
  const span: RunTrace & Omit<StepSpan, "end"> & { end(): void } = {
    traceparent: traceparentOf(ids, ids.rootSpanId),
    node: self,
    agent: self,
    model: self,
    tool: self,
    governance: ignore,
    end: ignore,
    pause: ignore,
    finish: ignore,
  };
  return span;
}

function ignore(): void {}
