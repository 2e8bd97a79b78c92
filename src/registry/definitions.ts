import { z } from "zod";
import { jsonObjectSchema } from "../contract/json.ts";
import { EFFECTS, LOCALITIES, limitsSchema, PATTERNS } from "../contract/vocabulary.ts";

const name = z.string().min(1);
const positive = z.number().int().positive();
const locality = z.enum(LOCALITIES).default("external");
const headers = z.record(z.string(), z.string()).default({});
/** Empty means defined but unavailable. */
const url = z.string();

export const bindingSchema = z.strictObject({
  base_url: url,
  model: name,
  api_key: z.string().default(""),
  headers,
  locality,
  /** USD per million tokens. */
  price: z.strictObject({ input: z.number().min(0), output: z.number().min(0) }).optional(),
  context_tokens: positive.optional(),
  on_overflow: z.enum(["refuse", "trim"]).default("refuse"),
  /** For one attempt. Unset, only the run's own deadline bounds it. */
  timeout_ms: positive.optional(),
  /** Unset, a reply is streamed only while someone is reading the run's tokens. */
  stream: z.boolean().optional(),
  /** More members of the request body, such as `temperature`. */
  parameters: jsonObjectSchema.default({}),
});
export type Binding = z.infer<typeof bindingSchema>;

const approvalRuleSchema = z.union([
  z.enum(["never", "always"]),
  z.strictObject({ when: name }),
  z.strictObject({ count: name, over: z.number().min(0), window_ms: positive.optional() }),
]);
export type ApprovalRule = z.infer<typeof approvalRuleSchema>;

const common = {
  description: z.string().optional(),
  parameters: jsonObjectSchema.optional(),
  /** Argument name to CEL over the invocation. */
  fixed_args: z.record(z.string(), name).default({}),
  effect: z.enum(EFFECTS).default("unsafe"),
  locality,
  timeout_ms: positive.default(30_000),
  approval: approvalRuleSchema.default("never"),
  untrusted: z.boolean().default(false),
  max_result_bytes: positive.max(16 * 1024 * 1024).default(64 * 1024),
};
const readOnly = { ...common, effect: z.literal("read").default("read") };

export const toolSchema = z.discriminatedUnion("kind", [
  z.strictObject({
    ...common,
    kind: z.literal("http"),
    url,
    method: z.enum(["GET", "POST", "PUT", "PATCH", "DELETE"]).default("POST"),
    headers,
  }),
  z.strictObject({
    ...common,
    kind: z.literal("calculator"),
    effect: z.enum(EFFECTS).default("read"),
    locality: z.enum(LOCALITIES).default("local"),
  }),
  /** `path` is absolute once loaded. */
  z.strictObject({ ...common, kind: z.literal("module"), path: name, export: name.default("default") }),
  z.strictObject({
    ...common,
    kind: z.literal("mcp"),
    url: url.optional(),
    headers,
    command: z.string().optional(),
    args: z.array(z.string()).default([]),
    env: z.record(z.string(), z.string()).default({}),
    /** The server's name for the tool, where it differs from the registry's. */
    tool: name.optional(),
  }),
  z.strictObject({
    ...readOnly,
    kind: z.literal("searxng"),
    url,
    headers,
    locality: z.literal("external").default("external"),
    untrusted: z.literal(true).default(true),
    categories: z.array(name).optional(),
    language: name.optional(),
    limit: positive.max(50).default(8),
  }),
  z.strictObject({
    ...readOnly,
    kind: z.literal("qdrant"),
    url,
    api_key: z.string().default(""),
    collection: name,
    /** The name of a model in the registry. */
    embedding_model: name,
    vector: name.optional(),
    filter: jsonObjectSchema.optional(),
    score_threshold: z.number().optional(),
    limit: positive.max(50).default(5),
  }),
  z.strictObject({
    ...readOnly,
    kind: z.literal("supabase"),
    url,
    api_key: z.string().default(""),
    schema: name.optional(),
    table: name,
    columns: z.array(name).min(1),
    /** The columns that the model may match on. Unset, all of `columns`. */
    filters: z.array(name).optional(),
    order: name.optional(),
    limit: positive.max(1000).default(20),
  }),
]);
export type ToolDefinition = z.infer<typeof toolSchema>;
export type ToolOfKind<Kind extends ToolDefinition["kind"]> = Extract<ToolDefinition, { kind: Kind }>;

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
  /** Regular expressions. */
  redact: z.array(name).default([]),
  until: name.optional(),
  generator: name.optional(),
  critic: name.optional(),
  max_revisions: z.number().int().min(0).optional(),
  voters: z.array(name).min(1).max(64).optional(),
  quorum: positive.optional(),
  workers: z.array(name).min(1).max(64).optional(),
  /** As written in the file. `Registry.graphFiles` has where it is. */
  graph: name.optional(),
  /** Once loaded, every agent with a `graph` has one: as declared, or else a digest of the file. */
  graph_version: name.optional(),
});
/** Plain data with no secret and no path of this machine, so that a run can store it and any replica can read it. */
export type AgentDefinition = z.infer<typeof agentSchema>;

export interface Registry {
  directory: string;
  models: ReadonlyMap<string, readonly Binding[]>;
  tools: ReadonlyMap<string, ToolDefinition>;
  agents: ReadonlyMap<string, AgentDefinition>;
  /** Agent id to the absolute path of its graph file. */
  graphFiles: ReadonlyMap<string, string>;
  /** `file:line` of each definition, under `models.<name>`, `tools.<name>` and `agents.<name>`. */
  origins: ReadonlyMap<string, string>;
  /** API keys and credential headers, to be masked wherever they turn up. */
  secrets: readonly string[];
}

/** The agents that one starts directly. */
export function subAgentsOf(agent: AgentDefinition): string[] {
  const ids = [agent.generator, agent.critic, ...(agent.voters ?? []), ...(agent.workers ?? [])];
  return [...new Set(ids.filter((id) => id !== undefined))];
}
