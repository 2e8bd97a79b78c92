import type { Approval } from "../contract/envelope.ts";
import { isJsonObject } from "../contract/json.ts";
import { GOVERNANCE_EVENTS } from "../contract/vocabulary.ts";
import { nothingSpent, type Spent } from "../policy/limits.ts";
import type { StoredEvent } from "../store/journal.ts";
import type { JournalEntry } from "../store/journal-rows.ts";
import type { Events, Plan, TypedEvent } from "./events.ts";
import type { ApprovalRecord, ModelCallRecord, ToolCallRecord } from "./records.ts";
import { TaskHistory } from "./task-history.ts";

type EventOf<Type extends TypedEvent["type"]> = Extract<TypedEvent, { type: Type }>;

export function isGovernanceEvent(type: string): boolean {
  return (GOVERNANCE_EVENTS as readonly string[]).includes(type);
}

function appendTo<Item>(lists: Map<string, Item[]>, key: string, item: Item): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}

/** All that a run's events add up to. It is the same whether they were just recorded or read back. */
export class Ledger {
  readonly modelCalls = new Map<string, ModelCallRecord>();
  readonly toolCalls = new Map<string, ToolCallRecord>();
  readonly approvals = new Map<string, ApprovalRecord>();
  /** A tool call's id to the model call that asked for it. */
  readonly askedBy = new Map<string, ModelCallRecord>();
  readonly modelCallsByTask = new Map<string, ModelCallRecord[]>();
  readonly toolCallsByTask = new Map<string, ToolCallRecord[]>();
  readonly toolCallsByTool = new Map<string, ToolCallRecord[]>();
  readonly tasks = new TaskHistory();
  readonly startedSteps = new Set<string>();
  readonly governance: StoredEvent[] = [];
  readonly warnings: string[] = [];
  /** An untrusted result has been read. */
  tainted = false;
  /** Time spent running, up to the last event. Queues, pauses and outages are left out. */
  activeMs = 0;
  ending: (Events["invocation.ended"]["data"] & { time: number }) | undefined;
  readonly #spent = new Map<string, Spent>();
  #plan: Plan | undefined;
  #activeAt: number | undefined;

  static of(entries: readonly JournalEntry[]): Ledger {
    const ledger = new Ledger();
    for (const { events } of entries) for (const event of events) ledger.apply(event);
    return ledger;
  }

  get plan(): Plan {
    if (!this.#plan) throw new Error("the run's log does not begin with its acceptance");
    return this.#plan;
  }

  spentBy(agentId: string): Spent {
    const spent = this.#spent.get(agentId) ?? nothingSpent();
    this.#spent.set(agentId, spent);
    return spent;
  }

  pendingApprovals(): Approval[] {
    return [...this.approvals.values()].map(({ approval }) => approval).filter(({ status }) => status === "pending");
  }

  approvalAbout(subject: string): ApprovalRecord | undefined {
    return [...this.approvals.values()].findLast(({ detail }) => detail.subject === subject);
  }

  /** The calls that were sent by subgraphs and tasks inside the task, at any depth. */
  sentBelow(task: string): ToolCallRecord[] {
    return [...this.toolCalls.values()].filter((call) => call.attempts > 0 && this.tasks.isBelow(call.task, task));
  }

  apply(stored: StoredEvent): void {
    if (isGovernanceEvent(stored.type)) this.governance.push(stored);
    // Where masking changed what readers see, the runtime goes by what was really there.
    const unmasked = stored.detail?.unmasked;
    const event = (isJsonObject(unmasked) ? { ...stored, data: { ...stored.data, ...unmasked } } : stored) as unknown;
    this.#keepTime(event as TypedEvent);
    this.#fold(event as TypedEvent);
  }

  #keepTime({ type, time }: TypedEvent): void {
    if (type === "invocation.started") this.#activeAt = time;
    if (this.#activeAt === undefined) return;
    this.activeMs += Math.max(0, time - this.#activeAt);
    this.#activeAt = type === "invocation.paused" || type === "invocation.queued" ? undefined : time;
  }

  #fold(event: TypedEvent): void {
    switch (event.type) {
      case "invocation.accepted":
        this.#plan = { ...event.data, ...event.detail };
        this.tainted = event.detail.tainted ?? false;
        this.warnings.push(...event.data.warnings);
        break;
      case "invocation.started":
        for (const call of this.modelCalls.values()) if (!call.replied && !call.failure) call.abandoned = true;
        break;
      case "invocation.warning":
        this.warnings.push(event.data.message);
        break;
      case "invocation.ended":
        this.#end(event);
        break;
      case "node.started":
        // A Functional API task is a step of its own.
        this.tasks.noteStart(event.data.task, event.data.parent, event.detail.step.endsWith(`/${event.data.task}`));
        if (!this.startedSteps.has(event.detail.step)) this.#spend(chainOf(event), "max_graph_steps", 1);
        this.startedSteps.add(event.detail.step);
        break;
      case "node.finished":
        this.tasks.noteFinish(event.data.task);
        break;
      case "model.requested":
        this.#addModelCall(event);
        break;
      case "model.replied":
        this.#addReply(event);
        break;
      case "model.failed":
        this.#modelCall(event.data.model_call_id).failure = { code: event.data.code, message: event.data.message };
        break;
      case "tool.requested":
      case "tool.invalid":
      case "agent.tool.unauthorized":
        this.#addToolCall(event);
        break;
      case "tool.started":
        this.#toolCall(event.data.call_id).attempts = event.data.attempt;
        break;
      case "tool.finished":
        this.#finishToolCall(event);
        break;
      case "approval.requested":
      case "approval.closed":
        this.#updateApproval(event);
        break;
    }
  }

  #end({ data, time }: EventOf<"invocation.ended">): void {
    this.ending = { ...data, time };
    // A run that was cancelled while its log could not be read has no event that closes these.
    for (const record of this.approvals.values()) {
      if (record.approval.status !== "pending") continue;
      record.approval = { ...record.approval, status: "cancelled", closed_at: new Date(time).toISOString() };
    }
  }

  #spend(chain: readonly string[], limit: keyof Spent, amount: number | null): void {
    for (const spent of chain.map((id) => this.spentBy(id))) {
      const before = spent[limit];
      if (before !== null && amount !== null) spent[limit] = before + amount;
      else spent.max_cost_usd = null;
    }
  }

  #modelCall(id: string): ModelCallRecord {
    const call = this.modelCalls.get(id);
    if (!call) throw new Error(`the run's log has no model call ${id}`);
    return call;
  }

  #toolCall(id: string): ToolCallRecord {
    const call = this.toolCalls.get(id);
    if (!call) throw new Error(`the run's log has no tool call ${id}`);
    return call;
  }

  #addModelCall(event: EventOf<"model.requested">): void {
    const { data, detail, time } = event;
    const { model_call_id: id, model } = data;
    const call = { id, model, time, chain: chainOf(event), request: detail, solo: !detail.overlaps };
    const before = this.modelCallsByTask.get(detail.task)?.at(-1);
    if (before && detail.overlaps) before.solo = false;
    this.modelCalls.set(id, call);
    appendTo(this.modelCallsByTask, detail.task, call);
    this.#spend(call.chain, "max_steps", 1);
  }

  #addReply({ data, detail }: EventOf<"model.replied">): void {
    const call = this.#modelCall(data.model_call_id);
    call.replied = { ...data, ...detail };
    for (const id of data.call_ids) this.askedBy.set(id, call);
    this.#spend(call.chain, "max_tokens", data.usage.counted_tokens);
    this.#spend(call.chain, "max_cost_usd", data.usage.cost_usd);
  }

  #addToolCall(event: EventOf<"tool.requested" | "tool.invalid" | "agent.tool.unauthorized">): void {
    const { data, detail } = event;
    // A call that waited may be refused later, once today's scope or schema no longer lets it through.
    let call = this.toolCalls.get(data.call_id);
    if (!call) {
      call = {
        id: data.call_id,
        chain: chainOf(event),
        task: detail.task,
        time: event.time,
        solo: !detail.overlaps,
        alias: detail.alias,
        tool: data.tool,
        effect: event.type === "tool.requested" ? event.data.effect : null,
        requested: data.arguments,
        attempts: 0,
        approvals: [],
      };
      const before = this.toolCallsByTask.get(detail.task)?.at(-1);
      if (before && detail.overlaps) before.solo = false;
      this.toolCalls.set(call.id, call);
      appendTo(this.toolCallsByTask, detail.task, call);
    }
    if (event.type === "tool.requested") {
      appendTo(this.toolCallsByTool, call.tool, call);
      this.#spend(call.chain, "max_tool_calls", 1);
    } else {
      call.refusal = { status: event.type === "tool.invalid" ? "invalid" : "unauthorized", reason: event.data.reason };
      if (event.type === "agent.tool.unauthorized") this.#spend(call.chain, "max_denials", 1);
    }
  }

  #finishToolCall({ data, detail }: EventOf<"tool.finished">): void {
    const call = this.#toolCall(data.call_id);
    call.ending = { status: data.status, result: detail.result, digest: detail.digest };
    if (detail.untrusted) this.tainted = true;
    if (data.status === "rejected") this.#spend(call.chain, "max_denials", 1);
  }

  #updateApproval(event: EventOf<"approval.requested" | "approval.closed">): void {
    const approval = event.data;
    const known = this.approvals.get(approval.approval_id);
    if (known) known.approval = approval;
    if (event.type === "approval.closed") return;
    const record = { approval, detail: event.detail };
    this.approvals.set(approval.approval_id, record);
    if (approval.call_id !== null) this.#toolCall(approval.call_id).approvals.push(record);
  }
}

function chainOf({ data, detail }: { data: { agent_id: string }; detail: { above?: string[] } }): string[] {
  return [...(detail.above ?? []), data.agent_id];
}
