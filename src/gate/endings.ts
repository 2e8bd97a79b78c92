import type { ToolEnding } from "./events.ts";
import type { AgentScope } from "./governed-run.ts";
import type { ToolCallRecord } from "./records.ts";
import { isUntrusted } from "./tool-policy.ts";
import { shortDigest } from "./wire.ts";

/** Records how a call ended. The text is masked first, so no later reader, the model included, sees a secret. */
export function finishCall({ run }: AgentScope, call: ToolCallRecord, status: ToolEnding, text: string): void {
  const masked = run.recorder.redactor.text(text);
  run.record(
    "tool.finished",
    { call_id: call.id, tool: call.tool, status },
    {
      result: run.state.putValue(masked),
      digest: call.effect === "read" ? shortDigest(masked) : undefined,
      // An error's text comes from the same source as a result does.
      untrusted: (call.attempts > 0 && isUntrusted(run, call.tool)) || undefined,
    },
  );
}
