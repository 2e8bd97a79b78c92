import { unescape as percentDecode } from "node:querystring";
import { canonicalJson, isJsonObject, type Json, type JsonObject } from "../contract/json.ts";

// A schema in the form that providers take. It may allow more than the original, which is what a value is checked against.

/** References that each point at several others multiply when they are written out. Past this, they take anything. */
const MAX_INLINED_NODES = 5000;
const DROPPED = new Set(["$schema", "$id", "$anchor", "$comment", "$defs", "definitions", "discriminator"]);
const ONE_SCHEMA = new Set(["items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"]);
const SCHEMA_LISTS = new Set(["allOf", "anyOf", "oneOf", "prefixItems"]);
const SCHEMA_MAPS = new Set(["properties", "patternProperties", "dependentSchemas"]);

const portables = new WeakMap<JsonObject, JsonObject>();

/** With `$ref`s written out, since Ollama and Gemini drop them, as Ollama does `oneOf` and `const`. */
export function portableSchema(root: JsonObject): JsonObject {
  const portable = portables.get(root) ?? rewrite(root, { root, nodes: 0 }, [root]);
  portables.set(root, portable);
  return portable;
}

/** OpenAI and Claude want one plain object with `properties` at the root of a tool's schema. */
export function portableParameters(schema: JsonObject): JsonObject {
  const { anyOf, enum: _enum, not: _not, ...own } = portableSchema(schema);
  const root = Array.isArray(anyOf) ? bothOf(own, eitherOf(anyOf.filter(isJsonObject))) : own;
  // llama.cpp reads `properties` as all that there may be, unless it is told otherwise.
  return { ...(!root.properties && { properties: {}, additionalProperties: true }), ...root, type: "object" };
}

/** Whether every part names its type and every object its members. Claude refuses or narrows any other answer schema. */
export function isFullyTyped(schema: Json | undefined): boolean {
  if (!isJsonObject(schema)) return false;
  if (Array.isArray(schema.anyOf) && !schema.properties) return schema.anyOf.every(isFullyTyped);
  if (schema.enum) return true;
  if (hasType(schema, "array") && !isFullyTyped(schema.items)) return false;
  if (!hasType(schema, "object")) return schema.type !== undefined;
  return isJsonObject(schema.properties) && Object.values(schema.properties).every(isFullyTyped);
}

function hasType({ type }: JsonObject, name: string): boolean {
  return type === name || (Array.isArray(type) && type.includes(name));
}

type Walk = { root: JsonObject; nodes: number };

/** `open` holds the targets that are being written out, so that a schema which contains itself ends. */
function rewrite(schema: Json, walk: Walk, open: readonly Json[]): JsonObject {
  if (!isJsonObject(schema)) return schema === false ? { not: {} } : {};
  walk.nodes++;
  const kept = Object.entries(schema).filter(([keyword]) => !DROPPED.has(keyword));
  const members = kept.map(([keyword, value]): [string, Json] => [keyword, rewriteMember(keyword, value, walk, open)]);
  const { $ref, allOf, oneOf, const: constant, ...own } = Object.fromEntries(members);
  if (oneOf) own.anyOf ??= oneOf;
  if (constant !== undefined) own.enum = [constant];
  const parts = Array.isArray(allOf) ? allOf.filter(isJsonObject) : [];
  if (typeof $ref === "string") parts.push(rewriteTarget($ref, walk, open));
  const whole = parts.reduce(bothOf, own);
  // OpenAI refuses an array with no `items`.
  return hasType(whole, "array") && !whole.items ? { ...whole, items: {} } : whole;
}

function rewriteMember(keyword: string, value: Json, walk: Walk, open: readonly Json[]): Json {
  const each = (child: Json) => rewrite(child, walk, open);
  if (SCHEMA_LISTS.has(keyword) && Array.isArray(value)) return value.map(each);
  if (SCHEMA_MAPS.has(keyword) && isJsonObject(value)) {
    return Object.fromEntries(Object.entries(value).map(([name, child]) => [name, each(child)]));
  }
  // Older drafts write a tuple as a list of `items`.
  if (keyword === "items") return Array.isArray(value) ? { anyOf: value.map(each) } : each(value);
  return ONE_SCHEMA.has(keyword) && isJsonObject(value) ? each(value) : value;
}

function rewriteTarget(reference: string, walk: Walk, open: readonly Json[]): JsonObject {
  const target = targetOf(reference, walk.root);
  if (target === undefined) return {};
  if (!open.includes(target) && walk.nodes < MAX_INLINED_NODES) return rewrite(target, walk, [...open, target]);
  return isJsonObject(target) && target.type ? { type: target.type } : {};
}

/** Only a JSON Pointer into the schema itself is followed. */
function targetOf(reference: string, root: JsonObject): Json | undefined {
  const [anchor, ...steps] = percentDecode(reference).split("/");
  if (anchor !== "#") return undefined;
  let target: Json | undefined = root;
  for (const step of steps) {
    const name = step.replaceAll("~1", "/").replaceAll("~0", "~");
    if (typeof target !== "object" || target === null || !Object.hasOwn(target, name)) return undefined;
    target = (target as JsonObject)[name];
  }
  return target;
}

function propertiesOf({ properties }: JsonObject): [string, JsonObject][] {
  return Object.entries(isJsonObject(properties) ? properties : {}) as [string, JsonObject][];
}

function requiredOf({ required }: JsonObject): Json[] {
  return Array.isArray(required) ? required : [];
}

/** One schema for two that both hold. Where they give the same keyword, the first has its way. */
function bothOf(first: JsonObject, second: JsonObject): JsonObject {
  const properties = new Map(propertiesOf(first));
  for (const [name, schema] of propertiesOf(second)) properties.set(name, bothOf(properties.get(name) ?? {}, schema));
  const required = [...new Set([...requiredOf(first), ...requiredOf(second)])];
  return {
    ...second,
    ...first,
    ...(properties.size > 0 && { properties: Object.fromEntries(properties) }),
    ...(required.length > 0 && { required }),
  };
}

/** One object with the members of all the alternatives, which requires what all of them require. */
function eitherOf(alternatives: JsonObject[]): JsonObject {
  const forms = new Map<string, Map<string, JsonObject>>();
  for (const [name, schema] of alternatives.flatMap(propertiesOf)) {
    forms.set(name, (forms.get(name) ?? new Map()).set(canonicalJson(schema), schema));
  }
  const properties = [...forms].map(([name, byText]) => {
    const schemas = [...byText.values()];
    return [name, schemas.length > 1 ? { anyOf: schemas } : schemas[0]];
  });
  const required = requiredOf(alternatives[0] ?? {}).filter((name) =>
    alternatives.every((alternative) => requiredOf(alternative).includes(name)),
  );
  return {
    ...(properties.length > 0 && { properties: Object.fromEntries(properties) }),
    ...(required.length > 0 && { required }),
  };
}
