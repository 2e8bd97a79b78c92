import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { attachmentDetailSchema } from "../../../contract/attachments.ts";
import * as records from "../../../contract/records.ts";
import { readableRun } from "../../../runs/access.ts";
import { getAttachment } from "../../../runs/read/attachments.ts";
import { checkAudit, exportAudit } from "../../../runs/read/audit.ts";
import { getModelCall, getToolCall, listModelCalls, listToolCalls } from "../../../runs/read/calls.ts";
import { getCheckpoint, listCheckpoints } from "../../../runs/read/checkpoints.ts";
import { listRunDeliveries } from "../../../runs/read/invocations.ts";
import { retryDelivery } from "../../../runs/retry-delivery.ts";
import type { Runtime } from "../../../runs/runtime.ts";
import { answers, idParameter, pageQuery, typed } from "../api.ts";
import { listSchema } from "../lists.ts";
import { reportRoutes } from "./reports.ts";

const LISTS = [
  ["checkpoints", listCheckpoints, records.checkpointSchema, "List a run's checkpoints, newest first"],
  ["tool-calls", listToolCalls, records.toolCallSchema, "List a run's tool calls, refused ones too"],
  ["model-calls", listModelCalls, records.modelCallSchema, "List a run's model calls"],
  ["deliveries", listRunDeliveries, records.deliverySchema, "List a run's webhooks and their attempts"],
] as const;

const ITEMS = [
  ["checkpoints", getCheckpoint, records.checkpointDetailSchema, "Read a checkpoint with its state"],
  ["tool-calls", getToolCall, records.toolCallDetailSchema, "Read a tool call with what the model knew"],
  ["model-calls", getModelCall, records.modelCallDetailSchema, "Read a model call as it went on the wire"],
  ["attachments", getAttachment, attachmentDetailSchema, "Read an attachment with its bytes"],
] as const;

const AUDITS = [
  [
    "audit",
    checkAudit,
    records.auditSchema,
    "Recompute a run's hash chain",
    "Whether it holds, and if not where it breaks.",
  ],
  [
    "audit/export",
    exportAudit,
    records.auditExportSchema,
    "Export a run's chain, to check it elsewhere",
    "Each event with its digest and hash.",
  ],
] as const;

/** The routes that read what runs have left on record. */
export function recordRoutes(app: FastifyInstance, runtime: Runtime): void {
  reportRoutes(app, runtime);
  const api = typed(app);
  const describe = (read: { name: string }, summary: string, schema: z.ZodType, answer: string) => ({
    operationId: read.name,
    summary,
    response: answers(schema, answer),
  });
  for (const [path, list, item, summary] of LISTS) {
    api.get(`/v1/invocations/:id/${path}`, {
      schema: {
        ...describe(list, summary, listSchema(item), `A page of ${path.replace("-", " ")}.`),
        params: idParameter,
        querystring: pageQuery(200, 10_000),
      },
      handler: async ({ caller, params, query }) => list(runtime, await readableRun(runtime, caller, params.id), query),
    });
  }
  for (const [path, get, schema, summary] of ITEMS) {
    api.get(`/v1/invocations/:id/${path}/:item_id`, {
      schema: {
        ...describe(get, summary, schema, `The ${path.replace("-", " ").slice(0, -1)} in full.`),
        params: idParameter.extend({ item_id: z.string() }),
      },
      handler: async ({ caller, params }) =>
        get(runtime, await readableRun(runtime, caller, params.id), params.item_id),
    });
  }
  api.post("/v1/invocations/:id/deliveries/:delivery_id/retry", {
    schema: {
      operationId: "retryDelivery",
      summary: "Send a webhook again, under the same id",
      params: idParameter.extend({ delivery_id: z.string() }),
      response: { 202: answers(records.deliverySchema, "The delivery, which is pending again.")[200] },
    },
    async handler({ caller, params }, reply) {
      const delivery = await retryDelivery(runtime, caller, params.id, params.delivery_id);
      reply.code(202);
      return delivery;
    },
  });
  for (const [path, read, schema, summary, answer] of AUDITS) {
    api.get(`/v1/invocations/:id/${path}`, {
      schema: { ...describe(read, summary, schema, answer), params: idParameter },
      handler: async ({ caller, params }) => read(runtime, await readableRun(runtime, caller, params.id)),
    });
  }
}
