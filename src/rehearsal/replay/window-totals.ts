import { canonicalJson } from "../../contract/json.ts";
import { type Counter, isOver, judgeRules, type ToolRule, totalInRun } from "../../policy/rules.ts";
import type { WindowEntry } from "../stage.ts";
import type { CountedCall } from "./counted-calls.ts";
import { NotReplayable } from "./record.ts";

type Part = { runId: string; time: number; amount: number };

/** One rule's total as one of the run's calls met it, and as a replay would find it if it started from nothing. */
type Moment = { rule: ToolRule; counter: Counter; windowMs: number; others: number; own: number; replayed: number };

function totalKeyOf({ when, count, per }: Counter): string {
  return canonicalJson({ when, count, per });
}

function sum(parts: Part[]): number {
  return parts.reduce((total, { amount }) => total + amount, 0);
}

/** One tool's totals, as its calls are put through them in the order in which they were made. */
export class WindowTotals {
  readonly #parts = new Map<string, Map<string, Part>>();
  readonly #inRuns = new Map<string, Map<string, CountedCall>>();

  /** There is a moment for each of the call's readings that counts over a window. */
  momentsOf(call: CountedCall): (Moment | undefined)[] {
    return call.readings.map((reading) => {
      const windowMs = reading.rule.window_ms;
      if (reading.is !== "counting" || windowMs === undefined) return undefined;
      const { rule, counter } = reading;
      const parts = [...new Map(this.#partsOf(counter)).set(call.callId, this.#partOf(call, counter)).values()];
      const isOwn = ({ runId }: Part) => runId === call.runId;
      const inWindow = parts.filter(({ time }) => time > call.time - windowMs);
      const others = sum(inWindow.filter((part) => !isOwn(part)));
      return { rule, counter, windowMs, others, own: sum(inWindow.filter(isOwn)), replayed: sum(parts.filter(isOwn)) };
    });
  }

  isDeniedByRule(call: CountedCall): boolean {
    const earlier = [...(this.#inRuns.get(call.runId)?.values() ?? [])]
      .filter(({ callId }) => callId !== call.callId)
      .map(({ variables }) => variables);
    const totals = this.momentsOf(call).map((moment, index) => {
      const reading = call.readings[index];
      if (moment) return moment.others + moment.own;
      return reading?.is === "counting" ? totalInRun(reading.rule, reading.counter, earlier) : undefined;
    });
    return judgeRules(call.readings, totals).denial !== undefined;
  }

  add(call: CountedCall): void {
    for (const reading of call.readings) {
      if (reading.is === "counting")
        this.#partsOf(reading.counter).set(call.callId, this.#partOf(call, reading.counter));
    }
    this.#inRuns.set(call.runId, (this.#inRuns.get(call.runId) ?? new Map()).set(call.callId, call));
  }

  remove({ runId, callId }: CountedCall): void {
    if (this.#inRuns.get(runId)?.delete(callId)) for (const parts of this.#parts.values()) parts.delete(callId);
  }

  #partsOf(counter: Counter): Map<string, Part> {
    const key = totalKeyOf(counter);
    const parts = this.#parts.get(key) ?? new Map<string, Part>();
    this.#parts.set(key, parts);
    return parts;
  }

  /** As in the store, counting a call again can only raise its part. */
  #partOf({ runId, callId, time }: CountedCall, counter: Counter): Part {
    return { runId, time, amount: Math.max(counter.amount, this.#partsOf(counter).get(callId)?.amount ?? 0) };
  }
}

/** One amount to start from, that puts each of the run's calls on the side of each bound where it really was. */
function startFor(tool: string, moments: Moment[]): number {
  const start = [...moments.map(({ others, own, replayed }) => others + (own - replayed)), 0].find((amount) =>
    moments.every(({ rule, others, own, replayed }) => isOver(rule, others + own) === isOver(rule, amount + replayed)),
  );
  if (start === undefined) throw new NotReplayable(`the window of ${tool} changed too much between its calls`);
  return start;
}

/** Windows of several lengths share a total, so what only a longer one holds is dated outside the shorter. */
export function entriesFor(tool: string, found: readonly (Moment | undefined)[]): WindowEntry[] {
  const moments = found.filter((moment) => moment !== undefined);
  const counters = new Map(moments.map(({ counter }) => [totalKeyOf(counter), counter]));
  return [...counters].flatMap(([key, counter]) => {
    const ofTotal = moments.filter((moment) => totalKeyOf(moment.counter) === key);
    const lengths = [...new Set(ofTotal.map(({ windowMs }) => windowMs))].sort((a, b) => a - b);
    const starts = lengths.map((length) =>
      startFor(
        tool,
        ofTotal.filter(({ windowMs }) => windowMs === length),
      ),
    );
    return lengths.map((windowMs, index) => {
      const amount = (starts[index] ?? 0) - (starts[index - 1] ?? 0);
      return { tool, counter: { ...counter, amount }, windowMs, ageMs: lengths[index - 1] ?? 0 };
    });
  });
}
