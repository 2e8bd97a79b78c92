import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { CALLBACKS_PATH, callbackAnswerSchema, callbackSchema } from "../../../contract/callbacks.ts";
import { readCallback } from "../../../contract/read-callback.ts";
import { receiveCallback, requireAddress } from "../../../runs/receive-callback.ts";
import type { Runtime } from "../../../runs/runtime.ts";
import { answers, typed } from "../api.ts";

export function callbackRoutes(app: FastifyInstance, runtime: Runtime): void {
  typed(app).post(`${CALLBACKS_PATH}/:token`, {
    config: { isPublic: true },
    schema: {
      operationId: "callBack",
      summary: "Send a tool call's result to its Callback-Url",
      description: "The address is the credential. Send it again after a 5xx or no answer: a repeat is harmless.",
      security: [],
      params: z.object({ token: z.string() }),
      body: callbackSchema,
      response: answers(callbackAnswerSchema, "It is stored, and is the call's result."),
    },
    // The address is checked as a key is, before the body takes any memory or time.
    async onRequest({ params }) {
      await requireAddress(runtime, params.token);
    },
    async handler({ params, body }) {
      const { callback, warnings } = readCallback(body);
      await receiveCallback(runtime, params.token, callback);
      return { status: "received" as const, warnings };
    },
  });
}
