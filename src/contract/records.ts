import { z } from "zod";
import { ACTION_STATUSES, approvalSchema } from "./envelope.ts";
import { jsonObjectSchema, jsonSchema } from "./json.ts";
import { EFFECTS, LOCALITIES, PATTERNS } from "./vocabulary.ts";

const time = z.iso.datetime();
const messages = z.array(jsonObjectSchema).describe("In the OpenAI chat format, as they went on the wire.");

export function pageSchema<Item extends z.ZodType>(item: Item) {
  return z.object({ items: z.array(item), next_cursor: z.string().nullable() });
}

const contextSchema = z
  .object({ model_call_id: z.string().nullable(), messages })
  .meta({ id: "CallContext", description: "What the model had been sent when it asked. Empty where no model did." });
export type CallContext = z.infer<typeof contextSchema>;

export const approvalDetailSchema = approvalSchema
  .extend({ context: contextSchema, reply: jsonObjectSchema.nullable().describe("What the model answered to that.") })
  .meta({ id: "ApprovalDetail" });
export type ApprovalDetail = z.infer<typeof approvalDetailSchema>;

export const toolCallSchema = z
  .object({
    call_id: z.string(),
    agent_id: z.string(),
    tool: z.string(),
    effect: z.enum(EFFECTS).nullable(),
    arguments: jsonObjectSchema.nullable().describe("As run: a reviewer's edit replaces the model's."),
    status: z.enum([...ACTION_STATUSES, "unauthorized", "invalid"]),
    reason: z.string().optional().describe("Why it was not sent."),
    same_as: z
      .string()
      .optional()
      .describe("The earlier call that a person said this one is. The status is that call's."),
    preview_of: z.string().optional().describe("The call that this one is the preview of."),
    attempts: z.number().int(),
    requested_at: time,
  })
  .meta({ id: "ToolCall" });
export type ToolCallSummary = z.infer<typeof toolCallSchema>;

export const toolCallDetailSchema = toolCallSchema
  .extend({
    requested_arguments: jsonObjectSchema.nullable(),
    context: contextSchema,
    approval: approvalSchema.nullable().describe("The latest of `approvals`."),
    approvals: z.array(approvalSchema),
    result: z.string().nullable().describe("What the model was told."),
  })
  .meta({ id: "ToolCallDetail" });
export type ToolCallDetail = z.infer<typeof toolCallDetailSchema>;

export const modelCallSchema = z
  .object({
    id: z.string(),
    agent_id: z.string(),
    model: z.string(),
    status: z.enum(["pending", "succeeded", "failed", "unknown"]),
    binding: z
      .object({
        model: z.string(),
        origin: z.string(),
        locality: z.enum(LOCALITIES),
        response_model: z.string().optional(),
      })
      .nullable(),
    usage: z
      .object({
        input_tokens: z.number().nullable(),
        output_tokens: z.number().nullable(),
        counted_tokens: z.number(),
        cost_usd: z.number().nullable(),
      })
      .nullable(),
    requested_at: time,
  })
  .meta({ id: "ModelCall" });
export type ModelCallSummary = z.infer<typeof modelCallSchema>;

export const modelCallDetailSchema = modelCallSchema
  .extend({
    messages,
    tools: z.array(z.object({ name: z.string(), description: z.string(), parameters: jsonObjectSchema })),
    reply: z
      .object({
        content: z.string(),
        reasoning: z.string().optional(),
        calls: z.array(
          z.object({
            id: z.string(),
            name: z.string(),
            arguments: jsonObjectSchema.nullable(),
            fault: z.string().optional(),
          }),
        ),
        finish_reason: z.string().nullable(),
        defect: z.string().optional(),
      })
      .nullable(),
    failure: z.object({ code: z.string(), message: z.string() }).nullable(),
  })
  .meta({ id: "ModelCallDetail" });
export type ModelCallDetail = z.infer<typeof modelCallDetailSchema>;

export const checkpointSchema = z
  .object({
    checkpoint_id: z.string(),
    step: z.number().int(),
    next: z.array(z.string()),
  })
  .meta({ id: "Checkpoint" });
export type CheckpointSummary = z.infer<typeof checkpointSchema>;

export const checkpointDetailSchema = checkpointSchema.extend({ state: jsonSchema }).meta({ id: "CheckpointDetail" });
export type CheckpointDetail = z.infer<typeof checkpointDetailSchema>;

const attemptSchema = z
  .object({ at: z.string(), status: z.number().nullable(), error: z.string().nullable() })
  .meta({ id: "DeliveryAttempt" });

export const deliverySchema = z
  .object({
    delivery_id: z.string(),
    target: z.string(),
    type: z.string(),
    status: z.string(),
    attempts: z.number().int(),
    last_answer: attemptSchema.nullable(),
    history: z.array(attemptSchema),
    next_attempt_at: z.string().nullable(),
  })
  .meta({ id: "Delivery" });
export type Delivery = z.infer<typeof deliverySchema>;

export const auditSchema = z
  .object({
    valid: z.boolean(),
    head: z.string(),
    first_bad_seq: z.number().int().optional(),
  })
  .meta({ id: "Audit" });
export type Audit = z.infer<typeof auditSchema>;

export const auditExportSchema = z
  .object({
    format: z.literal("synedrix-audit/1"),
    run_id: z.string(),
    invocation_id: z.string(),
    head: z.string(),
    erased: z.boolean(),
    events: z.array(
      z.object({
        seq: z.number().int(),
        type: z.string(),
        time: z.number().describe("In epoch milliseconds."),
        digest: z.string(),
        hash: z.string(),
        content: z.object({ salt: z.string(), data: jsonObjectSchema, hidden: z.string() }).nullable(),
      }),
    ),
    receipt: z.string().optional(),
    results: z
      .array(z.object({ call_id: z.string(), result: z.string() }))
      .optional()
      .describe("The results of the actions, whose digests are in the last event of a run with a receipt."),
  })
  .meta({ id: "AuditExport" });
export type AuditExport = z.infer<typeof auditExportSchema>;

export const agentSummarySchema = z
  .object({
    agent_id: z.string(),
    version: z.string(),
    description: z.string(),
    execution_pattern: z.enum(PATTERNS),
    tools: z.array(z.string()).describe("Every tool that it or a sub-agent could call."),
  })
  .meta({ id: "Agent" });
export type AgentSummary = z.infer<typeof agentSummarySchema>;

const topologySchema = z.object({
  nodes: z.array(z.string()),
  edges: z.array(z.object({ source: z.string(), target: z.string(), conditional: z.boolean() })),
});
export type Topology = z.infer<typeof topologySchema>;

export const agentDetailSchema = agentSummarySchema
  .extend({
    definition: jsonObjectSchema,
    sub_agents: jsonObjectSchema,
    gates: z.array(
      z.object({
        tool: z.string(),
        effect: z.enum(EFFECTS),
        approval: jsonSchema,
        untrusted: z.boolean(),
        rules: z.array(jsonObjectSchema).optional(),
        preview: z.string().optional(),
        available: z.boolean().optional(),
      }),
    ),
    topology: z.string().nullable().describe("Mermaid. Null for a graph file that this replica no longer has."),
    graph: topologySchema.nullable(),
  })
  .meta({ id: "AgentDetail" });
export type AgentDetail = z.infer<typeof agentDetailSchema>;

export const erasureSchema = z
  .object({
    erased: z.number().int().describe("Runs erased by this request."),
    invocation_ids: z.array(z.string()),
    trace_ids: z.array(z.string()).describe("Erase these in Langfuse: the runtime does not."),
  })
  .meta({ id: "Erasure" });
export type Erasure = z.infer<typeof erasureSchema>;
