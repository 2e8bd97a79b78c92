import type { Client } from "../../client/client.ts";
import type { Envelope } from "../../contract/envelope.ts";
import { gateOf } from "../../definitions/pinned.ts";
import type { Registry } from "../../definitions/registry.ts";
import { rulesOfGate } from "../../policy/rules.ts";
import { RunActivity } from "../activity.ts";
import type { WindowEntry } from "../stage.ts";
import { type CountedCall, type CountedTool, countedCallsOf } from "./counted-calls.ts";
import { collect, NotReplayable, type RunRecord } from "./record.ts";
import { entriesFor, WindowTotals } from "./window-totals.ts";

/** All are listed, because a run of any age may have waited and then called. */
const MAX_RUNS = 100_000;

type Lifetime = { id: string; start: number; end: number; isErased: boolean };

function lifetimeOf({ invocation_id: id, started_at, ended_at, erased_at }: Envelope): Lifetime {
  const end = ended_at === null ? Number.POSITIVE_INFINITY : Date.parse(ended_at);
  return { id, start: Date.parse(started_at), end, isErased: erased_at !== null };
}

/**
 * Works out what the tenant's other runs had put in a tool's windows when a run called it. Today's rules are taken to
 * have denied calls from `since` on. Whether an earlier call was denied is taken from its record.
 */
export class Windows {
  readonly #source: { client: Client; tenant: string };
  readonly #registry: Registry;
  readonly #since: number;
  readonly #callsByRun = new Map<string, CountedCall[]>();
  readonly #denials = new Map<CountedCall, boolean>();
  #lifetimes: Promise<Lifetime[]> | undefined;

  constructor(client: Client, registry: Registry, tenant: string, since: number) {
    this.#source = { client, tenant };
    this.#registry = registry;
    this.#since = since;
  }

  async before({ envelope, activity }: RunRecord): Promise<WindowEntry[]> {
    const entries: WindowEntry[] = [];
    for (const name of activity.ledger.toolCallsByTool.keys()) {
      const gate = gateOf(this.#registry, name);
      const rules = (gate ? rulesOfGate(gate) : []).filter((rule) => rule.window_ms || rule.deny !== undefined);
      if (!rules.some((rule) => rule.window_ms)) continue;
      const tool = { name, rules, fixedArgs: this.#registry.tools.get(name)?.fixed_args ?? {} };
      const own = await countedCallsOf(this.#source, activity, tool);
      if (own.length > 0)
        entries.push(...this.#entries(name, own, await this.#callsAround(lifetimeOf(envelope), tool)));
    }
    return entries;
  }

  #entries(tool: string, own: CountedCall[], others: CountedCall[]): WindowEntry[] {
    const totals = new WindowTotals();
    const end = Math.max(...own.map(({ time }) => time));
    const calls = [...others, ...own].filter(({ time }) => time <= end).sort((a, b) => a.time - b.time);
    const moments = calls.flatMap((call) => {
      const met = own.includes(call) ? totals.momentsOf(call) : [];
      if (this.#isDenied(call, totals)) totals.remove(call);
      else totals.add(call);
      return met;
    });
    return entriesFor(tool, moments);
  }

  #isDenied(call: CountedCall, totals: WindowTotals): boolean {
    if (call.deniedBy === "policy" || call.time < this.#since) return call.deniedBy !== undefined;
    const isDenied = this.#denials.get(call) ?? totals.isDeniedByRule(call);
    this.#denials.set(call, isDenied);
    return isDenied;
  }

  async #callsAround(run: Lifetime, tool: CountedTool): Promise<CountedCall[]> {
    this.#lifetimes ??= this.#listLifetimes();
    // Where a window denies, whether a call was counted depends on the window before that call in turn.
    const isChained = tool.rules.some((rule) => rule.window_ms && rule.deny !== undefined);
    const longestMs = Math.max(...tool.rules.map((rule) => rule.window_ms ?? 0));
    const from = Math.min(run.start, isChained ? this.#since : run.start) - longestMs;
    const calls: CountedCall[][] = [];
    for (const { id, start, end, isErased } of await this.#lifetimes) {
      if (id === run.id || start > run.end || end < from) continue;
      if (isErased) throw new NotReplayable(`an erased run may have counted towards the window of ${tool.name}`);
      calls.push(await this.#callsOf(id, tool));
    }
    return calls.flat();
  }

  async #callsOf(runId: string, tool: CountedTool): Promise<CountedCall[]> {
    const key = `${tool.name} ${runId}`;
    const known = this.#callsByRun.get(key);
    if (known) return known;
    const { client } = this.#source;
    const events = await collect(client.listEvents(runId));
    const callsIt = events.some(({ data }) => data.tool === tool.name);
    const activity = callsIt && new RunActivity(events, await collect(client.listToolCalls(runId)));
    const calls = activity ? await countedCallsOf(this.#source, activity, tool) : [];
    this.#callsByRun.set(key, calls);
    return calls;
  }

  async #listLifetimes(): Promise<Lifetime[]> {
    const lifetimes: Lifetime[] = [];
    for await (const envelope of this.#source.client.listInvocations()) {
      if (lifetimes.push(lifetimeOf(envelope)) > MAX_RUNS)
        throw new NotReplayable(`a window cannot be counted among over ${MAX_RUNS} runs`);
    }
    return lifetimes;
  }
}
