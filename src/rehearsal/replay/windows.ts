import type { Client } from "../../client/client.ts";
import type { Envelope } from "../../contract/envelope.ts";
import type { Json } from "../../contract/json.ts";
import type { Registry } from "../../definitions/registry.ts";
import { MASK } from "../../policy/redaction-spans.ts";
import { isOver, readRule } from "../../policy/rules.ts";
import { activityOf, type RunActivity } from "../activity.ts";
import type { WindowCount } from "../stage.ts";
import { collect, NotReplayable, type RunRecord } from "./record.ts";

/** All are listed, because a run of any age may have waited and then called. */
const MAX_RUNS = 100_000;

type WindowRule = { count: string; over: number; window_ms: number };
type Lifetime = { id: string; start: number; end: number; isErased: boolean };
/** What a call added to a window, and when: as it was asked for, and again if it was edited. */
type Counted = { time: number; amount: number }[];

function lifetimeOf({ invocation_id: id, started_at, ended_at, erased_at }: Envelope): Lifetime {
  const end = ended_at === null ? Number.POSITIVE_INFINITY : Date.parse(ended_at);
  return { id, start: Date.parse(started_at), end, isErased: erased_at !== null };
}

function totalAt(calls: Counted[], time: number, windowMs: number): number {
  const latest = calls.map((counts) => counts.findLast((count) => count.time <= time));
  return latest.reduce((sum, count) => sum + (count && count.time > time - windowMs ? count.amount : 0), 0);
}

/** Works out, by today's rules, what the tenant's other runs had put in a tool's window when a run called it. */
export class Windows {
  readonly #client: Client;
  readonly #registry: Registry;
  readonly #activities = new Map<string, RunActivity>();
  #lifetimes: Promise<Lifetime[]> | undefined;

  constructor(client: Client, registry: Registry) {
    this.#client = client;
    this.#registry = registry;
  }

  async before({ envelope, activity }: RunRecord): Promise<WindowCount[]> {
    const counts: WindowCount[] = [];
    for (const tool of new Set([...activity.calls.values()].map((call) => call.tool))) {
      const rule = this.#registry.tools.get(tool)?.approval;
      if (typeof rule !== "object" || !("count" in rule) || rule.window_ms === undefined) continue;
      const amount = await this.#amountBefore(lifetimeOf(envelope), activity, tool, rule as WindowRule);
      counts.push({ tool, amount, windowMs: rule.window_ms });
    }
    return counts;
  }

  /** One amount to start from, that puts each of the run's calls on the side of the bound where it really was. */
  async #amountBefore(run: Lifetime, activity: RunActivity, tool: string, rule: WindowRule): Promise<number> {
    const own = this.#counted(activity, tool, rule);
    const others = (await this.#activitiesAround(run, tool, rule)).flatMap((one) => this.#counted(one, tool, rule));
    const moments = own.map(([{ time } = { time: 0 }], index) => ({
      real: totalAt([...others, ...own.slice(0, index + 1)], time, rule.window_ms),
      replayed: totalAt(own.slice(0, index + 1), time, Number.POSITIVE_INFINITY),
    }));
    const amount = [...moments.map(({ real, replayed }) => real - replayed), 0].find((start) =>
      moments.every(({ real, replayed }) => isOver(rule, real) === isOver(rule, start + replayed)),
    );
    if (amount === undefined) throw new NotReplayable(`the window of ${tool} emptied again between its calls`);
    return amount;
  }

  async #activitiesAround(run: Lifetime, tool: string, rule: WindowRule): Promise<RunActivity[]> {
    this.#lifetimes ??= this.#listLifetimes();
    const activities: RunActivity[] = [];
    for (const { id, start, end, isErased } of await this.#lifetimes) {
      if (id === run.id || start > run.end || end < run.start - rule.window_ms) continue;
      if (isErased) throw new NotReplayable(`an erased run may have counted towards the window of ${tool}`);
      const activity = this.#activities.get(id) ?? activityOf(await collect(this.#client.listEvents(id)));
      this.#activities.set(id, activity);
      activities.push(activity);
    }
    return activities;
  }

  async #listLifetimes(): Promise<Lifetime[]> {
    const lifetimes: Lifetime[] = [];
    for await (const envelope of this.#client.listInvocations()) {
      if (lifetimes.push(lifetimeOf(envelope)) > MAX_RUNS)
        throw new NotReplayable(`a window cannot be counted among over ${MAX_RUNS} runs`);
    }
    return lifetimes;
  }

  #counted({ calls, approvals }: RunActivity, tool: string, rule: WindowRule): Counted[] {
    const hasFixed = Object.keys(this.#registry.tools.get(tool)?.fixed_args ?? {}).length > 0;
    const amountOf = (args: Json) => {
      const reading = readRule(rule, { args });
      if (JSON.stringify(args).includes(MASK) || (reading.is === "broken" && hasFixed))
        throw new NotReplayable(`the window of ${tool} counts arguments that are masked or fixed, and not on record`);
      return reading.is === "counting" ? reading.counter.amount : 0;
    };
    const judged = [...calls.values()].filter((call) => call.tool === tool && call.effect !== undefined);
    return judged.map(({ id, time, arguments: args }) => {
      const amount = amountOf(args);
      const edit = [...approvals.values()].findLast((one) => one.call_id === id && one.decided_arguments);
      if (!edit?.closed_at) return [{ time, amount }];
      const edited = { time: Date.parse(edit.closed_at), amount: Math.max(amount, amountOf(edit.decided_arguments)) };
      return [{ time, amount }, edited];
    });
  }
}
