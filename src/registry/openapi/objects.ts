import { z } from "zod";
import { jsonObjectSchema, jsonSchema } from "../../contract/json.ts";

// These are the parts of OpenAPI's objects that the import reads. Whatever may be a `$ref` is left as plain JSON.

/** YAML reads a tag such as 2024, or a port, as a number. */
const text = z.union([z.string(), z.number()]).transform(String);
/** Prose that is blank or malformed is not worth an operation. */
const prose = text.optional().catch(undefined);
const flag = z.boolean().nullish();
const map = <Value extends z.ZodType>(value: Value) => z.record(z.string(), value).nullish();

const servers = z.array(z.object({ url: z.string(), variables: map(z.object({ default: text })) })).nullish();
export type Server = NonNullable<z.infer<typeof servers>>[number];

const security = z.array(z.record(z.string(), z.array(z.string()).nullable())).nullish();
export type Security = NonNullable<z.infer<typeof security>>;

const styled = z.object({ style: z.string().nullish(), explode: flag });
export type Styled = z.infer<typeof styled>;

const mediaType = z.object({ schema: jsonSchema.optional(), encoding: map(styled.extend({ contentType: prose })) });
export type MediaType = z.infer<typeof mediaType>;
const content = map(mediaType.nullable());

export const rootSchema = z.object({
  info: z.object({ title: prose, version: prose }).optional().catch(undefined),
  servers,
  security,
  paths: jsonObjectSchema.nullish(),
  webhooks: jsonObjectSchema.optional().catch(undefined),
  components: z.object({ securitySchemes: jsonObjectSchema.nullish() }).nullish(),
});
export type Root = z.infer<typeof rootSchema>;

export const pathItemSchema = z.looseObject({ servers, parameters: z.array(jsonSchema).nullish() });
export type PathItem = z.infer<typeof pathItemSchema>;

/** What selects and names an operation, which is known even of a malformed one. */
export const labelsSchema = z.object({ operationId: prose, tags: z.array(text).optional().catch(undefined) }).catch({});

export const operationSchema = z.object({
  summary: prose,
  description: prose,
  deprecated: flag,
  servers,
  security,
  parameters: z.array(jsonSchema).nullish(),
  requestBody: jsonSchema.optional(),
  responses: jsonObjectSchema.optional().catch(undefined),
});
export type Operation = z.infer<typeof operationSchema>;

export const parameterSchema = styled.extend({
  name: text,
  in: z.enum(["path", "query", "header", "cookie"]),
  description: prose,
  required: flag,
  schema: jsonSchema.optional(),
  content,
});
export type Parameter = z.infer<typeof parameterSchema>;

export const requestBodySchema = z.object({ description: prose, required: flag, content });

export const responseSchema = z.object({ content: jsonObjectSchema.nullish() });

export const securitySchemeSchema = z.object({
  type: z.string(),
  scheme: z.string().optional(),
  name: z.string().optional(),
  in: z.string().optional(),
  flows: z.object({ clientCredentials: z.object({ tokenUrl: z.string() }).optional() }).optional(),
});
export type SecurityScheme = z.infer<typeof securitySchemeSchema>;
