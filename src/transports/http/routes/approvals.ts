import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { APPROVAL_STATUSES, approvalSchema } from "../../../contract/envelope.ts";
import { decisionSchema } from "../../../contract/invocation.ts";
import { readDecision } from "../../../contract/read-decision.ts";
import { approvalDetailSchema } from "../../../contract/records.ts";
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
import { listSchema, periodQuery } from "../lists.ts";
import { stopRoutes } from "./stops.ts";

const decisionBody = decisionSchema.meta({ id: "Decision" });

const listQuery = pageQuery(50, 200).extend({
  status: z.enum(APPROVAL_STATUSES).optional(),
  agent_id: z.string().optional().describe("The agent that asks, which may be a sub-agent."),
  tool: z.string().optional(),
  ...periodQuery,
  mine: z.stringbool().optional().describe("Only those that the caller can decide, and has not voted on."),
  order: z.enum(["newest", "oldest"]).default("newest"),
});
const total = z.number().int().describe("How many fit the filters, on all pages. Counting stops at 10,000.");

export function approvalRoutes(app: FastifyInstance, runtime: Runtime): void {
  stopRoutes(app, runtime);
  const api = typed(app);
  api.get("/v1/approvals", {
    schema: {
      operationId: "listApprovals",
      summary: "List approvals",
      querystring: listQuery,
      response: answers(listSchema(approvalSchema).extend({ total }), "A page of approvals."),
    },
    handler: ({ caller, query }) => listApprovals(runtime, caller, query, query),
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
