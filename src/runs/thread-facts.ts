import type { JsonObject } from "../contract/json.ts";
import { findUnanswered } from "../gate/earlier-calls.ts";
import { editsIn, knownOutcome } from "../gate/history.ts";
import type { ThreadFacts } from "../run-log/events.ts";
import type { RunHistory } from "./open.ts";

/** A graph may keep its messages at any depth of its state, as instances or as plain objects. */
function callIdsIn(state: object): { asked: Set<string>; answered: Set<string> } {
  const [asked, answered] = [new Set<string>(), new Set<string>()];
  const objects = new Set([state]);
  for (const object of objects) {
    const { tool_calls: calls, tool_call_id: answers } = object as Record<string, unknown>;
    if (typeof answers === "string") answered.add(answers);
    if (Array.isArray(calls)) for (const call of calls) if (typeof call?.id === "string") asked.add(call.id);
    for (const member of Object.values(object)) {
      if (typeof member === "object" && member !== null && !ArrayBuffer.isView(member)) objects.add(member);
    }
  }
  return { asked, answered };
}

function readFacts({ earlierTurns, state }: RunHistory, channels: object): ThreadFacts {
  const { asked, answered } = callIdsIn(channels);
  const closings: ThreadFacts["closings"] = [];
  for (const id of asked) {
    const text = answered.has(id) ? undefined : knownOutcome(earlierTurns, state, id);
    if (text !== undefined) closings.push([id, text]);
  }
  return { ...findUnanswered(earlierTurns, state), closings, edits: editsIn(earlierTurns) };
}

/**
 * A turn reads these facts from the turns before it. A fork keeps a copy, since it may outlive them. `channels` is the
 * state that the fork starts from. A message that its `update` has put there is sent as it was written.
 */
export function threadFactsForFork(
  original: RunHistory,
  channels: object,
  update: JsonObject,
): ThreadFacts | undefined {
  const facts = original.earlierTurns.length > 0 ? readFacts(original, channels) : original.ledger.plan.thread_facts;
  if (!facts) return undefined;
  const { asked, answered } = callIdsIn(update);
  return {
    ...facts,
    overflowed: facts.overflowed.filter((id) => !answered.has(id)),
    edits: facts.edits.filter(([id]) => !asked.has(id)),
  };
}
