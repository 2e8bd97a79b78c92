import { z } from "zod";
import { jsonObjectSchema } from "../contract/json.ts";
import { limitsSchema, PATTERNS } from "../contract/vocabulary.ts";
import { name, positive } from "./fields.ts";

const promptReferenceSchema = z.strictObject({ langfuse: name, label: name.optional(), version: positive.optional() });
export type PromptReference = z.infer<typeof promptReferenceSchema>;

/** The tools that `long_term: true` adds to an agent's scope. No registry may define these names. */
export const MEMORY_TOOLS = ["remember", "recall"] as const;
/** A supervisor's function for each worker is this and the worker's id. No tool's name may start with it. */
export const DELEGATE_PREFIX = "delegate_to_";

export const agentSchema = z.strictObject({
  description: z.string().default(""),
  execution_pattern: z.enum(PATTERNS),
  model: name.default("default"),
  prompt: z.union([z.string(), promptReferenceSchema]).default(""),
  decision_scope: z
    .strictObject({ tools: z.array(name).default([]), delegable: z.array(name).default([]) })
    .prefault({}),
  escalation_path: name.optional(),
  memory_profile: z
    .strictObject({
      working_memory: z.enum(["thread", "none"]).default("thread"),
      long_term: z.boolean().default(false),
    })
    .prefault({}),
  input_schema: jsonObjectSchema.optional(),
  output_schema: jsonObjectSchema.optional(),
  limits: limitsSchema.default({}),
  approval_ttl_ms: positive.optional(),
  trust_results: z.boolean().default(false),
  input_trust: z.enum(["trusted", "untrusted"]).optional(),
  /** For each kind of value, CEL over the invocation. */
  vouches: z.record(name, name).optional(),
  /** Regular expressions. */
  redact: z.array(name).default([]),
  until: name.optional(),
  generator: name.optional(),
  critic: name.optional(),
  max_revisions: z.number().int().min(0).optional(),
  voters: z.array(name).min(1).max(64).optional(),
  quorum: positive.optional(),
  workers: z.array(name).min(1).max(64).optional(),
  /** The path is kept as it was written. `Registry.graphFiles` has the resolved one. */
  graph: name.optional(),
  /** Once loaded, every agent with a `graph` has one: as declared, or else a digest of the file. */
  graph_version: name.optional(),
  /** Names of the tools that the graph brings to steer itself, in which `*` stands for any text. */
  graph_tools: z.array(name).max(100).optional(),
  ungoverned_calls: z.enum(["warn", "refuse"]).optional(),
});
/** Plain data with no secret and no path of this machine, so that a run can store it and any replica can read it. */
export type AgentDefinition = z.infer<typeof agentSchema>;

/** The agents that one starts directly. */
export function subAgentsOf(agent: AgentDefinition): string[] {
  const ids = [agent.generator, agent.critic, ...(agent.voters ?? []), ...(agent.workers ?? [])];
  return [...new Set(ids.filter((id) => id !== undefined))];
}
