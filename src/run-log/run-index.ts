import type { ActionStatus } from "../contract/envelope.ts";
import type { ActionEntry, ApprovalEntry, IndexEntries, UsageEntry } from "../store/index-entries.ts";
import type { StoredEvent } from "../store/journal.ts";
import { toStored } from "../store/stored-text.ts";
import type { Ledger } from "./ledger.ts";
import { actionStatusOf, listedActions, type ToolCallRecord } from "./records.ts";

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

  constructor(ledger: Ledger, tenant: string) {
    this.#ledger = ledger;
    this.#tenant = tenant;
    this.#indexed = new Map(
      listedActions(ledger).map((call) => [call.id, actionStatusOf(call, ledger.ending !== undefined)]),
    );
  }

  /** The ledger must hold these events, and none that comes after them. */
  entriesFor(events: readonly StoredEvent[], approvals: readonly ApprovalEntry[]): IndexEntries {
    const ledger = this.#ledger;
    const usage = usageEntries(ledger, this.#tenant, events);
    const listed = listedActions(ledger);
    const actions = this.#changed(listed);
    // An approval may escalate and be granted in one commit, and a statement can write a row only once.
    const latest = new Map(approvals.map((entry) => [entry.id, withNames(ledger, entry)]));
    return {
      usage: usage.length > 0 ? usage : undefined,
      actions: actions.length > 0 ? actions : undefined,
      unlisted: this.#indexed.size > listed.length ? this.#unlisted(listed) : undefined,
      approvals: approvals.length > 0 ? [...latest.values()] : undefined,
    };
  }

  #changed(listed: readonly ToolCallRecord[]): ActionEntry[] {
    const changes: ActionEntry[] = [];
    for (const call of listed) {
      const status = actionStatusOf(call, this.#ledger.ending !== undefined);
      if (this.#indexed.get(call.id) === status) continue;
      this.#indexed.set(call.id, status);
      changes.push(actionEntry(this.#ledger, call));
    }
    return changes;
  }

  #unlisted(listed: readonly ToolCallRecord[]): string[] {
    const ids = new Set(listed.map(({ id }) => id));
    const gone = [...this.#indexed.keys()].filter((id) => !ids.has(id));
    for (const id of gone) this.#indexed.delete(id);
    return gone.map(toStored);
  }
}
