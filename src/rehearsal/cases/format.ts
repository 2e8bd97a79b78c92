import { z } from "zod";
import { MAX_ATTACHMENTS } from "../../contract/attachments.ts";
import { callbackSchema } from "../../contract/callbacks.ts";
import { ACTION_STATUSES, APPROVAL_KINDS } from "../../contract/envelope.ts";
import { FAILURE_CODES, REFUSAL_STATUS } from "../../contract/errors.ts";
import { DECISIONS, decisionSchema, invocationSchema } from "../../contract/invocation.ts";
import { jsonObjectSchema, jsonSchema } from "../../contract/json.ts";

const name = z.string().min(1);
const json = jsonSchema.optional();
const args = jsonObjectSchema.optional();

function hasOneOf(...keys: string[]) {
  const isMet = (value: object) => keys.filter((key) => key in value).length === 1;
  return [isMet, `must have exactly one of ${keys.join(", ")}`] as const;
}

/** Text stands for an object with only that member. */
function orJust<Schema extends z.ZodType>(key: string, schema: Schema) {
  return z.preprocess((value) => (typeof value === "string" ? { [key]: value } : value), schema);
}

const modelReplySchema = z
  .strictObject({
    answer: json,
    calls: z
      .array(z.strictObject({ tool: name, arguments: args }))
      .min(1)
      .optional(),
    fails: z.enum(["model_unavailable", "model_invalid_reply", "context_overflow"]).optional(),
    /** Text that the model must have been sent. */
    sees: name.optional(),
    tokens: z.number().int().min(0).default(0),
    cost_usd: z.number().min(0).default(0),
  })
  .refine(...hasOneOf("answer", "calls", "fails"));

const callbackReplySchema = z.union(
  [z.literal("never"), z.strictObject(callbackSchema.shape)],
  "must be never, or { status: succeeded or failed, result: <value> }",
);

const toolReplySchema = z
  .strictObject({
    result: json,
    fails: name.optional(),
    cut_off: name.optional(),
    callback: callbackReplySchema.optional(),
    arguments: args,
  })
  .refine(...hasOneOf("result", "fails", "cut_off", "callback"));

const policyReplySchema = z.union(
  [
    z.enum(["allow", "unavailable"]),
    z.strictObject({ deny: name }),
    z.strictObject({ ask: z.union([name, z.array(name).min(1)]) }),
  ],
  "must be allow, unavailable, { deny: <reason> } or { ask: <approvers> }",
);

const callsSchema = z.array(orJust("tool", z.strictObject({ tool: name, arguments: args, reason: name.optional() })));

const expectationSchema = z
  .strictObject({
    status: z.enum(["succeeded", "failed", "cancelled", "awaiting_approval"]).optional(),
    problem: z.enum(Object.keys(REFUSAL_STATUS)).optional(),
    output: json,
    failure: z.enum(FAILURE_CODES).optional(),
    actions: z.array(z.strictObject({ tool: name, status: z.enum(ACTION_STATUSES) })).optional(),
    refused: callsSchema.optional(),
    denied: callsSchema.optional(),
    approvals: z
      .array(
        z
          .strictObject({
            kind: z.enum(APPROVAL_KINDS),
            tool: name,
            node: name,
            arguments: args,
            preview: json,
            needs: z.array(name),
            reason: name,
          })
          .partial(),
      )
      .optional(),
  })
  .refine(...hasOneOf("status", "problem"))
  .refine((expected) => !expected.problem || Object.keys(expected).length === 1, "can hold nothing beside problem");

const { shape: field } = invocationSchema;

const caseSchema = z.strictObject({
  name,
  agent_id: field.agent_id,
  input: jsonSchema.refine((input) => input !== undefined, "is required"),
  untrusted_input: field.untrusted_input,
  /** Paths of files, from the case file's folder. */
  attachments: z.array(name).max(MAX_ATTACHMENTS).optional(),
  active_tool_set: field.active_tool_set.default([]),
  deployment_mode: field.deployment_mode.default("cloud-connected"),
  approval_requirements: field.approval_requirements,
  agent_roles: field.agent_roles,
  limits: field.limits,
  subject_id: field.subject_id,
  requested_by: field.requested_by,
  metadata: field.metadata,
  model_replies: z.record(name, z.array(orJust("answer", modelReplySchema))).default({}),
  tool_replies: z.record(name, z.array(orJust("result", toolReplySchema))).default({}),
  policy_replies: z.record(name, z.array(policyReplySchema)).default({}),
  decisions: z
    .array(
      orJust(
        "decision",
        z.strictObject({
          decision: z.enum(DECISIONS),
          arguments: args,
          value: json,
          comment: decisionSchema.shape.comment,
        }),
      ),
    )
    .default([]),
  expect: expectationSchema,
});
export type Case = z.infer<typeof caseSchema>;

export const caseFileSchema = z.strictObject({ cases: z.array(caseSchema).min(1) });
