import type { FastifyInstance, FastifyRequest } from "fastify";
import { z } from "zod";
import { envelopeSchema } from "../../../contract/envelope.ts";
import { invocationSchema } from "../../../contract/invocation.ts";
import { readInvocation } from "../../../contract/read-invocation.ts";
import { STATUSES } from "../../../contract/vocabulary.ts";
import { start } from "../../../runs/accept.ts";
import { requireRole } from "../../../runs/access.ts";
import { cancel } from "../../../runs/cancel.ts";
import { getInvocation, listInvocations } from "../../../runs/read/invocations.ts";
import type { Runtime } from "../../../runs/runtime.ts";
import {
  answers,
  DEFAULT_WAIT_SECONDS,
  envelopeAnswers,
  idParameter,
  pageQuery,
  preferHeader,
  sendEnvelope,
  typed,
  waitTimeoutOf,
} from "../api.ts";
import { letGoOfBody } from "../bodies.ts";
import { listSchema, periodQuery, warnOfUnknownParameters } from "../lists.ts";

const invocationBody = invocationSchema.meta({ id: "Invocation" });

const listQuery = pageQuery(50, 200).extend({
  status: z.enum(STATUSES).optional(),
  agent_id: z.string().optional(),
  correlation_id: z.string().optional(),
  subject_id: z.string().optional(),
  thread_id: z.string().optional(),
  ...periodQuery,
});

/** Nothing holds the body after this, however long its caller waits for the run. */
async function startFrom(runtime: Runtime, request: FastifyRequest): ReturnType<typeof start> {
  const { caller, headers, body } = request;
  requireRole(caller, "invoker");
  const answer = await start(runtime, {
    caller,
    ...readInvocation(body),
    traceparent: headers.traceparent?.toString(),
  });
  letGoOfBody(request);
  return answer;
}

export function invocationRoutes(app: FastifyInstance, runtime: Runtime): void {
  // These routes are the first to be added, so this covers every list.
  warnOfUnknownParameters(app);
  const api = typed(app);
  api.post("/v1/invocations", {
    schema: {
      operationId: "invoke",
      summary: "Start a run, or join the one that the same request started",
      description: "Waits up to 60 seconds, and returns at once on a pause. A hang-up does not stop the run.",
      headers: preferHeader.extend({ traceparent: z.string().optional().describe("A W3C trace to continue.") }),
      body: invocationBody,
      response: envelopeAnswers,
    },
    async handler(request, reply) {
      const answer = await startFrom(runtime, request);
      return sendEnvelope(reply, await answer(waitTimeoutOf(request, reply, DEFAULT_WAIT_SECONDS)));
    },
  });
  api.get("/v1/invocations", {
    schema: {
      operationId: "listInvocations",
      summary: "List runs, newest first",
      querystring: listQuery,
      response: answers(listSchema(envelopeSchema), "A page of envelopes."),
    },
    handler: ({ caller, query }) => listInvocations(runtime, caller, query, query),
  });
  api.get("/v1/invocations/:id", {
    schema: {
      operationId: "getInvocation",
      summary: "Read a run's envelope",
      params: idParameter,
      headers: preferHeader,
      response: answers(envelopeSchema, "The envelope, whether or not the run has ended."),
    },
    handler: (request, reply) =>
      getInvocation(runtime, request.caller, request.params.id, waitTimeoutOf(request, reply, 0)),
  });
  api.post("/v1/invocations/:id/cancel", {
    schema: {
      operationId: "cancel",
      summary: "Stop a run and close its approvals",
      params: idParameter,
      response: answers(envelopeSchema, "The envelope. A run that had already ended is unchanged."),
    },
    handler: ({ caller, params }) => cancel(runtime, caller, params.id),
  });
}
