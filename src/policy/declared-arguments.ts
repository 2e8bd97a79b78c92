import { isJsonObject, type Json, type JsonObject } from "../contract/json.ts";

/** A schema may refer to itself, so no more than this many of its parts are looked at for one value. */
const MAX_PARTS = 200;

function referredTo(root: JsonObject, reference: Json | undefined): Json | undefined {
  if (typeof reference !== "string" || !reference.startsWith("#")) return undefined;
  const keys = reference
    .split("/")
    .slice(1)
    .map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
  return keys.reduce<Json | undefined>((part, key) => (isJsonObject(part) ? part[key] : undefined), root);
}

/** The members that these schemas declare for an object, or for the objects in a list, each with its own schemas. */
export function declaredMembers(root: JsonObject, schemas: readonly Json[]): Map<string, Json[]> {
  const members = new Map<string, Json[]>();
  const parts = new Set(schemas.filter(isJsonObject));
  // A Set's iterator also visits what is added on the way.
  for (const { properties, $ref, allOf, anyOf, oneOf, items, prefixItems } of parts) {
    for (const [name, schema] of Object.entries(isJsonObject(properties) ? properties : {})) {
      members.set(name, [...(members.get(name) ?? []), schema]);
    }
    const more = [referredTo(root, $ref), allOf, anyOf, oneOf, items, prefixItems].flat().filter(isJsonObject);
    for (const part of more) if (parts.size < MAX_PARTS) parts.add(part);
  }
  return members;
}

/** Whether the schema declares the argument that a dotted path names. */
export function declaresPath(parameters: JsonObject, path: string): boolean {
  return (
    path.split(".").reduce<Json[]>((schemas, key) => declaredMembers(parameters, schemas).get(key) ?? [], [parameters])
      .length > 0
  );
}
