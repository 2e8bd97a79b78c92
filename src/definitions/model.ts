import { z } from "zod";
import { jsonObjectSchema } from "../contract/json.ts";
import { headers, locality, name, positive, url } from "./fields.ts";

const usdPerMillion = z.number().min(0);

export const bindingSchema = z.strictObject({
  base_url: url,
  model: name,
  api_key: z.string().default(""),
  headers,
  locality,
  /** Unset, it is `chat`, unless the model is known to take tools only through the Responses API. */
  api: z.enum(["chat", "responses"]).optional(),
  /** The most that the server can take. Unset, it is `json_schema` until the server refuses that. */
  response_format: z.enum(["json_schema", "json_object", "none"]).optional(),
  price: z
    .strictObject({ input: usdPerMillion, output: usdPerMillion, cached_input: usdPerMillion.optional() })
    .optional(),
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
