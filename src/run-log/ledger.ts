import type { Approval, Wait } from "../contract/envelope.ts";
import { isJsonObject } from "../contract/json.ts";
import { merge } from "../contract/merge.ts";
import { GOVERNANCE_EVENTS } from "../contract/vocabulary.ts";
import { nothingSpent, type Spent } from "../policy/limits.ts";
import { vouchesInCall } from "../policy/provenance.ts";
import { ANYONE_NEED } from "../policy/quorum.ts";
import type { StoredEvent } from "../store/journal.ts";
import type { JournalEntry } from "../store/journal-rows.ts";
import type { Events, Plan, TypedEvent } from "./events.ts";
import {
  type ApprovalRecord,
  isAction,
  isGranted,
  isTurnedDown,
  type ModelCallRecord,
  type ToolCallRecord,
} from "./records.ts";
import { subtreeOf, TaskTree } from "./task-tree.ts";
import { Trust } from "./trust.ts";

type EventOf<Type extends TypedEvent["type"]> = Extract<TypedEvent, { type: Type }>;

export function isGovernanceEvent(type: string): boolean {
  return (GOVERNANCE_EVENTS as readonly string[]).includes(type);
}

function appendTo<Item>(lists: Map<string, Item[]>, key: string, item: Item): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}

/** What every approval says of its invocation. */
export function askedFor({
  requested_by,
  subject_id,
  metadata = {},
}: Plan): Pick<Approval, "requested_by" | "subject_id" | "metadata"> {
  return { requested_by: requested_by ?? null, subject_id: subject_id ?? null, metadata };
}

function moveTo<Call extends { task: string }>(lists: Map<string, Call[]>, call: Call, task: string): void {
  lists.set(call.task, lists.get(call.task)?.filter((other) => other !== call) ?? []);
  call.task = task;
  appendTo(lists, task, call);
}

const REFUSALS = {
  "tool.invalid": "invalid",
  "agent.tool.unauthorized": "unauthorized",
  "agent.tool.denied": "denied",
} as const;
const STOPS_CLOCK = new Set(["invocation.paused", "invocation.queued", "invocation.waiting"]);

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
  readonly tasks = new TaskTree();
  readonly startedSteps = new Set<string>();
  readonly governance: StoredEvent[] = [];
  readonly warnings: string[] = [];
  readonly graphToolCalls = new Set<string>();
  /** The calls that have been given a `Callback-Url`, and have not ended. */
  readonly openToCallback = new Set<ToolCallRecord>();
  /**
   * How often the run has waited for the policy server since its last verdict on each tool. It is not kept for each
   * call, because a graph's call with a random id is a new call each time that its node runs.
   */
  readonly policyWaits = new Map<string, number>();
  /** What the run waits for, other than a person. */
  waiting: Wait[] = [];
  /** A result has had a part of it masked. */
  hasMaskedResult = false;
  readonly trust = new Trust();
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

  /** Whether a person has approved a call that has not been sent yet. */
  hasApprovedCallToSend(): boolean {
    return [...this.approvals.values()].some((record) => {
      const call = this.toolCalls.get(record.approval.call_id ?? "");
      return call && !call.ending && !call.refusal && call.approvals.at(-1) === record && isGranted(record.approval);
    });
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
    this.#activeAt = STOPS_CLOCK.has(type) ? undefined : Math.max(time, this.#activeAt);
  }

  #fold(event: TypedEvent): void {
    switch (event.type) {
      case "invocation.accepted":
        this.#plan = merge(event.data, event.detail);
        this.#beginTrust(this.#plan);
        this.warnings.push(...event.data.warnings);
        break;
      case "invocation.started":
        for (const call of this.modelCalls.values()) if (!call.replied && !call.failure) call.abandoned = true;
        this.waiting = [];
        break;
      case "invocation.tainted":
        this.trust.isTainted = true;
        break;
      case "invocation.memory_read":
        if (event.data.tainted) this.trust.isTaintedByMemory = true;
        if (event.data.confidential) this.trust.hasReadConfidential = true;
        break;
      case "invocation.waiting":
        this.#wait(event.data.waiting);
        break;
      case "invocation.warning":
        this.warnings.push(event.data.message);
        break;
      case "invocation.ended":
        this.#end(event);
        break;
      case "node.started":
        this.#addTask(event);
        break;
      case "node.retried":
        this.#markStale(event.data.task);
        break;
      case "node.dropped":
        this.tasks.drop(event.data.task, event.data.slot);
        break;
      case "subgraph.started":
        this.tasks.noteInput(event.data.task, event.data.turn, event.detail.input);
        break;
      case "call.moved":
        this.#moveCall(event.data.call_id, event.data.task);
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
      case "agent.tool.denied":
        this.#addToolCall(event);
        break;
      case "tool.counted":
        this.#toolCall(event.data.call_id).counted = { of: event.detail.of, totals: event.data.totals, at: event.time };
        break;
      case "policy.evaluated":
        if (event.data.verdict !== "unavailable") this.policyWaits.delete(event.data.tool);
        break;
      case "graph_tool.called":
        this.graphToolCalls.add(event.data.call_id);
        this.#spend(chainOf(event), "max_tool_calls", 1);
        break;
      case "tool.started":
        this.#startToolCall(event);
        break;
      case "tool.accepted": {
        const { callback } = this.#toolCall(event.data.call_id);
        if (callback) callback.expiresAt = Date.parse(event.data.expires_at);
        break;
      }
      case "tool.finished":
        this.#finishToolCall(event);
        break;
      case "approval.requested":
        this.#addApproval(event);
        break;
      case "approval.voted":
      case "approval.escalated":
      case "approval.closed":
        this.#updateApproval(event.data);
        break;
    }
  }

  #beginTrust(plan: Plan): void {
    const { trust } = this;
    trust.isTainted = plan.tainted ?? false;
    trust.isTaintedByMemory = plan.tainted_by_memory ?? false;
    trust.hasReadConfidential = plan.confidential ?? false;
    trust.inputs.push(...(plan.trusted_inputs ?? []), ...(plan.input_trust === "trusted" ? [plan.input] : []));
    trust.add(plan.vouched);
  }

  #wait(waiting: Wait[]): void {
    this.waiting = waiting;
    const tools = new Set(waiting.flatMap((wait) => (wait.kind === "policy" ? wait.tool : [])));
    for (const tool of tools) this.policyWaits.set(tool, (this.policyWaits.get(tool) ?? 0) + 1);
  }

  #end({ data, time }: EventOf<"invocation.ended">): void {
    this.ending = merge(data, { time });
    this.waiting = [];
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

  #addTask(event: EventOf<"node.started">): void {
    const { data, detail, time } = event;
    const { step, slot, unsaved = false, slotted = false } = detail;
    this.tasks.add(data.parent, { key: data.task, startedAt: time, slot, isUnsaved: unsaved, isSlotted: slotted });
    if (!this.startedSteps.has(step)) this.#spend(chainOf(event), "max_graph_steps", 1);
    this.startedSteps.add(step);
  }

  /** A retry wants another try at answers and reads. Actions, and the replies that asked for calls, stand. */
  #markStale(task: string): void {
    const node = this.tasks.get(task);
    for (const { key } of node ? subtreeOf(node) : []) {
      for (const call of this.modelCallsByTask.get(key) ?? []) if (!call.replied?.call_ids.length) call.isStale = true;
      for (const call of this.toolCallsByTask.get(key) ?? []) {
        if (!isAction(call) && call.approvals.length === 0) call.isStale = true;
      }
    }
  }

  #moveCall(id: string, task: string): void {
    const modelCall = this.modelCalls.get(id);
    this.tasks.noteMovedCall((modelCall ?? this.#toolCall(id)).task, task);
    if (modelCall) moveTo(this.modelCallsByTask, modelCall, task);
    else moveTo(this.toolCallsByTask, this.#toolCall(id), task);
  }

  #addModelCall(event: EventOf<"model.requested">): void {
    const { data, detail, time } = event;
    const { model_call_id: id, model } = data;
    const call = { id, model, time, chain: chainOf(event), request: detail, task: detail.task };
    this.modelCalls.set(id, call);
    appendTo(this.modelCallsByTask, detail.task, call);
    this.#spend(call.chain, "max_steps", 1);
  }

  #addReply({ data, detail }: EventOf<"model.replied">): void {
    const call = this.#modelCall(data.model_call_id);
    call.replied = merge(data, detail);
    for (const id of data.call_ids) this.askedBy.set(id, call);
    this.#spend(call.chain, "max_tokens", data.usage.counted_tokens);
    this.#spend(call.chain, "max_cost_usd", data.usage.cost_usd);
  }

  #addToolCall(event: EventOf<"tool.requested" | keyof typeof REFUSALS>): void {
    // A call that waited may be refused later, once today's scope or schema no longer lets it through.
    const call = this.toolCalls.get(event.data.call_id) ?? this.#newToolCall(event);
    if (event.type === "tool.requested") {
      call.effect = event.data.effect;
      call.mayRepeat = event.detail.may_repeat;
    } else {
      call.refusal = { status: REFUSALS[event.type], reason: event.data.reason };
    }
    // A preview is the runtime's own call, so it uses up none of the agent's limits.
    if (call.previewOf !== undefined || event.type === "tool.invalid") return;
    this.#spend(call.chain, event.type === "tool.requested" ? "max_tool_calls" : "max_denials", 1);
  }

  #newToolCall(event: EventOf<"tool.requested" | keyof typeof REFUSALS>): ToolCallRecord {
    const { data, detail } = event;
    const call: ToolCallRecord = {
      id: data.call_id,
      chain: chainOf(event),
      task: detail.task,
      time: event.time,
      alias: detail.alias,
      key: detail.key,
      previewOf: detail.preview_of,
      tool: data.tool,
      effect: null,
      requested: data.arguments,
      attempts: 0,
      approvals: [],
      repeats: [],
    };
    this.toolCalls.set(call.id, call);
    appendTo(this.toolCallsByTool, call.tool, call);
    if (call.previewOf === undefined) appendTo(this.toolCallsByTask, call.task, call);
    else this.#toolCall(call.previewOf).preview = call;
    return call;
  }

  #startToolCall({ data, time }: EventOf<"tool.started">): void {
    const call = this.#toolCall(data.call_id);
    call.attempts = data.attempt;
    if (!data.callback && !call.callback) return;
    call.callback = { sentAt: time };
    this.openToCallback.add(call);
  }

  #finishToolCall({ data, detail }: EventOf<"tool.finished">): void {
    const { result, digest, may_have_acted: mayHaveActed } = detail;
    const call = this.#toolCall(data.call_id);
    call.ending = { status: data.status, result, digest, mayHaveActed };
    if (this.openToCallback.delete(call))
      this.waiting = this.waiting.filter((wait) => wait.kind === "stop" || wait.call_id !== call.id);
    if (detail.untrusted) this.trust.isTainted = true;
    if (detail.confidential) this.trust.hasReadConfidential = true;
    this.trust.add(detail.vouched);
    if (detail.masked) this.hasMaskedResult = true;
  }

  #addApproval({ data, detail }: EventOf<"approval.requested">): void {
    // An approval of format 1 has none of these.
    const approval = Object.assign({ ...askedFor(this.plan), needs: [ANYONE_NEED], votes: [] }, data);
    const record = { approval, detail };
    this.approvals.set(approval.approval_id, record);
    if (approval.call_id !== null) this.#toolCall(approval.call_id).approvals.push(record);
    for (const { task, ...slot } of detail.within ?? []) this.tasks.noteQuestion(task, slot);
  }

  #updateApproval(approval: Approval): void {
    const record = this.approvals.get(approval.approval_id);
    if (record) record.approval = { ...record.approval, ...approval };
    const call = this.toolCalls.get(approval.call_id ?? "");
    if (!call) return;
    if (approval.kind === "tool_call" && isGranted(approval)) {
      this.trust.add(
        vouchesInCall(record?.detail.authority ?? [], approval.decided_arguments ?? approval.arguments ?? {}),
      );
    }
    // A rejection counts here, because a call whose arguments vary may never be made again to be told of it.
    if (isTurnedDown(approval) && call.attempts === 0) this.#spend(call.chain, "max_denials", 1);
    if (approval.kind !== "possible_repeat" || approval.status !== "resolved") return;
    call.sameAs = this.#toolCall(String(approval.decided_value));
    call.sameAs.repeats.push(call);
  }
}

function chainOf({ data, detail }: { data: { agent_id: string }; detail: { above?: string[] } }): string[] {
  return [...(detail.above ?? []), data.agent_id];
}
