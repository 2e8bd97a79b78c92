import type { Approval, RunEvent } from "../contract/envelope.ts";
import { canonicalJson, type Json } from "../contract/json.ts";
import type { ToolCallSummary } from "../contract/records.ts";
import type { PolicyVerdict } from "../outbound/policy-server.ts";
import type { TypedEvent } from "../run-log/events.ts";
import { Ledger } from "../run-log/ledger.ts";
import type { ToolCallRecord } from "../run-log/records.ts";
import type { StoredEvent } from "../store/journal.ts";

/** These events place calls in the graph's tasks, which takes notes that readers are not shown. */
const ABOUT_TASKS = /^(node\.|call\.moved$)/;

/**
 * A round is one judging of a call. The first is round 0, and each approval of the call starts another. A wait for a
 * stop or the policy server starts none, so a round holds only what was read last.
 */
export interface Round {
  preview?: ToolCallRecord;
  verdict?: PolicyVerdict;
  /** When the call was first added to a window in this round, in epoch milliseconds. */
  countedAt?: number;
}

/** A run's ledger as far as its public events give it, with keys that are equal for the same thing in two runs. */
export class RunActivity {
  /** This ledger knows no tasks, results, or agents above the one that made a call. */
  readonly ledger = new Ledger();
  /** By key, in order. Of a call's previews, only the last is here. */
  readonly calls = new Map<string, ToolCallRecord>();
  /** By key, in order, each as it last stood. */
  readonly approvals = new Map<string, Approval>();
  /** The approvals that a callback made needless. They came of its timing, which a replay does not play again. */
  readonly overtaken = new Set<string>();
  /** By call, how many approvals it had had when it was last sent. */
  readonly #approvalsAtSend = new Map<string, number>();
  readonly #keys = new Map<string, string>();
  readonly #counts = new Map<string, number>();
  readonly #rounds = new Map<string, Round[]>();

  /** Only `toolCalls` says which calls are previews. */
  constructor(events: readonly RunEvent[], toolCalls: readonly Pick<ToolCallSummary, "call_id" | "preview_of">[]) {
    const previewOf = new Map<unknown, string | undefined>(toolCalls.map((call) => [call.call_id, call.preview_of]));
    for (const event of events.filter(({ type }) => !ABOUT_TASKS.test(type))) {
      const detail = { task: "", preview_of: previewOf.get(event.data.call_id) };
      const stored = { ...event, time: Date.parse(event.time), detail };
      this.ledger.apply(stored as unknown as StoredEvent);
      this.#noteInRound(stored as unknown as TypedEvent);
    }
    for (const call of this.ledger.toolCalls.values()) {
      const { id, previewOf: owner, chain, tool, requested } = call;
      const key = owner === undefined ? this.#nextKey(chain, tool, requested) : `${tool} for ${this.keyOf(owner)}`;
      this.#keys.set(id, key);
      this.calls.set(key, call);
    }
    for (const [id, { approval }] of this.ledger.approvals) {
      if (this.overtaken.has(id)) continue;
      const { kind, call_id, agent_id, node } = approval;
      const key = this.#nextKey(kind, call_id === null ? [agent_id, node] : this.keyOf(call_id));
      this.#keys.set(id, key);
      this.approvals.set(key, approval);
    }
  }

  /** The key of a call or an approval. */
  keyOf(id: string): string {
    return this.#keys.get(id) ?? "";
  }

  roundsOf({ id, approvals }: ToolCallRecord): Round[] {
    const rounds = this.#rounds.get(id) ?? [];
    while (rounds.length <= approvals.length) rounds.push({});
    this.#rounds.set(id, rounds);
    return rounds;
  }

  #nextKey(...parts: Json[]): string {
    const likeness = canonicalJson(parts);
    const count = (this.#counts.get(likeness) ?? 0) + 1;
    this.#counts.set(likeness, count);
    return `${count} ${likeness}`;
  }

  #noteInRound({ type, data, time }: TypedEvent): void {
    const call = "call_id" in data ? this.ledger.toolCalls.get(data.call_id ?? "") : undefined;
    if (!call) return;
    const round = this.roundsOf(call).at(-1) ?? {};
    if (type === "policy.evaluated" && data.verdict !== "unavailable") {
      const { call_id: _id, tool: _tool, ...verdict } = data;
      round.verdict = verdict;
    }
    if (type === "tool.started") this.#approvalsAtSend.set(call.id, call.approvals.length);
    if (type === "tool.finished" && data.by_callback) {
      for (const { approval } of call.approvals.slice(this.#approvalsAtSend.get(call.id)))
        this.overtaken.add(approval.approval_id);
    }
    if (type === "tool.counted") round.countedAt ??= time;
    const owner = this.ledger.toolCalls.get(call.previewOf ?? "");
    if (owner?.preview === call) Object.assign(this.roundsOf(owner).at(-1) ?? {}, { preview: call });
  }
}

/** A call with the arguments that it was asked for with. */
export function asRequested({ tool, requested }: ToolCallRecord): { tool: string; arguments: Json } {
  return { tool, arguments: requested };
}
