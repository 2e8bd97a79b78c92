import { z } from "zod";
import { jsonObjectSchema } from "../contract/json.ts";
import { headers, locality, name, positive, url } from "./fields.ts";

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
