import { type ListTasksRequest, type Message, type Part, Role, type SendMessageRequest, TaskState } from "@a2a-js/sdk";
import {
  ContentTypeNotSupportedError,
  PushNotificationNotSupportedError,
  UnsupportedOperationError,
} from "@a2a-js/sdk/errors";
import { attachmentTypeIn } from "../../contract/attachments.ts";
import { isJsonObject } from "../../contract/json.ts";
import { readInvocation } from "../../contract/read-invocation.ts";
import { STATUSES } from "../../contract/vocabulary.ts";
import type { PageRequest } from "../../store/pages.ts";
import type { RunFilter } from "../../store/run-rows.ts";
import { invalid } from "./errors.ts";
import { TASK_STATES } from "./task.ts";

/** Both are the specification's. */
const DEFAULT_PAGE_SIZE = 50;
const MAX_PAGE_SIZE = 100;

export function noPush(): Error {
  return new PushNotificationNotSupportedError(
    "Push notifications are not offered. Give the invocation a callback_url.",
  );
}

export function readTaskId({ id }: { id: string }): string {
  if (!id) throw invalid("id", "is required: it is the invocation_id");
  return id;
}

export function readMessage({ message, configuration }: SendMessageRequest): Message {
  if (!message) throw invalid("message", "is required");
  if (!message.messageId) throw invalid("message.messageId", "is required");
  if (message.role !== Role.ROLE_USER) throw invalid("message.role", "must be ROLE_USER");
  if (message.parts.length === 0) throw invalid("message.parts", "must not be empty");
  if (configuration?.taskPushNotificationConfig) throw noPush();
  return message;
}

/** A file that a part holds becomes an attachment. One of another type is passed over, as it always was. */
function attachmentIn({ content, mediaType, filename }: Part) {
  if (content?.$case !== "raw" || !attachmentTypeIn(mediaType)) return [];
  return { media_type: mediaType, data: content.value.toString("base64"), name: filename };
}

function withAttachments(fields: unknown, attachments: object[]): unknown {
  if (attachments.length === 0 || !isJsonObject(fields)) return fields;
  if (fields.attachments === undefined) return { ...fields, attachments };
  throw invalid("message.parts", "must not hold files if the invocation has `attachments`. Send them in one way");
}

export function invocationIn({ parts, contextId }: Message): ReturnType<typeof readInvocation> {
  const data = parts.flatMap(({ content }) => (content?.$case === "data" ? [content.value] : []));
  if (data.length === 0) {
    throw new ContentTypeNotSupportedError(
      "Send the invocation as a `data` part. Each skill in the card has an example.",
    );
  }
  if (data.length > 1) throw invalid("message.parts", "must hold only one `data` part, the invocation");
  const attachments = parts.flatMap(attachmentIn);
  const { invocation, warnings } = readInvocation(withAttachments(data[0], attachments));
  if (contextId && contextId !== invocation.correlation_id) {
    throw invalid("message.contextId", "must be the invocation's correlation_id, or be left out");
  }
  if (parts.length > 1 + attachments.length) {
    warnings.push(
      "Only the message's data part was read, and any images and PDFs sent as `raw`. The agent is given those and its `input`.",
    );
  }
  return { invocation, warnings };
}

/** There is no filter if the state asked for is one that no run is ever in. */
export function readListing(request: ListTasksRequest): { filter: RunFilter | undefined; page: PageRequest } {
  const { contextId, status: state, pageSize: limit = DEFAULT_PAGE_SIZE, pageToken, statusTimestampAfter } = request;
  if (!Number.isInteger(limit) || limit < 1 || limit > MAX_PAGE_SIZE) {
    throw invalid("pageSize", `must be a whole number from 1 to ${MAX_PAGE_SIZE}`);
  }
  // The official client sends this for a `status` that was left out, and for a mistyped one too, so it cannot mean all.
  if (state === TaskState.UNRECOGNIZED) {
    throw invalid("status", "must be a state, such as TASK_STATE_WORKING, or TASK_STATE_UNSPECIFIED (0) for all tasks");
  }
  if (statusTimestampAfter) {
    throw new UnsupportedOperationError("Tasks cannot be filtered by statusTimestampAfter. Use status or contextId.");
  }
  const status = STATUSES.find((candidate) => TASK_STATES[candidate] === state);
  const canMatch = status !== undefined || state === TaskState.TASK_STATE_UNSPECIFIED;
  return {
    filter: canMatch ? { status, correlation_id: contextId || undefined } : undefined,
    page: { limit, cursor: pageToken || undefined },
  };
}
