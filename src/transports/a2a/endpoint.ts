import { AgentCard } from "@a2a-js/sdk";
import {
  A2A_ERROR_CODE,
  A2AError,
  toJsonRpcError,
  UnsupportedOperationError,
  VersionNotSupportedError,
} from "@a2a-js/sdk/errors";
import { type A2ARequestHandler, JsonRpcTransportHandler, ServerCallContext } from "@a2a-js/sdk/server";
import type { FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import type { Runtime } from "../../runs/runtime.ts";
import { hangUpSignal, waitTimeoutOf } from "../http/api.ts";
import { toRefusal } from "../refusals.ts";
import { A2A_VERSION, agentCard } from "./card.ts";
import { httpStatusOf, invalid, RefusedError } from "./errors.ts";
import { cancelTask, type Exchange, getTask, listTasks, sendMessage, streamMessage, subscribe } from "./operations.ts";
import { noPush } from "./requests.ts";
import { sendStream } from "./stream.ts";

/** A2A would have a send wait for ever, but Node's `fetch`, and so the official client, gives up after 300. */
const WAIT_SECONDS = 290;
/** A patch number plays no part in the choice of version. */
const SERVED_VERSION = /^1\.0(\.\d+)?$/;

/** The SDK checks this too, but answers with the code for bad parameters. */
const callSchema = z.object({
  jsonrpc: z.literal("2.0"),
  id: z.union([z.string(), z.int(), z.null()]).default(null),
  method: z.string().min(1),
});

type Translate = (error: unknown) => A2AError;

function errorReply(id: unknown, error: object) {
  return { jsonrpc: "2.0", id, error };
}

/** The SDK would send any error's own message to the caller, so each is translated first. */
function handlerFor(exchange: Exchange, translate: Translate): A2ARequestHandler {
  const guarded = <Result>(result: Promise<Result>) => result.catch((error) => Promise.reject(translate(error)));
  const refusePush = () => Promise.reject(noPush());
  return {
    sendMessage: (request) => guarded(sendMessage(exchange, request)),
    getTask: (request) => guarded(getTask(exchange, request)),
    listTasks: (request) => guarded(listTasks(exchange, request)),
    cancelTask: (request) => guarded(cancelTask(exchange, request)),
    sendMessageStream: (request) => streamMessage(exchange, request),
    resubscribe: (request) => subscribe(exchange, request),
    createTaskPushNotificationConfig: refusePush,
    getTaskPushNotificationConfig: refusePush,
    listTaskPushNotificationConfigs: refusePush,
    deleteTaskPushNotificationConfig: refusePush,
    getAgentCard: async () => AgentCard.fromJSON(agentCard(exchange.runtime, "")),
    getAuthenticatedExtendedAgentCard: () =>
      Promise.reject(new UnsupportedOperationError("There is no extended card.")),
  };
}

function versionError({ headers, query }: FastifyRequest): A2AError | undefined {
  const asked = headers["a2a-version"] ?? (query as Record<string, unknown>)["A2A-Version"] ?? "";
  if (SERVED_VERSION.test(String(asked))) return undefined;
  const why = asked === "" ? "A request that names no version means 0.3, which" : "That version of A2A";
  return new VersionNotSupportedError(`${why} is not served. Send the header A2A-Version: ${A2A_VERSION}.`);
}

export async function serve(runtime: Runtime, request: FastifyRequest, reply: FastifyReply): Promise<unknown> {
  const call = callSchema.safeParse(request.body);
  if (!call.success) {
    const message = 'Send one JSON-RPC request: {"jsonrpc": "2.0", "id", "method", "params"}.';
    return errorReply(null, { code: A2A_ERROR_CODE.INVALID_REQUEST, message });
  }
  const translate: Translate = (error) => {
    if (error instanceof A2AError) return error;
    const refusal = toRefusal(runtime, error);
    reply.code(httpStatusOf(refusal));
    if (refusal.retryAfterSeconds !== undefined) reply.header("retry-after", refusal.retryAfterSeconds);
    return new RefusedError(refusal);
  };
  const toError = (error: unknown) => errorReply(call.data.id, toJsonRpcError(translate(error)));
  const wrongVersion = versionError(request);
  if (wrongVersion) return toError(wrongVersion);

  const exchange: Exchange = {
    runtime,
    caller: request.caller,
    wait: waitTimeoutOf(request, reply, WAIT_SECONDS),
    traceparent: request.headers.traceparent?.toString(),
    hangUp: () => hangUpSignal(reply),
  };
  const transport = new JsonRpcTransportHandler(handlerFor(exchange, translate));
  // Without `params` the SDK would call even an unknown method a matter of bad parameters.
  const answer = await transport.handle({ params: {}, ...(request.body as object) }, new ServerCallContext());
  if (Symbol.asyncIterator in answer) return sendStream(reply, answer, toError);
  // An internal error that was not translated is the SDK's decoder tripping over the parameters.
  const { code, data } = (answer.error ?? {}) as { code?: number; data?: unknown };
  if (code !== A2A_ERROR_CODE.INTERNAL_ERROR || data !== undefined) return answer;
  return toError(invalid("params", `do not have the shape that A2A ${A2A_VERSION} gives this method`));
}
