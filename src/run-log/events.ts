import type { Approval, Failure } from "../contract/envelope.ts";
import type { FailureCode } from "../contract/errors.ts";
import type { Invocation } from "../contract/invocation.ts";
import type { Json, JsonObject } from "../contract/json.ts";
import type { Effect, LimitName, Limits } from "../contract/vocabulary.ts";
import type { ChatUsage, ServedBy } from "../models/models.ts";
import type { TraceIds } from "../telemetry/tracing.ts";

// These types are the stored format of a run. A later release may add to them, and must still read all of this.

export type ResolvedPrompt = { text: string; name: string; version: number };

/** The agents above the one named in the event, from the invoked one down. Absent for the invoked agent. */
type Nested = { above?: string[] };
/** `overlaps`: another call of the same task was open, so the order of the two says nothing. */
type InTask = Nested & { task: string; overlaps?: true };

export type ToolEnding = "succeeded" | "failed" | "rejected" | "unknown";

export type ApprovalDetail = {
  /** What it is about: `call:<id>`, `node:<task>`, `input:<interrupt id>` or `output`. */
  subject: string;
  model_call_id?: string;
  /** Of the tool's schema and fixed arguments. If that changes, the approval no longer covers the call. */
  fingerprint?: string;
  /** The schema that an edit must fit. */
  parameters?: JsonObject;
  /** How often the call had been sent. */
  attempts?: number;
  /** Where in the graph a node's update or an interrupt's answer goes. */
  at?: { ns: string; checkpoint_id: string; task_id: string };
};

type Refused = { call_id: string; agent_id: string; tool: string; arguments: JsonObject | null; reason: string };

export type Events = {
  "invocation.accepted": {
    /** `deployment_mode`, `durability` and `limits` are those that apply, not those asked for. */
    data: Omit<Invocation, "callback_url" | "limits"> & {
      limits: Limits;
      invoked_by: string | null;
      warnings: string[];
    };
    detail: {
      trace: TraceIds;
      redact?: string[];
      prompts?: [agentId: string, ResolvedPrompt][];
      /** The thread, or the run that this one forks, had read an untrusted result. */
      tainted?: true;
      /** Its state goes on from that of the thread's earlier turns. */
      inherits?: true;
    };
  };
  "invocation.started": { data: Record<string, never> };
  "invocation.paused": { data: { approval_ids: string[] } };
  "invocation.queued": { data: { reason: "decided" | "handover" } };
  "invocation.warning": { data: { code?: string; message: string } };
  "invocation.ended": {
    data: {
      status: "succeeded" | "failed" | "cancelled";
      output: Json;
      failure: Failure | null;
      cancelled_by?: string;
    };
  };
  "node.started": {
    data: { agent_id: string; node: string; task: string; parent?: string };
    detail: Nested & { step: string };
  };
  "node.finished": { data: { task: string; failed?: true } };
  "model.requested": {
    data: { model_call_id: string; agent_id: string; model: string };
    /** `messages` and `tools` point into the state log. `request` and `shape` are digests, for replay. */
    detail: InTask & { request: string; shape: string; messages: Json; tools: Json };
  };
  "model.replied": {
    data: { model_call_id: string; binding: ServedBy; usage: ChatUsage; call_ids: string[] };
    /** `sent` is there if the binding trimmed the messages. */
    detail: { reply: Json; sent?: Json };
  };
  "model.failed": { data: { model_call_id: string; code: FailureCode | "aborted"; message: string } };
  "tool.requested": {
    data: { call_id: string; agent_id: string; tool: string; effect: Effect; arguments: JsonObject };
    /** `alias` is there if the graph made the call itself: the id that it gave, or "". */
    detail: InTask & { alias?: string };
  };
  "tool.invalid": { data: Refused; detail: InTask & { alias?: string } };
  "tool.started": { data: { call_id: string; tool: string; attempt: number } };
  "tool.finished": {
    data: { call_id: string; tool: string; status: ToolEnding };
    /** `result` points into the state log. `digest` is there for a read, to tell a loop from progress. */
    detail: { result: Json; digest?: string; untrusted?: true };
  };
  "agent.tool.unauthorized": { data: Refused; detail: InTask & { alias?: string } };
  "agent.limit.exceeded": { data: { limit: LimitName; code: FailureCode; message: string } };
  "agent.egress.blocked": { data: { agent_id: string; host: string; mode: string; model?: string; tool?: string } };
  "approval.requested": { data: Approval; detail: ApprovalDetail };
  "approval.closed": { data: Approval };
};

export type EventType = keyof Events;
export type DetailOf<Type extends EventType> = Events[Type] extends { detail: infer Detail } ? Detail : undefined;
export type TypedEvent = { [Type in EventType]: { type: Type; time: number } & Events[Type] }[EventType];

/** What a run was accepted to do. */
export type Plan = Events["invocation.accepted"]["data"] & Events["invocation.accepted"]["detail"];
