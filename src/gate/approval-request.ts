import { type ApprovalRequest, lastModelCallId } from "../run-log/approvals.ts";
import type { ToolCallRecord } from "../run-log/records.ts";
import type { CallFacts, Verdict } from "./facts.ts";
import type { AgentScope } from "./governed-run.ts";
import { withOrigins } from "./provenance-facts.ts";

/** What a person is shown of a call, and what the gate needs later to tell whether the answer still holds. */
export function approvalRequestFor(
  { run, id: agentId }: AgentScope,
  record: ToolCallRecord,
  { kind, needs, reasons }: Extract<Verdict, { do: "ask" }>,
  { args, schema, preview, tool, provenance }: CallFacts,
): ApprovalRequest {
  const fixed = schema?.fixed ?? {};
  const modelCall = run.ledger.askedBy.get(record.alias || record.id);
  return {
    agent_id: agentId,
    kind,
    call_id: record.id,
    tool: record.tool,
    tool_description: schema?.description || undefined,
    arguments: args,
    // These may come from the environment. The fingerprint holds the approval to their real values.
    fixed_arguments: Object.keys(fixed).length > 0 ? run.recorder.redactor.json(fixed) : null,
    preview: preview && ("value" in preview ? preview.value : null),
    reason: [...new Set(reasons.map(({ message, releasedText = message }) => releasedText))].join("; "),
    reasons: reasons.map(({ code, message }) => ({ code, message })),
    unvouched: provenance?.isTainted
      ? withOrigins(
          run,
          reasons.flatMap(({ unvouched }) => unvouched ?? []),
        )
      : undefined,
    needs,
    detail: {
      subject: `call:${record.id}`,
      model_call_id: modelCall?.id ?? lastModelCallId(run.ledger, agentId),
      fingerprint: schema?.fingerprint(),
      parameters: schema?.parameters,
      authority: tool.authority,
      attempts: record.attempts,
      is_blind: (preview && "error" in preview) || undefined,
    },
  };
}
