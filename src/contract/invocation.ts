import { z } from "zod";
import { attachmentSchema, MAX_ATTACHMENTS } from "./attachments.ts";
import { type JsonObject, jsonObjectSchema, jsonSchema } from "./json.ts";
import { DURABILITIES, limitsSchema, MODES, PATTERNS } from "./vocabulary.ts";

/** The setting of this name has this default, and may be raised to the next. */
export const MAX_BODY_BYTES = 4 * 1024 * 1024;
export const HIGHEST_MAX_BODY_BYTES = 32 * 1024 * 1024;
export const MAX_ID_LENGTH = 200;
const MAX_LIST_LENGTH = 1000;

export const idSchema = z.string().min(1).max(MAX_ID_LENGTH);

const approvalRequirementSchema = z.union([
  z.strictObject({ tool: idSchema }),
  z.strictObject({ node: idSchema }),
  z.strictObject({ output: z.boolean() }),
]);
export type ApprovalRequirement = z.infer<typeof approvalRequirementSchema>;

/** An invocation in its clean form. `readInvocation` takes the other forms that people send. */
export const invocationSchema = z.object({
  invocation_id: idSchema.describe("The idempotency key: the same request again joins the same run."),
  correlation_id: idSchema,
  causation_id: idSchema.nullable(),
  agent_id: idSchema,
  execution_pattern: z.enum(PATTERNS).describe("Must be the pattern that the registry declares for the agent."),
  deployment_mode: z.enum(MODES),
  active_tool_set: z.array(idSchema).max(MAX_LIST_LENGTH).describe("No other tool runs, whatever the model says."),
  input: jsonSchema.describe("The user message: a string, or any JSON."),
  untrusted_input: jsonSchema.optional().describe("Text or JSON from a stranger, such as a ticket. It taints the run."),
  attachments: z
    .array(attachmentSchema)
    .max(MAX_ATTACHMENTS)
    .optional()
    .describe("Images and PDFs, which the model gets after `input`. They taint the run."),
  thread_id: idSchema.optional().describe("Continue this conversation."),
  approval_requirements: z.array(approvalRequirementSchema).max(MAX_LIST_LENGTH).optional(),
  agent_roles: z
    .strictObject({
      generator: idSchema,
      critic: idSchema,
      voters: z.array(idSchema).min(1).max(64),
      workers: z.array(idSchema).min(1).max(64),
    })
    .partial()
    .optional()
    .describe("Who fills the roles of the agent's pattern."),
  limits: limitsSchema.optional().describe("Can only tighten the agent's limits."),
  durability: z.enum(DURABILITIES).optional(),
  callback_url: z.string().max(4096).optional().describe("Gets the final envelope. With it the call does not wait."),
  from: z
    .strictObject({ invocation_id: idSchema, checkpoint_id: idSchema, state: jsonObjectSchema.optional() })
    .optional()
    .describe("Replay from a checkpoint of another run, or fork it with `state` put through the reducers."),
  subject_id: idSchema.optional().describe("Whose personal data this is, for erasure."),
  requested_by: idSchema.optional().describe("The person who asked for this, who can decide none of its approvals."),
  metadata: jsonObjectSchema.optional(),
});
export type Invocation = z.infer<typeof invocationSchema>;

/** What a graph file and a `module` tool are told of the invocation that they serve. */
export interface InvocationInfo {
  tenant: string;
  invocation_id: string;
  correlation_id: string;
  causation_id: string | null;
  agent_id: string;
  thread_id: string | null;
  subject_id: string | null;
  metadata: JsonObject;
}

export const DECISIONS = ["approve", "reject", "edit", "resolve"] as const;

export const decisionSchema = z.object({
  decision: z.enum(DECISIONS),
  arguments: jsonObjectSchema.optional().describe("For `edit` of a tool call: the arguments to run it with."),
  value: jsonSchema.optional().describe("For `resolve`, and for `edit` of a node or an output."),
  comment: z.string().max(10_000).optional(),
  reviewer: idSchema.optional().describe("The person whom a gateway speaks for. From any other key it is a label."),
  reviewer_groups: z
    .array(idSchema)
    .max(MAX_LIST_LENGTH)
    .optional()
    .describe("The reviewer's groups. Only a gateway is believed."),
  digest: z.string().max(MAX_ID_LENGTH).optional().describe("The approval's digest. A vote needs it after an edit."),
});
export type Decision = z.infer<typeof decisionSchema>;
