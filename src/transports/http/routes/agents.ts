import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { agentDetailSchema, agentSummarySchema } from "../../../contract/records.ts";
import { getAgent, listAgents } from "../../../runs/read/agents.ts";
import type { Runtime } from "../../../runs/runtime.ts";
import { answers, idParameter, pageQuery, typed } from "../api.ts";
import { listSchema } from "../lists.ts";

export function agentRoutes(app: FastifyInstance, runtime: Runtime): void {
  const api = typed(app);
  api.get("/v1/agents", {
    schema: {
      operationId: "listAgents",
      summary: "List the registry's agents",
      querystring: pageQuery(200, 1000),
      response: answers(listSchema(agentSummarySchema), "A page of agents, by id."),
    },
    handler: async ({ query }) => listAgents(runtime, query),
  });
  api.get("/v1/agents/:id", {
    schema: {
      operationId: "getAgent",
      summary: "Read an agent's definition and topology",
      params: idParameter,
      querystring: z.object({ version: z.string().optional().describe("An envelope's `source.version`.") }),
      response: answers(agentDetailSchema, "The definition, without secrets."),
    },
    handler: ({ params, query }) => getAgent(runtime, params.id, query.version),
  });
}
