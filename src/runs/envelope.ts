import type { Envelope, RunEvent } from "../contract/envelope.ts";
import type { Status } from "../contract/vocabulary.ts";
import type { Ledger } from "../run-log/ledger.ts";
import type { Recorder } from "../run-log/recorder.ts";
import { actionStatusOf, listedActions, whyUnsent } from "../run-log/records.ts";
import type { StoredEvent } from "../store/journal.ts";
import type { RunIdentity, RunRow } from "../store/run-rows.ts";
import { readLedger } from "./open.ts";
import type { Runtime } from "./runtime.ts";

type RunState = Pick<RunRow, "status" | "head" | "ended_at" | "erased_at" | "receipt">;

export function publicEvent({ correlation_id, causation_id }: RunIdentity, event: StoredEvent): RunEvent {
  const { seq, type, time, data, hash } = event;
  return { seq, type, time: new Date(time).toISOString(), correlation_id, causation_id, data, hash };
}

function actionsOf(ledger: Ledger, mask: (text: string) => string): Envelope["actions"] {
  return listedActions(ledger).map((call) => {
    const reason = whyUnsent(call, ledger.ending?.status);
    const status = actionStatusOf(call, ledger.ending !== undefined);
    return { call_id: call.id, tool: call.tool, status, ...(reason !== undefined && { reason: mask(reason) }) };
  });
}

function usageOf({ modelCalls, toolCalls }: Ledger): Envelope["usage"] {
  const usages = [...modelCalls.values()].flatMap((call) => call.replied?.usage ?? []);
  const total = (key: "input_tokens" | "output_tokens" | "cost_usd") => {
    if (usages.length === 0 || usages.some((usage) => usage[key] === null)) return null;
    return Number(usages.reduce((sum, usage) => sum + (usage[key] ?? 0), 0).toPrecision(12));
  };
  return {
    model_calls: modelCalls.size,
    tool_calls: [...toolCalls.values()].filter((call) => call.attempts > 0).length,
    input_tokens: total("input_tokens"),
    output_tokens: total("output_tokens"),
    cost_usd: total("cost_usd"),
  };
}

const UNKNOWN_USAGE = { model_calls: null, tool_calls: null, input_tokens: null, output_tokens: null, cost_usd: null };

function failureOf(ledger: Ledger, mask: (text: string) => string): Envelope["failure"] {
  const failure = ledger.ending?.failure;
  return failure ? { ...failure, message: mask(failure.message) } : null;
}

/** A run that is erased, or cannot be read, has no ledger. */
export function toEnvelope(runtime: Runtime, run: RunIdentity, state: RunState, ledger: Ledger | undefined): Envelope {
  const patterns = ledger?.plan.redact;
  const redactor = patterns ? runtime.redactor.with(patterns) : runtime.redactor;
  const mask = (text: string) => redactor.text(text);
  return {
    schema_version: "1",
    invocation_id: run.invocation_id,
    correlation_id: run.correlation_id,
    causation_id: run.causation_id,
    source: { type: "agent", id: run.agent_id, version: run.agent_version },
    status: state.status,
    output: ledger?.ending?.output ?? null,
    failure: ledger ? failureOf(ledger, mask) : null,
    actions: ledger ? actionsOf(ledger, mask) : [],
    approvals: ledger?.pendingApprovals() ?? [],
    waiting: state.status === "queued" ? [] : (ledger?.waiting ?? []),
    events: ledger?.governance.map((event) => publicEvent(run, event)) ?? [],
    warnings: ledger?.warnings.map(mask) ?? [
      `the content of this run ${state.erased_at ? "has been erased" : "cannot be read"}`,
    ],
    usage: ledger ? usageOf(ledger) : UNKNOWN_USAGE,
    thread_id: run.thread_id,
    deployment_mode: run.mode,
    durability: run.durability,
    trace_id: run.trace_id,
    trace_url: runtime.settings.traceUrlTemplate?.replaceAll("{trace_id}", run.trace_id) ?? null,
    audit_head: state.head,
    ...(state.receipt && { receipt: state.receipt }),
    started_at: run.created_at.toISOString(),
    ended_at: state.ended_at?.toISOString() ?? null,
    erased_at: state.erased_at?.toISOString() ?? null,
    metadata: ledger?.plan.metadata ?? {},
  };
}

/** For whoever has just committed all that the recorder holds, and so need not read it back. */
export function envelopeAfterCommit(runtime: Runtime, { run, journal, ledger }: Recorder, status: Status): Envelope {
  const ended_at = ledger.ending ? new Date(ledger.ending.time) : null;
  const state = { status, head: journal.position.head, ended_at, erased_at: null, receipt: journal.receipt ?? null };
  return toEnvelope(runtime, run, state, ledger);
}

export async function readEnvelope(runtime: Runtime, run: RunRow): Promise<Envelope> {
  const ledger = run.erased_at ? undefined : await readLedger(runtime, run);
  return toEnvelope(runtime, run, run, ledger);
}
