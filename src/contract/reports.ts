import { z } from "zod";
import { ACTION_STATUSES } from "./envelope.ts";
import { jsonObjectSchema } from "./json.ts";

export const USAGE_GROUPS = ["agent_id", "model", "day"] as const;
export type UsageGroup = (typeof USAGE_GROUPS)[number];

export const usageSchema = z
  .object({
    agent_id: z.string().optional().describe("The agent that called the model, which may be a sub-agent."),
    model: z.string().optional().describe("The model's name in the registry."),
    day: z.iso.date().optional().describe("In UTC."),
    model_calls: z.number().int().describe("The calls that got a reply."),
    input_tokens: z.number().nullable(),
    output_tokens: z.number().nullable(),
    cost_usd: z.number().nullable(),
  })
  .meta({ id: "Usage", description: "The sums of one group. A sum is null if any of its parts is unknown." });
export type Usage = z.infer<typeof usageSchema>;

export const actionSchema = z
  .object({
    invocation_id: z.string(),
    call_id: z.string(),
    agent_id: z.string().describe("The agent that made the call, which may be a sub-agent."),
    subject_id: z.string().nullable(),
    tool: z.string(),
    arguments: jsonObjectSchema.nullable().describe("As run: a reviewer's edit replaces the model's."),
    status: z.enum(ACTION_STATUSES),
    approved_by: z.array(z.string()).describe("The reviewer, or else the key, of each approval that granted it."),
    requested_at: z.iso.datetime(),
    unreadable: z
      .literal(true)
      .optional()
      .describe("Its run cannot be read, so `arguments` and `approved_by` are empty."),
  })
  .meta({ id: "Action" });
export type Action = z.infer<typeof actionSchema>;

export const budgetStatusSchema = z
  .object({
    name: z.string(),
    agents: z.array(z.string()).nullable().describe("Null if it covers every agent."),
    window_ms: z.number(),
    max_tokens: z.number().nullable(),
    max_cost_usd: z.number().nullable(),
    spent: z.object({ tokens: z.number(), cost_usd: z.number().describe("A reply with no known cost adds none.") }),
  })
  .meta({ id: "Budget" });
export type BudgetStatus = z.infer<typeof budgetStatusSchema>;
