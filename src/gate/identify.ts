import { canonicalJson, type JsonObject } from "../contract/json.ts";
import type { Ledger } from "../run-log/ledger.ts";
import { isAction, type ModelCallRecord, type ToolCallRecord } from "../run-log/records.ts";

/**
 * LangGraph runs a node again from its top after a pause, a crash or a retry. This pairs each call that it then makes
 * with the record of the same call from before: by content, or else by position where calls did not overlap, since a
 * request with a timestamp in it never looks the same twice.
 */
export class Replay {
  readonly #ledger: Ledger;
  readonly #used = new WeakSet<ModelCallRecord | ToolCallRecord>();
  readonly #strayedTasks = new Set<string>();

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  markUsed(record: ModelCallRecord | ToolCallRecord): void {
    this.#used.add(record);
  }

  takeModelCall(task: string, request: string, shape: string): ModelCallRecord | undefined {
    const unused = this.#ledger.modelCallsByTask.get(task)?.filter((call) => call.replied && !this.#used.has(call));
    const [first] = unused ?? [];
    const byPosition = first?.solo && first.request.shape === shape ? first : undefined;
    return this.#take(task, unused?.find((call) => call.request.request === request) ?? byPosition, first);
  }

  /** For a call that the graph makes itself, with no id of ours. */
  takeToolCall(task: string, tool: string, args: JsonObject | null): ToolCallRecord | undefined {
    const unused = this.#unusedToolCalls(task, tool).filter((call) => call.alias !== undefined);
    const [first] = unused;
    const text = first && canonicalJson(args);
    // A read is cheap to make again, and another question's answer would be wrong.
    const byPosition = first?.solo && (isAction(first) || first.approvals.length > 0) ? first : undefined;
    return this.#take(task, unused.find((call) => canonicalJson(call.requested) === text) ?? byPosition, first);
  }

  /** Whether the task, no longer following its record, may be about to send again what it sent before. */
  mayRepeatAction(task: string, tool: string): boolean {
    return this.#strayedTasks.has(task) && this.#unusedToolCalls(task, tool).some((call) => call.attempts > 0);
  }

  /** A retry policy wants another try at answers and reads. Actions, and the replies that asked for calls, stand. */
  prepareRetry(task: string): void {
    for (const call of this.#ledger.modelCallsByTask.get(task) ?? []) {
      if (call.replied?.call_ids.length) this.#used.delete(call);
    }
    for (const call of this.#ledger.toolCallsByTask.get(task) ?? []) {
      if (isAction(call) || call.approvals.length > 0) this.#used.delete(call);
    }
  }

  #unusedToolCalls(task: string, tool: string): ToolCallRecord[] {
    return this.#ledger.toolCallsByTask.get(task)?.filter((call) => call.tool === tool && !this.#used.has(call)) ?? [];
  }

  #take<Call extends ModelCallRecord | ToolCallRecord>(
    task: string,
    match: Call | undefined,
    expected: Call | undefined,
  ) {
    if (match) this.#used.add(match);
    else if (expected) this.#strayedTasks.add(task);
    return match;
  }
}
