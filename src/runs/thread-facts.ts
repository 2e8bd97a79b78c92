import { AIMessage, ToolMessage } from "@langchain/core/messages";
import { findUnanswered } from "../gate/earlier-calls.ts";
import { editsIn, knownOutcome } from "../gate/history.ts";
import type { ThreadFacts } from "../run-log/events.ts";
import type { RunHistory } from "./open.ts";

function openCallIds(channels: Record<string, unknown>): string[] {
  const messages = Object.values(channels).flat();
  const answered = new Set(messages.flatMap((one) => (ToolMessage.isInstance(one) ? one.tool_call_id : [])));
  const calls = messages.flatMap((one) => (AIMessage.isInstance(one) ? (one.tool_calls ?? []) : []));
  return calls.flatMap(({ id }) => (id === undefined || answered.has(id) ? [] : id));
}

/**
 * A turn reads these facts from the turns before it. A fork keeps a copy, since it may outlive them. `channels` is the
 * state that the fork starts from.
 */
export function threadFactsForFork(original: RunHistory, channels: Record<string, unknown>): ThreadFacts | undefined {
  const { ledger, earlierTurns, state } = original;
  if (earlierTurns.length === 0) return ledger.plan.thread_facts;
  const closings: ThreadFacts["closings"] = [];
  for (const id of openCallIds(channels)) {
    const text = knownOutcome(earlierTurns, state, id);
    if (text !== undefined) closings.push([id, text]);
  }
  return { ...findUnanswered(earlierTurns, state), closings, edits: editsIn(earlierTurns) };
}
