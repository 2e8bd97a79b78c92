import type { WireMessage } from "../contract/chat.ts";
import { canonicalJson, isJsonObject, type Json, type JsonObject } from "../contract/json.ts";
import { type Clock, isSameButForClock } from "../policy/clock-readings.ts";
import { isAction, type ModelCallRecord, type ToolCallRecord } from "../run-log/records.ts";

// Which call is this? These functions are pure: they are given the calls that the try in hand has not claimed.

/** The clock of the call in hand, and that of each earlier one. */
export interface Clocks {
  now: Clock;
  at(time: number): Clock;
}

type Path = string[];
type IsSame = (first: string, second: string) => boolean;

/** The smallest parts in which two values differ. A list that has grown or shrunk differs as a whole. */
function differences(first: Json | undefined, second: Json | undefined, isSame: IsSame, path: Path = []): Path[] {
  const areLists = Array.isArray(first) && Array.isArray(second) && first.length === second.length;
  if (!areLists && !(isJsonObject(first) && isJsonObject(second))) {
    const isEqual =
      first === undefined || second === undefined
        ? first === second
        : isSame(canonicalJson(first), canonicalJson(second));
    return isEqual ? [] : [path];
  }
  const [left, right] = [new Map(Object.entries(first)), new Map(Object.entries(second))];
  const keys = [...new Set([...left.keys(), ...right.keys()])];
  return keys.flatMap((key) => differences(left.get(key), right.get(key), isSame, [...path, key]));
}

function butForClock(clocks: Clocks, earlier: { time: number }): IsSame {
  return (then, now) => isSameButForClock(then, clocks.at(earlier.time), now, clocks.now);
}

/** A person who said that a later call was this one has also said that the parts in which they differed do not count. */
function differsOnlyWhereSaid(earlier: ToolCallRecord, args: JsonObject | null, clocks: Clocks): boolean {
  const said = earlier.repeats.flatMap(({ requested }) => differences(earlier.requested, requested, Object.is));
  const isSaid = (path: Path) => said.some((prefix) => prefix.every((key, index) => path[index] === key));
  return said.length > 0 && differences(earlier.requested, args, butForClock(clocks, earlier)).every(isSaid);
}

/** The earlier call that a call with no key is, by its content or by a person's word. */
export function matchToolCall(
  unclaimed: readonly ToolCallRecord[],
  args: JsonObject | null,
  clocks: Clocks,
): ToolCallRecord | undefined {
  const candidates = unclaimed.filter(({ key }) => key === undefined);
  if (unclaimed.length === 0) return undefined;
  const text = canonicalJson(args);
  const isExact = ({ requested }: ToolCallRecord) => canonicalJson(requested) === text;
  return (
    candidates.find(isExact) ??
    candidates.find((call) => butForClock(clocks, call)(canonicalJson(call.requested), text)) ??
    unclaimed.find((call) => call.repeats.some(isExact) || differsOnlyWhereSaid(call, args, clocks))
  );
}

/** The unclaimed calls that a call which matches nothing might be all the same: those sent, on their way, or put to a person. */
export function possibleRepeats(
  unclaimed: readonly ToolCallRecord[],
  isInGate: (id: string) => boolean,
): ToolCallRecord[] {
  return unclaimed.filter(
    (call) => (isAction(call) && (call.attempts > 0 || isInGate(call.id))) || call.approvals.length > 0,
  );
}

export function matchModelCall(
  unclaimed: readonly ModelCallRecord[],
  call: { request: string; shape: string; messages: readonly WireMessage[] },
  messagesOf: (earlier: ModelCallRecord) => readonly WireMessage[],
  clocks: Clocks,
): ModelCallRecord | undefined {
  const candidates = unclaimed.filter(({ replied, request }) => replied && request.shape === call.shape);
  const isAlike = (earlier: ModelCallRecord) => {
    const [then, isSame] = [messagesOf(earlier), butForClock(clocks, earlier)];
    const isAt = (message: WireMessage, index: number) => isSame(canonicalJson(then[index]), canonicalJson(message));
    return then.length === call.messages.length && call.messages.every(isAt);
  };
  return candidates.find(({ request }) => request.request === call.request) ?? candidates.find(isAlike);
}
