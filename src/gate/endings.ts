import type { ToolEnding } from "../run-log/events.ts";
import type { ToolCallRecord } from "../run-log/records.ts";
import type { Tool } from "../tools/tool.ts";
import type { AgentScope } from "./governed-run.ts";
import { isUntrusted } from "./tool-policy.ts";
import { shortDigest } from "./wire.ts";

const CUT_MARK = /\n\[cut at \d+ bytes\]/g;

/** A tool cuts a long result before anything is masked, and half a secret would not be recognised afterwards. */
export function withSafeCuts({ run }: AgentScope, tool: Tool): Tool {
  return {
    ...tool,
    async run(request) {
      const outcome = await tool.run(request);
      const { text } = outcome;
      const cutAt = [...text.matchAll(CUT_MARK)].at(-1)?.index;
      if (cutAt === undefined) return outcome;
      return { ...outcome, text: run.recorder.redactor.beginning(text.slice(0, cutAt)) + text.slice(cutAt) };
    },
  };
}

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
