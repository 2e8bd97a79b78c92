import type { WireMessage } from "../contract/chat.ts";
import { type JsonObject, stringifyJson } from "../contract/json.ts";
import type { Binding } from "../definitions/model.ts";
import { isInstruction, joinContent } from "./alternation.ts";
import { isFullyTyped, portableSchema } from "./portable-schema.ts";
import type { Quirk } from "./quirks.ts";

/** How the statement of a schema begins. It runs to the end of its message. */
export const SCHEMA_STATEMENT = "Give your final answer as only JSON that fits this schema: ";

const statements = new WeakMap<WireMessage, { statement: string; stated: WireMessage }>();

export function schemaText(schemas: readonly JsonObject[]): string {
  return stringifyJson(schemas.length === 1 ? schemas[0] : { allOf: schemas });
}

/**
 * A `response_format` constrains a model without showing it the schema, and often cannot be sent, so the prompt always
 * states it. It joins the first system message, since some templates take only one.
 */
export function withSchemaStated(messages: WireMessage[], schemas: readonly JsonObject[]): WireMessage[] {
  if (schemas.length === 0) return messages;
  const statement = SCHEMA_STATEMENT + schemaText(schemas);
  const [first] = messages;
  if (!first || !isInstruction(first)) return [{ role: "system", content: statement }, ...messages];
  const known = statements.get(first);
  const stated =
    known?.statement === statement ? known.stated : { ...first, content: joinContent(first.content, statement) };
  statements.set(first, { statement, stated });
  return messages.with(0, stated);
}

/** The strictest `response_format` that both the server and the schema allow. Either kind needs an object at the root. */
export function responseFormatOf(
  schemas: readonly JsonObject[],
  { response_format: most = "json_schema" }: Binding,
  quirks: ReadonlySet<Quirk>,
): JsonObject | undefined {
  const schema = schemas[0] && portableSchema(schemas[0]);
  if (schema?.type !== "object" || most === "none") return undefined;
  if (most === "json_schema" && !quirks.has("no_json_schema") && isFullyTyped(schema) && !schema.anyOf) {
    return { type: "json_schema", json_schema: { name: "answer", schema } };
  }
  return quirks.has("no_json_object") ? undefined : { type: "json_object" };
}
