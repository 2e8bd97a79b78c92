import type { WireMessage, WireToolCall } from "../contract/chat.ts";
import type { JsonObject } from "../contract/json.ts";
import type { ThreadFacts } from "../run-log/events.ts";
import type { Ledger } from "../run-log/ledger.ts";
import { argumentsOf, resultOf, statusOf } from "../run-log/records.ts";
import type { StateLog } from "../store/state/state-log.ts";
import type { GovernedRun } from "./governed-run.ts";
import { wireCall, wireMessage } from "./wire.ts";

const NO_RESULT = "Error: this call has no result. The turn that asked for it ended before it was answered.";

/** What the record knows of a call's outcome, in the words that the model is told. */
export function knownOutcome(turns: readonly Ledger[], state: StateLog, id: string): string | undefined {
  const call = turns.find(({ toolCalls }) => toolCalls.has(id))?.toolCalls.get(id);
  if (!call) return undefined;
  const result = resultOf(call, state);
  if (result !== undefined) return result;
  const status = statusOf(call, true);
  if (status === "succeeded") return "A reviewer confirmed that this call took effect.";
  return status === "unknown" ? "Error: this call was cut off, and whether it took effect is unknown." : undefined;
}

function closingText({ ledger, earlierTurns, state }: GovernedRun, id: string): string {
  const inherited = ledger.plan.thread_facts?.closings.find(([callId]) => callId === id)?.[1];
  return knownOutcome([ledger, ...earlierTurns], state, id) ?? inherited ?? NO_RESULT;
}

function withEdits(message: WireMessage, edits: ReadonlyMap<string, JsonObject | null>): WireMessage {
  if (!message.tool_calls?.some(({ id }) => edits.has(id))) return message;
  const edited = (call: WireToolCall) =>
    edits.has(call.id) ? wireCall(call.id, call.function.name, edits.get(call.id)) : call;
  return wireMessage({ ...message, tool_calls: message.tool_calls.map(edited) });
}

export function editsIn(turns: readonly Ledger[]): ThreadFacts["edits"] {
  const edits: ThreadFacts["edits"] = [];
  for (const ledger of turns) {
    for (const { approval } of ledger.approvals.values()) {
      const call = approval.decided_arguments && ledger.toolCalls.get(approval.call_id ?? "");
      if (call) edits.push([call.alias || call.id, argumentsOf(call)]);
    }
  }
  return edits;
}

/**
 * Makes the history true and acceptable to a server: a call shows the arguments that it ran with, and is followed at
 * once by its answer, or by what is known of it if an earlier turn left it open.
 */
export function mendHistory(run: GovernedRun, messages: readonly WireMessage[]): WireMessage[] {
  const { ledger, earlierTurns } = run;
  const edits = new Map([...(ledger.plan.thread_facts?.edits ?? []), ...editsIn([...earlierTurns, ledger])]);
  const mended: WireMessage[] = [];
  const isPlaced = new Uint8Array(messages.length);
  messages.forEach((message, index) => {
    if (isPlaced[index]) return;
    mended.push(edits.size > 0 ? withEdits(message, edits) : message);
    for (const { id } of message.tool_calls ?? []) {
      let at = index + 1;
      while (at < messages.length && (messages[at]?.tool_call_id !== id || isPlaced[at])) at += 1;
      isPlaced[at] = 1;
      mended.push(messages[at] ?? wireMessage({ role: "tool", content: closingText(run, id), tool_call_id: id }));
    }
  });
  return mended;
}
