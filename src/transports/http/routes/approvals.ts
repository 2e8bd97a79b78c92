import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { APPROVAL_STATUSES, approvalSchema } from "../../../contract/envelope.ts";
import { decisionSchema } from "../../../contract/invocation.ts";
import { readDecision } from "../../../contract/read-decision.ts";
import { approvalDetailSchema, pageSchema } from "../../../contract/records.ts";
import { requireRole } from "../../../runs/access.ts";
import { decide } from "../../../runs/decide.ts";
import { getApproval, listApprovals } from "../../../runs/read/approvals.ts";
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

const decisionBody = decisionSchema.meta({ id: "Decision" });

export function approvalRoutes(app: FastifyInstance, runtime: Runtime): void {
  const api = typed(app);
  api.get("/v1/approvals", {
    schema: {
      operationId: "listApprovals",
      summary: "List approvals, newest first",
      querystring: pageQuery(50, 200).extend({ status: z.enum(APPROVAL_STATUSES).optional() }),
      response: answers(pageSchema(approvalSchema), "A page of approvals."),
    },
    handler: ({ caller, query }) => listApprovals(runtime, caller, query.status, query),
  });
  api.get("/v1/approvals/:id", {
    schema: {
      operationId: "getApproval",
      summary: "Read an approval with the conversation that led to it",
      params: idParameter,
      response: answers(approvalDetailSchema, "The approval, with what the model was sent and answered."),
    },
    handler: ({ caller, params }) => getApproval(runtime, caller, params.id),
  });
  api.post("/v1/approvals/:id/decision", {
    schema: {
      operationId: "decide",
      summary: "Decide an approval",
      description: "Answers as an invocation does. The run goes on once none of its approvals is pending.",
      params: idParameter,
      headers: preferHeader,
      body: decisionBody,
      response: envelopeAnswers,
    },
    async handler(request, reply) {
      const { caller, params, body } = request;
      requireRole(caller, "approver");
      const wait = waitTimeoutOf(request, reply, DEFAULT_WAIT_SECONDS);
      return sendEnvelope(reply, await decide(runtime, caller, params.id, readDecision(body), wait));
    },
  });
}
