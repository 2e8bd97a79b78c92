import type { ActionStatus } from "../contract/envelope.ts";
import type { ActionEntry, ApprovalEntry, IndexEntries, UsageEntry } from "../store/index-entries.ts";
import type { StoredEvent } from "../store/journal.ts";
import { toStored } from "../store/stored-text.ts";
import type { Ledger } from "./ledger.ts";
import { actionStatusOf, isAction, listedActions, type ToolCallRecord } from "./records.ts";

export function usageEntries(ledger: Ledger, tenant: string, events: readonly StoredEvent[]): UsageEntry[] {
  return events.flatMap(({ type, time, data }) => {
    const call = type === "model.replied" ? ledger.modelCalls.get(String(data.model_call_id)) : undefined;
    if (!call?.replied) return [];
    const { input_tokens, output_tokens, counted_tokens, cost_usd } = call.replied.usage;
    return {
      tenant: toStored(tenant),
      at: time,
      model: toStored(call.model),
      agent_ids: call.chain.map(toStored),
      input_tokens,
      output_tokens,
      counted_tokens,
      cost_usd,
    };
  });
}

export function actionEntry(ledger: Ledger, call: ToolCallRecord): ActionEntry {
  return {
    call_id: toStored(call.id),
    created_at: new Date(call.time).toISOString(),
    tool: toStored(call.tool),
    agent_id: toStored(call.chain.at(-1) ?? ""),
    status: actionStatusOf(call, ledger.ending !== undefined),
  };
}

/** The entry, with the names that approvals can be listed by. */
export function withNames(ledger: Ledger, entry: ApprovalEntry): ApprovalEntry {
  const approval = ledger.approvals.get(entry.id)?.approval;
  if (!approval) return entry;
  return {
    ...entry,
    groups: entry.groups?.map(toStored),
    agent_id: toStored(approval.agent_id),
    tool: approval.tool && toStored(approval.tool),
  };
}

/** Works out what each commit of a run changes in the indexes that span runs. */
export class RunIndex {
  readonly #ledger: Ledger;
  readonly #tenant: string;
  /** Each action's status as of the last commit. */
  readonly #indexed: Map<string, ActionStatus>;
  /** The actions whose entry may change. A long run would otherwise go over all of its actions at every commit. */
  readonly #open: Set<ToolCallRecord>;

  constructor(ledger: Ledger, tenant: string) {
    const listed = listedActions(ledger);
    this.#ledger = ledger;
    this.#tenant = tenant;
    this.#indexed = new Map(listed.map((call) => [call.id, actionStatusOf(call, ledger.ending !== undefined)]));
    this.#open = new Set(listed);
  }

  /** The ledger must hold these events, and none that comes after them. */
  entriesFor(events: readonly StoredEvent[], approvals: readonly ApprovalEntry[]): IndexEntries {
    const ledger = this.#ledger;
    const usage = usageEntries(ledger, this.#tenant, events);
    const { actions, unlisted } = this.#changesOfActions(events);
    // An approval may escalate and be granted in one commit, and a statement can write a row only once.
    const latest = new Map(approvals.map((entry) => [entry.id, withNames(ledger, entry)]));
    return {
      usage: usage.length > 0 ? usage : undefined,
      actions: actions.length > 0 ? actions : undefined,
      unlisted: unlisted.length > 0 ? unlisted : undefined,
      approvals: approvals.length > 0 ? [...latest.values()] : undefined,
    };
  }

  #changesOfActions(events: readonly StoredEvent[]): { actions: ActionEntry[]; unlisted: string[] } {
    const ledger = this.#ledger;
    for (const { data } of events) {
      const call = typeof data.call_id === "string" && ledger.toolCalls.get(data.call_id);
      if (call) this.#open.add(call);
    }
    const actions: ActionEntry[] = [];
    const unlisted: string[] = [];
    for (const call of this.#open) {
      if (call.ending || !isAction(call)) this.#open.delete(call);
      if (!isAction(call)) {
        if (this.#indexed.delete(call.id)) unlisted.push(toStored(call.id));
        continue;
      }
      const status = actionStatusOf(call, ledger.ending !== undefined);
      if (this.#indexed.get(call.id) !== status) actions.push(actionEntry(ledger, call));
      this.#indexed.set(call.id, status);
    }
    return { actions, unlisted };
  }
}
