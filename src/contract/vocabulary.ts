import { z } from "zod";

/** From the loosest to the strictest. */
export const MODES = ["cloud-connected", "self-hosted", "air-gapped"] as const;
export type Mode = (typeof MODES)[number];

export const PATTERNS = ["iterative", "reflect-and-revise", "consensus", "hierarchical"] as const;
export type Pattern = (typeof PATTERNS)[number];

export const DURABILITIES = ["sync", "async", "exit"] as const;
export type Durability = (typeof DURABILITIES)[number];

export const STATUSES = ["queued", "running", "awaiting_approval", "succeeded", "failed", "cancelled"] as const;
export type Status = (typeof STATUSES)[number];

export function hasEnded(status: Status): boolean {
  return status === "succeeded" || status === "failed" || status === "cancelled";
}

export const ROLES = ["invoker", "approver", "auditor", "admin"] as const;
export type Role = (typeof ROLES)[number];

/** From the safest to repeat to the least safe. */
export const EFFECTS = ["read", "idempotent", "unsafe"] as const;
export type Effect = (typeof EFFECTS)[number];

export const LOCALITIES = ["local", "external"] as const;
export type Locality = (typeof LOCALITIES)[number];

export const GOVERNANCE_EVENTS = [
  "agent.tool.unauthorized",
  "agent.tool.denied",
  "agent.ungoverned",
  "agent.limit.exceeded",
  "agent.egress.blocked",
  "approval.requested",
  "approval.voted",
  "approval.escalated",
  "approval.closed",
] as const;

const count = z.number().int().min(0);

export const limitsSchema = z
  .strictObject({
    max_steps: count,
    max_graph_steps: count,
    max_branches: count.min(1),
    max_tool_calls: count,
    max_repeats: count.min(1),
    max_denials: count,
    max_tokens: count,
    max_cost_usd: z.number().min(0),
    timeout_ms: count.min(1),
  })
  .partial();
export type DeclaredLimits = z.infer<typeof limitsSchema>;
export type LimitName = keyof DeclaredLimits;

export const DEFAULT_LIMITS = {
  max_steps: 50,
  max_graph_steps: 500,
  max_tool_calls: 100,
  max_repeats: 3,
  max_denials: 3,
  timeout_ms: 600_000,
};
export type Limits = typeof DEFAULT_LIMITS & Pick<DeclaredLimits, "max_branches" | "max_tokens" | "max_cost_usd">;

/** Who is asking. With no keys configured, everyone is one nameless caller who has every role. */
export interface Caller {
  /** The name of the key, or of the person whose access token it is. */
  keyName: string | null;
  /** The request came with a person's OIDC access token. */
  isPerson?: boolean;
  /** The key speaks for whoever a decision names as its `reviewer`. */
  isGateway?: boolean;
  groups?: readonly string[];
  tenant: string;
  roles: readonly Role[];
}
