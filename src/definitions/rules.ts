import { z } from "zod";
import { name, positive } from "./fields.ts";

const MAX_RULES = 100;
const MAX_QUORUM = 20;
const MAX_ESCALATION_MS = 366 * 86_400_000;

/** These approvers are built in: any one holder of the role `approver`. */
export const ANYONE = "anyone";

const approvalRuleSchema = z.union([
  z.enum(["never", "always"]),
  z.strictObject({ when: name }),
  z.strictObject({ count: name, over: z.number().min(0), window_ms: positive.optional() }),
]);

const ruleSchema = z.strictObject({
  when: name.optional(),
  count: name.optional(),
  over: z.number().min(0).optional(),
  window_ms: positive.optional(),
  per: name.optional(),
  deny: name.optional(),
  ask: name.optional(),
  reason: name.optional(),
});
export type Rule = z.infer<typeof ruleSchema>;

/** The keys of a tool that say what may be done with it. Newer ones have no default, so that no version changes. */
export const governanceKeys = {
  approval: approvalRuleSchema.default("never"),
  untrusted: z.boolean().default(false),
  rules: z.array(ruleSchema).max(MAX_RULES).optional(),
  /** A `read` tool, which is called first with the same arguments. */
  preview: name.optional(),
  policy: z.boolean().optional(),
  /** For each kind of value, CEL over the JSON `result` that gives the values which the tool vouches for. */
  vouches: z.record(name, name).optional(),
  /** For each argument's dotted path, the kind of value that it must be vouched for as. */
  authority: z.record(name, name).optional(),
  confidential: z.boolean().optional(),
};

export const approversSchema = z.strictObject({
  /** Without a group, any holder of the role `approver` fits. */
  group: name.optional(),
  quorum: positive.max(MAX_QUORUM).default(1),
  escalate: z.strictObject({ after_ms: positive.max(MAX_ESCALATION_MS), to: name }).optional(),
});
export type Approvers = z.infer<typeof approversSchema>;

export const budgetSchema = z.strictObject({
  agents: z.array(name).min(1).optional(),
  max_cost_usd: z.number().min(0).optional(),
  max_tokens: z.number().int().min(0).optional(),
  window_ms: positive,
});
export type Budget = z.infer<typeof budgetSchema>;
