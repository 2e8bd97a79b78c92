import { exactDigitsOf } from "../contract/exact-numbers.ts";
import { isJsonObject, type Json, type JsonObject } from "../contract/json.ts";

export type Draft = "07" | "2019-09" | "2020-12";

/** These hold data, in which a word such as `nullable` is no keyword. */
const DATA_KEYWORDS = new Set(["const", "enum", "default", "example", "examples"]);
/** These hold schemas under names that their author chose. `schemas` is OpenAPI's, under `components`. */
const NAMED_SCHEMAS = /^(properties|patternProperties|\$defs|definitions|dependentSchemas|dependencies|schemas)$/;
/** Generators in Go and C# write null for these where there is nothing to say. */
const MAY_BE_NULL = new Set(["required", "properties", "description", "title"]);
/** Besides `type`, only these can refuse a null. */
const MAY_REFUSE_NULL = ["$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then", "else"];
const BOUNDS = { exclusiveMinimum: "minimum", exclusiveMaximum: "maximum" };
const LATER_KEYWORDS = /"(prefixItems|unevaluated(Items|Properties)|dependent(Required|Schemas)|m(in|ax)Contains)":/;
const ANCHORS: Record<string, string> = { A: "^", Z: "$", z: "$" };

export function draftOf(schema: JsonObject): Draft {
  // MCP servers write 2020-12 without saying so, and draft-07 would pass over these keywords in silence.
  if (schema.$schema === undefined) return LATER_KEYWORDS.test(JSON.stringify(schema)) ? "2020-12" : "07";
  const uri = typeof schema.$schema === "string" ? schema.$schema : "";
  if (/2020-12|spec\.openapis\.org\/oas\/3\.[12]/.test(uri)) return "2020-12";
  if (uri.includes("2019-09")) return "2019-09";
  if (/draft-0[3-7]|json-schema\.org\/schema/.test(uri)) return "07";
  throw new Error("$schema must name a draft from draft-03 to draft-07, 2019-09 or 2020-12, or be left out");
}

/** A copy that says in the draft's own words what OpenAPI 3.0, Swagger 2 and drafts 3 and 4 say in theirs. */
export function standardized(schema: JsonObject, draft: Draft): JsonObject {
  const within = (value: Json): Json =>
    Array.isArray(value) ? value.map(within) : isJsonObject(value) ? standardized(value, draft) : value;
  const members = Object.entries(schema).flatMap(([key, value]): [string, Json][] => {
    if (value === null && MAY_BE_NULL.has(key)) return [];
    if (DATA_KEYWORDS.has(key)) return [[key, value]];
    if (/^(min|max)(Length|Items|Properties|Contains)$/.test(key) && exactDigitsOf(value)) {
      return [[key, Number(exactDigitsOf(value))]];
    }
    if (!NAMED_SCHEMAS.test(key) || !isJsonObject(value)) return [[key, within(value)]];
    return [[key, Object.fromEntries(Object.entries(value).map(([name, member]) => [name, within(member)]))]];
  });
  // `$async` would make the validator return a promise, which reads as "valid".
  const { $schema: _draft, $async: _async, examples: _examples, id, ...result } = Object.fromEntries(members);
  if (typeof id === "string" && /^#\w/.test(id) && draft === "07") result.$id ??= id;
  if (draft === "2020-12" && Array.isArray(result.items)) {
    [result.prefixItems, result.items] = [result.items, result.additionalItems ?? true];
  }
  moveExclusiveBounds(result);
  gatherRequired(result, schema.properties);
  allowNull(result);
  return result;
}

/** Draft 4 and OpenAPI 3.0 write `minimum: 0, exclusiveMinimum: true`. */
function moveExclusiveBounds(schema: JsonObject): void {
  for (const [exclusive, inclusive] of Object.entries(BOUNDS)) {
    if (typeof schema[exclusive] !== "boolean") continue;
    const bound = schema[inclusive];
    if (schema[exclusive] && bound !== undefined) schema[exclusive] = bound;
    else delete schema[exclusive];
  }
}

/** Draft 3 writes `required: true` on the property itself, as many people still do. */
function gatherRequired(schema: JsonObject, properties: Json | undefined): void {
  if (typeof schema.required === "boolean") delete schema.required;
  const { required = [] } = schema;
  if (!Array.isArray(required)) return;
  const flagged = Object.entries(isJsonObject(properties) ? properties : {})
    .filter(([, property]) => isJsonObject(property) && property.required === true)
    .map(([name]) => name);
  if (required.length + flagged.length > 0) schema.required = [...new Set([...required, ...flagged])];
}

/** Authors mean "or null" by `nullable`, whatever stands beside it. The properties stay where a `$ref` finds them. */
function allowNull(schema: JsonObject): void {
  const isNullable = schema.nullable === true || schema["x-nullable"] === true;
  if (typeof schema.nullable === "boolean") delete schema.nullable;
  if (!isNullable) return;
  if (schema.type !== undefined) schema.type = [...new Set([schema.type, "null"].flat())];
  const strict = Object.entries(schema).filter(([key]) => MAY_REFUSE_NULL.includes(key));
  if (strict.length === 0) return;
  for (const [key] of strict) delete schema[key];
  Object.assign(schema, { if: { type: "null" }, else: Object.fromEntries(strict) });
}

/**
 * A `pattern` as Python, Java and JavaScript without its Unicode mode take it. That mode is kept wherever it can be,
 * because without it an emoji counts as two characters and `\p{L}` means something else.
 */
export function patternOf(written: string): RegExp {
  const body = written.replace(/^\(\?i\)/, "");
  const flags = body === written ? "" : "i";
  const source = body.replace(/\\([wds])-|\\(.)|\(\?P</gis, (token, set?: string, escaped?: string) => {
    if (set) return `\\${set}\\x2d`;
    if (!escaped) return "(?<";
    if (/[ -/:-@[-`{-~]/.test(escaped)) return `\\x${escaped.charCodeAt(0).toString(16)}`;
    return ANCHORS[escaped] ?? token;
  });
  try {
    return new RegExp(source, `${flags}u`);
  } catch (error) {
    // Outside Unicode mode, an escaped letter that JavaScript does not know would silently match the letter.
    if (/\\(?![bBdDsSwWfnrtvck]|x[\da-fA-F]{2}|u[\da-fA-F]{4})[a-zA-Z]/.test(source)) throw error;
    return new RegExp(source, flags);
  }
}
