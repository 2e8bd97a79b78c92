import { z } from "zod";
import { FAILURE_CODES, REFUSAL_STATUS } from "./errors.ts";
import { DECISIONS } from "./invocation.ts";
import { jsonObjectSchema, jsonSchema } from "./json.ts";
import { DURABILITIES, MODES, STATUSES } from "./vocabulary.ts";

const time = z.iso.datetime();

export const APPROVAL_KINDS = [
  "tool_call",
  "unknown_outcome",
  "node",
  "output",
  "input",
  "possible_repeat",
  "after_crash",
  "unreadable",
] as const;
export type ApprovalKind = (typeof APPROVAL_KINDS)[number];

export const APPROVAL_STATUSES = [
  "pending",
  "approved",
  "rejected",
  "edited",
  "resolved",
  "expired",
  "cancelled",
] as const;
export type ApprovalStatus = (typeof APPROVAL_STATUSES)[number];

export const ACTION_STATUSES = ["pending", "succeeded", "failed", "rejected", "unknown"] as const;
export type ActionStatus = (typeof ACTION_STATUSES)[number];

const reasonSchema = z.object({ code: z.string(), message: z.string() });
/** Why a person is asked. `code` is for programs, and `message` is for people. */
export type Reason = z.infer<typeof reasonSchema>;

const earlierCallSchema = z.object({
  call_id: z.string(),
  tool: z.string(),
  arguments: jsonObjectSchema.nullable(),
  status: z.enum(ACTION_STATUSES),
});
export type EarlierCall = z.infer<typeof earlierCallSchema>;

const needSchema = z.object({ approvers: z.string(), group: z.string().nullable(), quorum: z.number().int() });
/** An entry of the registry's `approvers`, as it stood when they were asked. With no group, any approver fits. */
export type Need = z.infer<typeof needSchema>;

const voteSchema = z.object({
  person: z.string().nullable().describe("Null only where there is no authentication and no reviewer was named."),
  groups: z.array(z.string()),
  decision: z.enum(DECISIONS),
  comment: z.string().nullable(),
  time,
});
export type Vote = z.infer<typeof voteSchema>;

const escalationSchema = z.object({
  approvers: z.string().describe("The need that `to` can meet too, once it has escalated."),
  to: needSchema,
  at: time,
  escalated: z.boolean(),
});
export type Escalation = z.infer<typeof escalationSchema>;

const unvouchedSchema = z.object({
  argument: z.string(),
  value: jsonSchema,
  first_seen: z
    .string()
    .nullable()
    .describe("A result's `call_id`, `untrusted_input`, `input`, or null if the model made it up."),
  passage: z.string().nullable().describe("The text around the value, where it was first seen."),
});
export type Unvouched = z.infer<typeof unvouchedSchema>;

const waitSchema = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("stop"),
    stop_id: z.string(),
    tool: z.string().nullable(),
    agent_id: z.string().nullable(),
  }),
  z.object({ kind: z.literal("policy"), call_id: z.string(), tool: z.string(), error: z.string(), retry_at: time }),
  z.object({ kind: z.literal("callback"), call_id: z.string(), tool: z.string(), expires_at: time }),
]);
/** Something other than a person that a run waits for. */
export type Wait = z.infer<typeof waitSchema>;

export const approvalSchema = z
  .object({
    approval_id: z.string(),
    tenant: z.string(),
    invocation_id: z.string(),
    correlation_id: z.string(),
    causation_id: z.string().nullable(),
    agent_id: z.string().describe("The agent that asks, which may be a sub-agent."),
    kind: z.enum(APPROVAL_KINDS),
    call_id: z.string().nullable(),
    tool: z.string().nullable(),
    arguments: jsonObjectSchema.nullable(),
    fixed_arguments: jsonObjectSchema.nullable().describe("What the registry's `fixed_args` add to the call."),
    node: z.string().nullable(),
    value: jsonSchema.describe("For `output` the answer, and for `input` what the graph gave to `interrupt()`."),
    digest: z.string(),
    reason: z.string(),
    reasons: z.array(reasonSchema).optional().describe("The parts of `reason`, each with a code."),
    tool_description: z.string().optional(),
    earlier: z.array(earlierCallSchema).optional().describe("For `possible_repeat`: the calls that this one may be."),
    preview: jsonSchema.optional().describe("What the tool's preview gave. It is null if the preview failed."),
    unvouched: z.array(unvouchedSchema).optional().describe("The values in the call that nobody vouched for."),
    warnings: z.array(z.string()).optional(),
    escalation_path: z.string().nullable(),
    requested_by: z.string().nullable(),
    subject_id: z.string().nullable(),
    metadata: jsonObjectSchema,
    needs: z
      .array(needSchema)
      .describe("It is granted once the voters can be shared out so that each of these is met."),
    votes: z.array(voteSchema),
    escalations: z.array(escalationSchema).optional(),
    edited_from: jsonSchema
      .optional()
      .describe(
        "What was first asked, where an edit has replaced `arguments` or `value` and left the approval pending.",
      ),
    status: z.enum(APPROVAL_STATUSES),
    requested_at: time,
    expires_at: time.nullable(),
    closed_at: time.nullable(),
    decision: z.enum(DECISIONS).nullable(),
    decided_by: z.string().nullable().describe("The name of the key, or of the signed-in person, that decided last."),
    reviewer: z.string().nullable(),
    comment: z.string().nullable(),
    decided_arguments: jsonObjectSchema.nullable(),
    decided_value: jsonSchema,
  })
  .meta({ id: "Approval" });
export type Approval = z.infer<typeof approvalSchema>;

export const eventSchema = z
  .object({
    seq: z.number().int(),
    type: z.string(),
    time,
    correlation_id: z.string(),
    causation_id: z.string().nullable(),
    data: jsonObjectSchema,
    hash: z.string(),
  })
  .meta({ id: "Event" });
export type RunEvent = z.infer<typeof eventSchema>;

const failureSchema = z.object({
  code: z.enum(FAILURE_CODES),
  message: z.string(),
  retryable: z.boolean(),
  limit: z.string().optional(),
});
export type Failure = z.infer<typeof failureSchema>;

export const envelopeSchema = z
  .object({
    schema_version: z.literal("1"),
    invocation_id: z.string(),
    correlation_id: z.string(),
    causation_id: z.string().nullable(),
    source: z.object({ type: z.literal("agent"), id: z.string(), version: z.string() }),
    status: z.enum(STATUSES),
    output: jsonSchema.describe("Null until the run has succeeded."),
    failure: failureSchema.nullable(),
    actions: z
      .array(
        z.object({
          call_id: z.string(),
          tool: z.string(),
          status: z.enum(ACTION_STATUSES),
          reason: z.string().optional().describe("Why it was not sent."),
        }),
      )
      .describe("Every call that is not `read`, as the runtime saw it."),
    approvals: z.array(approvalSchema).describe("Those still pending."),
    waiting: z.array(waitSchema).describe("What the run waits for, other than a person."),
    events: z.array(eventSchema).describe("The governance events so far."),
    warnings: z.array(z.string()),
    usage: z.object({
      model_calls: z.number().int().nullable(),
      tool_calls: z.number().int().nullable(),
      input_tokens: z.number().nullable(),
      output_tokens: z.number().nullable(),
      cost_usd: z.number().nullable(),
    }),
    thread_id: z.string().nullable(),
    deployment_mode: z.enum(MODES),
    durability: z.enum(DURABILITIES),
    trace_id: z.string(),
    trace_url: z.string().nullable(),
    audit_head: z.string(),
    receipt: z
      .string()
      .optional()
      .describe("A compact JWS, made as the run ended, where the service has signing keys."),
    started_at: time,
    ended_at: time.nullable(),
    erased_at: time.nullable(),
    unreadable: z.literal(true).optional().describe("In a list: the run's content cannot be read, and is left out."),
    metadata: jsonObjectSchema,
  })
  .meta({ id: "Envelope" });
export type Envelope = z.infer<typeof envelopeSchema>;

const problemSchema = z
  .object({
    type: z.string(),
    title: z.string(),
    status: z.number().int(),
    detail: z.string(),
    code: z.enum(Object.keys(REFUSAL_STATUS)),
    errors: z.array(z.object({ path: z.string(), message: z.string() })).optional(),
  })
  .meta({ id: "Problem" });
export type Problem = z.infer<typeof problemSchema>;
