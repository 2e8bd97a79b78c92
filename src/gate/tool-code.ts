import { messageOf } from "../contract/errors.ts";
import { clip } from "../contract/wording.ts";
import { onAbort } from "../outbound/abort.ts";
import { StrayError } from "../tools/outcome.ts";
import type { Tool, ToolOutcome, ToolRequest } from "../tools/tool.ts";
import type { GovernedRun } from "./governed-run.ts";
import { asToolCode, asUserCode, fetchInMode } from "./user-code.ts";

const MAX_QUOTED_LENGTH = 500;

/** Sends a call that the gate has cleared. */
export function runTool(run: GovernedRun, name: string, tool: Tool, request: ToolRequest): Promise<ToolOutcome> {
  if (tool.isUserCode) return runUsersTool(run, name, tool, request);
  return asToolCode(run.services.http, request, () => tool.run(request));
}

/** An error that the tool's code throws outside its promise ends the call, as if the promise had rejected with it. */
async function runUsersTool(run: GovernedRun, name: string, tool: Tool, request: ToolRequest): Promise<ToolOutcome> {
  const { http, codeWatch, confirmLease } = run.services;
  const { id: runId } = run.recorder.run;
  const call = new AbortController();
  const stopWatching = onAbort(request.signal, () => call.abort(request.signal.reason));
  let hasEnded = false;
  const onError = (error: unknown) => {
    if (!hasEnded) call.abort(new StrayError(messageOf(error)));
    else if (!run.flow.isHalted) {
      const reason = clip(messageOf(error), MAX_QUOTED_LENGTH);
      run.warn(
        "tool_threw_late",
        `The tool ${name} threw after its call had ended, so its work may be unfinished: ${reason}`,
      );
    }
  };
  try {
    if (codeWatch) await codeWatch.enter().then(() => confirmLease(runId));
    const code = { fetch: fetchInMode(http, request), owner: { runId, onError } };
    return await asUserCode(code, () => tool.run({ ...request, signal: call.signal }));
  } finally {
    hasEnded = true;
    stopWatching();
    codeWatch?.leave();
  }
}
