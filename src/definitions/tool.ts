import { z } from "zod";
import { jsonObjectSchema } from "../contract/json.ts";
import { EFFECTS, LOCALITIES } from "../contract/vocabulary.ts";
import { headers, locality, name, positive, url } from "./fields.ts";
import { governanceKeys } from "./rules.ts";

const common = {
  description: z.string().optional(),
  parameters: jsonObjectSchema.optional(),
  /** Argument name to CEL over the invocation. */
  fixed_args: z.record(z.string(), name).default({}),
  effect: z.enum(EFFECTS).default("unsafe"),
  locality,
  timeout_ms: positive.default(30_000),
  ...governanceKeys,
  max_result_bytes: positive.max(16 * 1024 * 1024).default(64 * 1024),
};
/** Settings for a tool's own code. */
const env = z.record(z.string(), z.string()).default({});
const readOnly = { ...common, effect: z.literal("read").default("read") };

/** How a list or an object is written in a query or a form. */
const ENCODINGS = ["repeat", "brackets", "comma", "space", "pipe", "json"] as const;
export type Encoding = (typeof ENCODINGS)[number];

const oauth2 = z.strictObject({
  token_url: url,
  client_id: z.string(),
  client_secret: z.string(),
  scope: z.union([z.string(), z.array(name)]).optional(),
  /** Where the token server takes the id and the secret. Unset, as HTTP Basic. */
  client_auth: z.enum(["basic", "body"]).optional(),
  /** More fields of the token request, such as `audience` or `resource`. */
  token_fields: z.record(z.string(), z.string()).optional(),
});
export type OAuth2 = z.infer<typeof oauth2>;
const auth = z.strictObject({ oauth2 }).optional();

export const toolSchema = z.discriminatedUnion("kind", [
  z.strictObject({
    ...common,
    kind: z.literal("http"),
    url,
    auth,
    body: z.enum(["json", "form", "none"]).optional(),
    /** The one argument that is the whole body. */
    body_from: name.optional(),
    query: z.array(name).optional(),
    slots_in_body: z.boolean().optional(),
    encoding: z.record(z.string(), z.enum(ENCODINGS)).optional(),
    method: z.enum(["GET", "POST", "PUT", "PATCH", "DELETE"]).default("POST"),
    headers,
    /** How long a call that was answered 202 waits for its callback. The most is a year. */
    callback: z.strictObject({ timeout_ms: positive.max(366 * 86_400_000) }).optional(),
  }),
  z.strictObject({
    ...common,
    kind: z.literal("calculator"),
    effect: z.enum(EFFECTS).default("read"),
    locality: z.enum(LOCALITIES).default("local"),
  }),
  /** `path` is absolute once loaded. */
  z.strictObject({ ...common, kind: z.literal("module"), path: name, export: name.default("default"), env }),
  z.strictObject({
    ...common,
    kind: z.literal("mcp"),
    url: url.optional(),
    auth,
    headers,
    command: z.string().optional(),
    args: z.array(z.string()).default([]),
    env,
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

export function bodyOf({ body, method }: ToolOfKind<"http">): "json" | "form" | "none" {
  return body ?? (method === "GET" ? "none" : "json");
}

export function oauth2Of(definition: ToolDefinition): OAuth2 | undefined {
  return "auth" in definition ? definition.auth?.oauth2 : undefined;
}
