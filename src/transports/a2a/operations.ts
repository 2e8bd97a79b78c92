import type {
  ListTasksRequest,
  ListTasksResponse,
  Message,
  SendMessageRequest,
  StreamResponse,
  Task,
} from "@a2a-js/sdk";
import { TaskNotCancelableError, UnsupportedOperationError } from "@a2a-js/sdk/errors";
import type { Envelope } from "../../contract/envelope.ts";
import { type Caller, hasEnded } from "../../contract/vocabulary.ts";
import { invoke } from "../../runs/accept.ts";
import { readableRun, requireRole, requireRun } from "../../runs/access.ts";
import { envelopeWithin, type WaitTimeout } from "../../runs/await-rest.ts";
import { cancel } from "../../runs/cancel.ts";
import { readEnvelope } from "../../runs/envelope.ts";
import { followStatus } from "../../runs/read/follow-status.ts";
import { listInvocations } from "../../runs/read/invocations.ts";
import type { Runtime } from "../../runs/runtime.ts";
import { countRuns, type RunRow } from "../../store/run-rows.ts";
import { invalid } from "./errors.ts";
import { invocationIn, readListing, readMessage, readTaskId } from "./requests.ts";
import { toTask, toUpdates } from "./task.ts";

const NO_WAIT: WaitTimeout = { waitMs: 0 };

/** What the HTTP request around a message says. */
export interface Exchange {
  runtime: Runtime;
  caller: Caller;
  wait: WaitTimeout;
  traceparent: string | undefined;
  hangUp(): AbortSignal;
}

function requireLive(run: RunRow): RunRow {
  if (!hasEnded(run.status)) return run;
  throw new UnsupportedOperationError(`The task has ended (${run.status}). Read it with GetTask.`);
}

/** A message to a task that exists is answered with the task. Nothing in it is read, so it decides nothing. */
async function rejoin({ runtime, caller }: Exchange, message: Message, wait: WaitTimeout): Promise<Envelope> {
  runtime.rateLimiter.spend(caller);
  const run = await requireRun(runtime, caller, message.taskId);
  if (message.contextId && message.contextId !== run.correlation_id) {
    throw invalid("message.contextId", "is not that of the task");
  }
  return envelopeWithin(runtime, requireLive(run), wait);
}

function deliver(exchange: Exchange, request: SendMessageRequest, wait: WaitTimeout): Promise<Envelope> {
  const { runtime, caller, traceparent } = exchange;
  requireRole(caller, "invoker");
  const message = readMessage(request);
  if (message.taskId) return rejoin(exchange, message, wait);
  return invoke(runtime, { caller, ...invocationIn(message), traceparent }, wait);
}

/** The stream stays open through a pause, as A2A asks where the decision comes by another way. */
async function* follow({ runtime, caller, hangUp }: Exchange, first: Envelope): AsyncGenerator<StreamResponse> {
  yield { payload: { $case: "task", value: toTask(first) } };
  for await (const envelope of followStatus(runtime, caller, first, hangUp())) yield* toUpdates(envelope);
}

function readTask({ runtime, caller }: Exchange, request: { id: string }): Promise<RunRow> {
  runtime.rateLimiter.spend(caller);
  return readableRun(runtime, caller, readTaskId(request));
}

export async function sendMessage(exchange: Exchange, request: SendMessageRequest): Promise<Task> {
  const wait = request.configuration?.returnImmediately ? NO_WAIT : exchange.wait;
  return toTask(await deliver(exchange, request, wait));
}

export async function* streamMessage(exchange: Exchange, request: SendMessageRequest): AsyncGenerator<StreamResponse> {
  yield* follow(exchange, await deliver(exchange, request, NO_WAIT));
}

export async function* subscribe(exchange: Exchange, request: { id: string }): AsyncGenerator<StreamResponse> {
  yield* follow(exchange, await readEnvelope(exchange.runtime, requireLive(await readTask(exchange, request))));
}

export async function getTask(exchange: Exchange, request: { id: string }): Promise<Task> {
  return toTask(await readEnvelope(exchange.runtime, await readTask(exchange, request)));
}

export async function cancelTask({ runtime, caller }: Exchange, request: { id: string }): Promise<Task> {
  const envelope = await cancel(runtime, caller, readTaskId(request));
  if (envelope.status === "cancelled") return toTask(envelope);
  throw new TaskNotCancelableError(`The task has already ended (${envelope.status}).`);
}

export async function listTasks({ runtime, caller }: Exchange, request: ListTasksRequest): Promise<ListTasksResponse> {
  runtime.rateLimiter.spend(caller);
  requireRole(caller, "invoker", "auditor");
  const { filter, page } = readListing(request);
  if (!filter) return { tasks: [], nextPageToken: "", pageSize: page.limit, totalSize: 0 };
  const { items, next_cursor } = await listInvocations(runtime, caller, filter, page);
  const totalSize = await countRuns(runtime.store, caller.tenant, filter);
  const tasks = items.map(toTask).map((task) => (request.includeArtifacts ? task : { ...task, artifacts: [] }));
  return { tasks, nextPageToken: next_cursor ?? "", pageSize: page.limit, totalSize };
}
