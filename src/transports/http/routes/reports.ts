import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { ACTION_STATUSES } from "../../../contract/envelope.ts";
import { actionSchema, budgetStatusSchema, USAGE_GROUPS, usageSchema } from "../../../contract/reports.ts";
import { getUsage, listActions, listBudgets } from "../../../runs/read/reports.ts";
import type { Runtime } from "../../../runs/runtime.ts";
import { answers, pageQuery, typed } from "../api.ts";
import { listSchema, periodQuery } from "../lists.ts";

/** The routes that answer across runs. */
export function reportRoutes(app: FastifyInstance, runtime: Runtime): void {
  const api = typed(app);
  api.get("/v1/usage", {
    schema: {
      operationId: "listUsage",
      summary: "Sum model calls, tokens and cost by agent, model or day",
      querystring: pageQuery(1000, 10_000).extend({
        ...periodQuery,
        group_by: z.enum(USAGE_GROUPS).default("agent_id"),
      }),
      response: answers(listSchema(usageSchema), "One item for each value of the group."),
    },
    handler: ({ caller, query }) => getUsage(runtime, caller, query, query),
  });
  api.get("/v1/actions", {
    schema: {
      operationId: "listActions",
      summary: "List actions across runs, newest first",
      querystring: pageQuery(50, 200).extend({
        tool: z.string().optional(),
        status: z.enum(ACTION_STATUSES).optional(),
        agent_id: z.string().optional(),
        subject_id: z.string().optional(),
        ...periodQuery,
      }),
      response: answers(listSchema(actionSchema), "A page of actions."),
    },
    handler: ({ caller, query }) => listActions(runtime, caller, query, query),
  });
  api.get("/v1/budgets", {
    schema: {
      operationId: "listBudgets",
      summary: "List the registry's budgets, with what this tenant has spent of each",
      querystring: pageQuery(200, 1000),
      response: answers(listSchema(budgetStatusSchema), "A page of budgets, by name."),
    },
    handler: ({ caller, query }) => listBudgets(runtime, caller, query),
  });
}
