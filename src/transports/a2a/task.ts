import {
  type Artifact,
  type Part,
  Role,
  type StreamResponse,
  type Task,
  TaskState,
  type TaskStatus,
} from "@a2a-js/sdk";
import type { Envelope } from "../../contract/envelope.ts";
import { hasEnded, type Status } from "../../contract/vocabulary.ts";
import { JSON_TYPE } from "./card.ts";

export const TASK_STATES: Record<Status, TaskState> = {
  queued: TaskState.TASK_STATE_SUBMITTED,
  running: TaskState.TASK_STATE_WORKING,
  awaiting_approval: TaskState.TASK_STATE_AUTH_REQUIRED,
  succeeded: TaskState.TASK_STATE_COMPLETED,
  failed: TaskState.TASK_STATE_FAILED,
  cancelled: TaskState.TASK_STATE_CANCELED,
};

const HOW_TO_DECIDE =
  "A person must decide these approvals, with an approver's key, at POST /v1/approvals/{approval_id}/decision. " +
  "No message can decide one. The task then goes on by itself.";

function textPart(value: string): Part {
  return { content: { $case: "text", value }, mediaType: "text/plain", filename: "", metadata: undefined };
}

function dataPart(value: object): Part {
  return { content: { $case: "data", value }, mediaType: JSON_TYPE, filename: "", metadata: undefined };
}

function explain({ status, approvals, failure }: Envelope): Part[] | undefined {
  if (status === "awaiting_approval") return [textPart(HOW_TO_DECIDE), dataPart({ approvals })];
  return failure ? [textPart(`${failure.code}: ${failure.message}`), dataPart({ failure })] : undefined;
}

function idsOf({ invocation_id, correlation_id }: Envelope) {
  return { taskId: invocation_id, contextId: correlation_id };
}

function statusOf(envelope: Envelope): TaskStatus {
  const { status, audit_head, approvals, started_at, ended_at } = envelope;
  const parts = explain(envelope);
  const blanks = { metadata: undefined, extensions: [], referenceTaskIds: [] };
  return {
    state: TASK_STATES[status],
    message: parts && { ...idsOf(envelope), messageId: audit_head, role: Role.ROLE_AGENT, parts, ...blanks },
    timestamp: ended_at ?? approvals.at(-1)?.requested_at ?? started_at,
  };
}

function artifactOf(envelope: Envelope): Artifact {
  const blanks = { description: "", metadata: undefined, extensions: [] };
  return { artifactId: "envelope", name: "Outcome Envelope", parts: [dataPart(envelope)], ...blanks };
}

export function toTask(envelope: Envelope): Task {
  return {
    id: envelope.invocation_id,
    contextId: envelope.correlation_id,
    status: statusOf(envelope),
    artifacts: [artifactOf(envelope)],
    history: [],
    metadata: undefined,
  };
}

/** The artifact comes first, since a client stops reading at a final status. */
export function toUpdates(envelope: Envelope): StreamResponse[] {
  const about = { ...idsOf(envelope), metadata: undefined };
  const artifact = { artifact: artifactOf(envelope), append: false, lastChunk: hasEnded(envelope.status) };
  return [
    { payload: { $case: "artifactUpdate", value: { ...about, ...artifact } } },
    { payload: { $case: "statusUpdate", value: { ...about, status: statusOf(envelope) } } },
  ];
}
