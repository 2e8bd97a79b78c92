import { hasAttachments, isAttachmentPart } from "../contract/attachments.ts";
import type { WireMessage } from "../contract/chat.ts";
import { NO_ANSWER } from "../models/alternation.ts";
import type { CallOrigin, ProviderData } from "../models/models.ts";
import type { ThreadFacts } from "../run-log/events.ts";
import type { Ledger } from "../run-log/ledger.ts";
import type { StateLog } from "../store/state/state-log.ts";
import { shortDigest } from "./wire.ts";

// What the record of a run and its thread knows about the messages that are about to be sent.

const LEFT_OUT = "This result was too long for the model, and has been left out.";

const ATTACHMENT_LEFT_OUT = { type: "text", text: "(That attachment has been left out.)" };

interface RunRecord {
  ledger: Ledger;
  earlierTurns: readonly Ledger[];
  state: StateLog;
  warn(code: string, message: string): void;
}

/** The last words of the model calls that earlier turns ended on. */
interface Unanswered {
  /** The digest of a user's message, to whether it was refused as too long. */
  inputs: Map<string, boolean>;
  /** The id of a tool call whose result did not fit, to the message that stands in for that result. */
  results: Map<string, WireMessage>;
}

const unansweredByRun = new WeakMap<RunRecord, Unanswered>();

export function originOf({ ledger, earlierTurns, state }: RunRecord, callId: string): CallOrigin | undefined {
  const replied = [ledger, ...earlierTurns].find(({ askedBy }) => askedBy.has(callId))?.askedBy.get(callId)?.replied;
  const stored = replied?.provider;
  if (!replied || stored === undefined) return undefined;
  return { provider: state.getValue(stored) as ProviderData, index: replied.call_ids.indexOf(callId) };
}

function digestOfContent({ content }: WireMessage): string {
  return shortDigest(JSON.stringify(content));
}

export function findUnanswered(
  turns: readonly Ledger[],
  state: StateLog,
): Pick<ThreadFacts, "unanswered" | "overflowed"> {
  const unanswered: ThreadFacts["unanswered"] = [];
  const overflowed: string[] = [];
  for (const call of turns.flatMap(({ modelCalls }) => [...modelCalls.values()])) {
    if (call.replied) continue;
    const wasTooLong = call.failure?.code === "context_overflow";
    const messages = state.getValue(call.request.messages) as WireMessage[];
    const last = messages.at(-1);
    if (last?.role === "user") unanswered.push([digestOfContent(last), wasTooLong]);
    if (!wasTooLong) continue;
    const results = messages.slice(messages.findLastIndex(({ role }) => role !== "tool") + 1);
    for (const { tool_call_id = "" } of results) overflowed.push(tool_call_id);
  }
  return { unanswered, overflowed };
}

function unansweredOf({ ledger, earlierTurns, state }: RunRecord): Unanswered {
  const { unanswered, overflowed } = ledger.plan.thread_facts ?? findUnanswered(earlierTurns, state);
  return {
    inputs: new Map(unanswered),
    results: new Map(overflowed.map((id) => [id, { role: "tool", content: LEFT_OUT, tool_call_id: id }])),
  };
}

/**
 * Closes the turns of a thread that the model never answered. What it refused as too long is left out, or every later
 * turn would overflow too. Any other input is marked as unanswered, or it would read as part of the next request.
 */
export function withoutUnansweredTurns(run: RunRecord, messages: readonly WireMessage[]): readonly WireMessage[] {
  if (run.earlierTurns.length === 0 && !run.ledger.plan.thread_facts) return messages;
  const { inputs, results } = unansweredByRun.get(run) ?? unansweredOf(run);
  unansweredByRun.set(run, { inputs, results });
  if (inputs.size + results.size === 0) return messages;
  return messages.flatMap((message, index) => {
    const standIn = message.role === "tool" && results.get(message.tool_call_id ?? "");
    if (standIn) {
      run.warn("context_trimmed", "a tool's result that overflowed an earlier turn of the thread was left out");
      return standIn;
    }
    if (message.role !== "user" || messages[index + 1]?.role !== "user") return message;
    const wasTooLong = inputs.get(digestOfContent(message));
    if (wasTooLong === undefined) return message;
    return wasTooLong ? [] : [withoutAttachments(run, message), NO_ANSWER];
  });
}

/** An attachment may be why the model gave no answer, and would then fail every later turn too. */
function withoutAttachments(run: RunRecord, message: WireMessage): WireMessage {
  const { content } = message;
  if (!Array.isArray(content) || !hasAttachments(message)) return message;
  run.warn("context_trimmed", "the attachments of an earlier turn that the model did not answer were left out");
  return { ...message, content: content.map((part) => (isAttachmentPart(part) ? ATTACHMENT_LEFT_OUT : part)) };
}
