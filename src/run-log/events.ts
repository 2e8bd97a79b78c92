import type { AttachmentInfo } from "../contract/attachments.ts";
import type { Approval, Failure, Wait } from "../contract/envelope.ts";
import type { FailureCode } from "../contract/errors.ts";
import type { Invocation } from "../contract/invocation.ts";
import type { Json, JsonObject } from "../contract/json.ts";
import type { ActionStatement } from "../contract/receipt.ts";
import type { Effect, LimitName, Limits } from "../contract/vocabulary.ts";
import type { ChatUsage, ServedBy } from "../models/models.ts";
import type { PolicyVerdict } from "../outbound/policy-server.ts";
import type { AuthorityPaths, Vouch } from "../policy/provenance.ts";
import type { TraceIds } from "../telemetry/tracing.ts";
import type { Slot } from "./task-tree.ts";

// These types are the stored format of a run. A later release may add to them, and must still read all of this.

export type ResolvedPrompt = { text: string; name: string; version: number };

/** The agents above the one named in the event, from the invoked one down. Absent for the invoked agent. */
type Nested = { above?: string[] };
type InTask = Nested & { task: string };
type CallOrigin = InTask & {
  /** This is there if the graph made the call itself. It is the id that the graph gave, or "". */
  alias?: string;
  /** The graph's `call_key`. */
  key?: string;
  /** The id of the call that this one is the preview of. */
  preview_of?: string;
};

export type ToolEnding = "succeeded" | "failed" | "rejected" | "unknown";

export type ApprovalDetail = {
  /** What it is about: `call:<id>`, `node:<task>`, `input:<interrupt id>` or `output`. */
  subject: string;
  model_call_id?: string;
  /** Of the tool's schema and fixed arguments. If that changes, the approval no longer covers the call. */
  fingerprint?: string;
  /** The schema that an edit must fit. */
  parameters?: JsonObject;
  /** The preview failed, so the reviewer saw none. */
  is_blind?: true;
  /** The arguments whose values a person vouches for by approving. */
  authority?: AuthorityPaths;
  /** How often the call had been sent. */
  attempts?: number;
  /** For a node or an interrupt, the subgraphs and tasks that it is in, each with the task that started it. */
  within?: (Slot & { task: string })[];
  /** Where in the graph a node's update or an interrupt's answer goes. */
  at?: { ns: string; checkpoint_id: string; task_id: string };
};

/** What the record of a thread's turns says about the messages that they left in its state. */
export type ThreadFacts = {
  /** The digest of each user's message that the model never answered, and whether it was refused as too long. */
  unanswered: [digest: string, wasTooLong: boolean][];
  /** The ids of the tool calls whose results did not fit the model's window. */
  overflowed: string[];
  /** What the model is told of each call that has no answer in the state. */
  closings: [callId: string, text: string][];
  /** The arguments that reviewers gave to calls. */
  edits: [callId: string, args: JsonObject | null][];
};

type Refused = { call_id: string; agent_id: string; tool: string; arguments: JsonObject | null; reason: string };

export type Events = {
  "invocation.accepted": {
    /** `deployment_mode`, `durability` and `limits` are those that apply, not those asked for. */
    data: Omit<Invocation, "callback_url" | "limits" | "attachments"> & {
      attachments?: AttachmentInfo[];
      limits: Limits;
      invoked_by: string | null;
      warnings: string[];
      /** The tools of `active_tool_set` whose URL was not set. */
      unavailable_tools?: string[];
    };
    detail: {
      trace: TraceIds;
      redact?: string[];
      prompts?: [agentId: string, ResolvedPrompt][];
      /** The thread, or the run that this one forks, had read an untrusted result. */
      tainted?: true;
      /** The same, of a memory that a tainted run wrote. That counts only for tools with `authority`. */
      tainted_by_memory?: true;
      /** The same, of a confidential result. */
      confidential?: true;
      input_trust?: "trusted" | "untrusted";
      /** What its agents vouch for, and what had been vouched for in the run that it forks. */
      vouched?: Vouch[];
      /** The trusted inputs of the run that it forks. */
      trusted_inputs?: Json[];
      /** The attachments of the turns before the run that it forks. Those turns may be erased before the fork is. */
      earlier_attachments?: AttachmentInfo[];
      /** A fork has this if its original had earlier turns, because it cannot count on reading those. */
      thread_facts?: ThreadFacts;
      /** Its state goes on from that of the thread's earlier turns. */
      inherits?: true;
      /** Digests of the actions of earlier turns that may have taken effect, though nothing says that they did. */
      unsettled?: string[];
      /** Those who asked for a fork of a run that someone else had asked for. They cannot decide it either. */
      other_requesters?: string[];
    };
  };
  "invocation.started": { data: Record<string, never> };
  "invocation.paused": { data: { approval_ids: string[] } };
  "invocation.waiting": { data: { waiting: Wait[] } };
  /** The run has read a memory whose writer was tainted, or had read a confidential result. */
  "invocation.memory_read": { data: { tainted: boolean; confidential: boolean } };
  /** A sub-agent whose `input_trust` is `untrusted` has been given its input. */
  "invocation.tainted": { data: { agent_id: string } };
  "invocation.queued": { data: { reason: "decided" | "handover" | "callback" } };
  "invocation.warning": { data: { code?: string; message: string } };
  "invocation.ended": {
    data: {
      status: "succeeded" | "failed" | "cancelled";
      output: Json;
      failure: Failure | null;
      cancelled_by?: string;
      /** This is there if the run has a receipt. */
      actions?: ActionStatement[];
    };
  };
  "node.started": {
    data: { agent_id: string; node: string; task: string; parent?: string };
    /** `TaskNode` explains all but the first of these. */
    detail: Nested & { step: string; slot?: number; unsaved?: true; slotted?: true };
  };
  /** The task runs again in the same process, so its reads and its models' answers are to be made afresh. */
  "node.retried": { data: { task: string } };
  /** What the task's child in this slot left behind is not to be used again. */
  "node.dropped": { data: { task: string; slot: number } };
  /** A subgraph with `checkpointer: true` has been called by a node's code. `input` is a digest. */
  "subgraph.started": { data: { task: string; turn: number }; detail: { input: string } };
  /** A model or tool call that one task made is now another's, which made the same call when their node ran again. */
  "call.moved": { data: { call_id: string; task: string } };
  "node.finished": { data: { task: string; failed?: true } };
  "model.requested": {
    data: { model_call_id: string; agent_id: string; model: string };
    /** `messages` and `tools` point into the state log. `request` and `shape` are digests, for replay. */
    detail: InTask & { request: string; shape: string; messages: Json; tools: Json };
  };
  "model.replied": {
    data: { model_call_id: string; binding: ServedBy; usage: ChatUsage; call_ids: string[] };
    /** `sent` is there if the binding reshaped or trimmed the messages. `provider` is what the binding wants back. */
    detail: { reply: Json; sent?: Json; provider?: Json };
  };
  "model.failed": { data: { model_call_id: string; code: FailureCode | "aborted"; message: string } };
  "tool.requested": {
    data: { call_id: string; agent_id: string; tool: string; effect: Effect; arguments: JsonObject };
    /** `may_repeat` says that the call matched nothing while earlier calls of its tool were unclaimed. */
    detail: CallOrigin & { may_repeat?: true };
  };
  "tool.invalid": { data: Refused; detail: CallOrigin };
  /** The totals of the rules that count over a window, as they stood with this call. `of` is a digest of the counters. */
  "tool.counted": { data: { call_id: string; totals: number[] }; detail: { of: string } };
  "policy.evaluated": { data: { call_id: string; tool: string } & PolicyVerdict };
  /** `callback` says that the request has a `Callback-Url`. */
  "tool.started": { data: { call_id: string; tool: string; attempt: number; callback?: true } };
  /** The tool has answered 202, and has until `expires_at` to call back. */
  "tool.accepted": { data: { call_id: string; tool: string; expires_at: string } };
  "tool.finished": {
    data: { call_id: string; tool: string; status: ToolEnding; by_callback?: true };
    /** `result` points into the state log. `digest` is there for a read, to tell a loop from progress. */
    detail: {
      result: Json;
      digest?: string;
      untrusted?: true;
      may_have_acted?: true;
      masked?: true;
      confidential?: true;
      vouched?: Vouch[];
    };
  };
  "graph_tool.called": {
    data: { call_id: string; agent_id: string; tool: string; arguments: JsonObject | null };
    detail: InTask;
  };
  "agent.tool.unauthorized": { data: Refused; detail: CallOrigin };
  "agent.tool.denied": { data: Refused; detail: CallOrigin };
  "agent.ungoverned": { data: { agent_id: string; kind: "model" | "tool" | "fetch"; name: string; refused: boolean } };
  "agent.limit.exceeded": { data: { limit: LimitName; code: FailureCode; message: string } };
  "agent.egress.blocked": { data: { agent_id: string; host: string; mode: string; model?: string; tool?: string } };
  "approval.requested": { data: Approval; detail: ApprovalDetail };
  "approval.voted": { data: Approval };
  "approval.escalated": { data: Approval };
  "approval.closed": { data: Approval };
};

export type EventType = keyof Events;
export type DetailOf<Type extends EventType> = Events[Type] extends { detail: infer Detail } ? Detail : undefined;
export type TypedEvent = { [Type in EventType]: { type: Type; time: number } & Events[Type] }[EventType];

/** What a run was accepted to do. */
export type Plan = Events["invocation.accepted"]["data"] & Events["invocation.accepted"]["detail"];
