import { isJsonObject, type Json, type JsonObject } from "../../contract/json.ts";
import { quote } from "../../contract/wording.ts";
import { patternOf, standardized } from "../../policy/schema-dialects.ts";
import { isReference, type OpenApiDocument, Unsupported } from "./document.ts";

/** The most schemas in one tool. A model could not take in more. */
const MAX_SCHEMAS = 10_000;
/** Deeper than this, what a `$ref` points to goes under `$defs`, so that a chain of them does not nest too deep. */
const MAX_INLINE_DEPTH = 8;
/** A schema with no parts and no more characters than this is written out wherever it is used. */
const MAX_REPEATED_LENGTH = 500;

const ONE_SCHEMA = new Set(
  "items additionalItems additionalProperties unevaluatedItems unevaluatedProperties propertyNames contains not if then else".split(
    " ",
  ),
);
const LIST_OF_SCHEMAS = new Set(["allOf", "anyOf", "oneOf", "prefixItems"]);
const NAMED_SCHEMAS = new Set(["properties", "patternProperties", "dependentSchemas"]);
/** Any other keyword, such as `example`, `xml` or `x-…`, neither checks a value nor helps a model to write one. */
const KEPT_AS_WRITTEN =
  /^(type|enum|const|format|pattern|required|dependentRequired|multipleOf|uniqueItems|(min|max)(imum|Length|Items|Properties|Contains)|exclusiveM(in|ax)imum|description|default|deprecated)$/;
const ANNOTATIONS = new Set(["description", "default", "deprecated"]);

/** Turns the schemas of one operation into JSON Schema that stands alone. */
export class SchemaConverter {
  readonly #document: OpenApiDocument;
  readonly #note: (text: string) => void;
  readonly #uses = new Map<string, number>();
  /** The name under `$defs` of each `$ref` that is not written out in place. */
  readonly #names = new Map<string, string>();
  #count = 0;

  constructor(document: OpenApiDocument, note: (text: string) => void) {
    this.#document = document;
    this.#note = note;
  }

  /**
   * The schema of a tool's arguments. It is a plain object, because model servers refuse a `oneOf` at the top. What is
   * used twice, and so what is recursive, goes under `$defs`, so that the result grows only as the file does.
   */
  convert(properties: ReadonlyMap<string, Json>, required: Iterable<Json>, additional: Json): JsonObject {
    this.#countUses([...properties.values(), additional]);
    const names = [...required];
    const converted = {
      type: "object",
      properties: Object.fromEntries([...properties].map(([name, schema]) => [name, this.#convert(schema, 1)])),
      ...(names.length > 0 && { required: names }),
      additionalProperties: this.#convert(additional, 1),
    };
    const definitions: [string, Json][] = [];
    // A Map's iterator also visits what is added on the way.
    for (const [reference, name] of this.#names) definitions.push([name, this.#convert(this.#target(reference), 1)]);
    const whole = definitions.length > 0 ? { ...converted, $defs: Object.fromEntries(definitions) } : converted;
    return standardized(whole, "2020-12");
  }

  /** The schema itself, or what its `$ref` points to if nothing beside that narrows it. */
  resolved(schema: Json | undefined): JsonObject {
    if (!isReference(schema)) return isJsonObject(schema) ? schema : {};
    const { $ref, ...siblings } = schema;
    const target = this.#target($ref);
    return isJsonObject(target) && !this.#narrows(siblings) ? { ...target, ...annotationsIn(siblings) } : schema;
  }

  /** An object's members, less those that only replies have. */
  writableMembers({ properties, required }: JsonObject): { properties: JsonObject; required: Json[] } {
    const members = Object.entries(isJsonObject(properties) ? properties : {});
    const isReadOnly = (member: Json) =>
      isJsonObject(member) && (member.readOnly === true || this.resolved(member).readOnly === true);
    const readOnly = new Set<Json>(members.flatMap(([name, member]) => (isReadOnly(member) ? [name] : [])));
    return {
      properties: Object.fromEntries(members.filter(([name]) => !readOnly.has(name))),
      required: (Array.isArray(required) ? required : []).filter((name) => !readOnly.has(name)),
    };
  }

  #target(reference: string): Json {
    const target = this.#document.follow(reference);
    // The parser follows a chain of references to its end, unless it is a loop or leaves the file.
    if (isReference(target))
      throw new Unsupported(`the $ref ${quote(target.$ref)} is a loop, or leads out of the file`);
    return target;
  }

  #countUses(pending: Json[]): void {
    for (const schema of pending) {
      if (!isJsonObject(schema)) continue;
      this.#spend();
      for (const part of partsOf({ ...schema, properties: this.writableMembers(schema).properties }))
        pending.push(part);
      if (!isReference(schema)) continue;
      const uses = this.#uses.get(schema.$ref) ?? 0;
      this.#uses.set(schema.$ref, uses + 1);
      if (uses === 0) pending.push(this.#target(schema.$ref));
    }
  }

  #spend(): void {
    if (++this.#count > MAX_SCHEMAS)
      throw new Unsupported(`its arguments take over ${MAX_SCHEMAS} schemas to describe`);
  }

  #convert(schema: Json, depth: number): Json {
    if (Array.isArray(schema)) return schema.map((item) => this.#convert(item, depth));
    if (!isJsonObject(schema)) return schema ?? {};
    if (schema.$dynamicRef !== undefined) throw new Unsupported("one of its schemas has a $dynamicRef");
    const converted = isReference(schema) ? this.#convertReference(schema, depth) : this.#convertObject(schema, depth);
    return schema.nullable === true ? orNull(converted) : converted;
  }

  #convertReference({ $ref, ...siblings }: JsonObject & { $ref: string }, depth: number): JsonObject {
    const target = this.#target($ref);
    const isSmall =
      !isJsonObject(target) || (partsOf(target).length === 0 && JSON.stringify(target).length <= MAX_REPEATED_LENGTH);
    const isInPlace = isSmall || (this.#uses.get($ref) === 1 && depth <= MAX_INLINE_DEPTH);
    const pointed = isInPlace ? this.#convert(target, depth + 1) : { $ref: `#/$defs/${this.#nameOf($ref)}` };
    if (isJsonObject(pointed) && !this.#narrows(siblings)) return { ...pointed, ...annotationsIn(siblings) };
    return { allOf: [pointed, this.#convertObject(siblings, depth + 1)] };
  }

  #convertObject(schema: JsonObject, depth: number): JsonObject {
    const writable = this.writableMembers(schema);
    const within = (part: Json) => this.#convert(part, depth + 1);
    const members = Object.entries(schema).flatMap(([key, written]): [string, Json][] => {
      if (key === "required" && Array.isArray(written))
        return writable.required.length > 0 ? [[key, writable.required]] : [];
      if (written === null && key !== "const") return [];
      if (key === "pattern" && !isReadablePattern(written)) {
        this.#note(`The pattern ${quote(String(written))} is not checked: JavaScript cannot read it.`);
        return [];
      }
      // Stripe's file lists a value twice, which JSON Schema forbids.
      if (key === "enum" && Array.isArray(written)) return [[key, [...new Set(written)]]];
      if (KEPT_AS_WRITTEN.test(key)) return [[key, written]];
      if (ONE_SCHEMA.has(key) || LIST_OF_SCHEMAS.has(key)) return [[key, within(written)]];
      if (!NAMED_SCHEMAS.has(key) || !isJsonObject(written)) return [];
      const named = Object.entries(key === "properties" ? writable.properties : written);
      return [[key, Object.fromEntries(named.map(([name, part]) => [name, within(part)]))]];
    });
    return Object.fromEntries(members);
  }

  #narrows(siblings: JsonObject): boolean {
    const checks = (key: string) => KEPT_AS_WRITTEN.test(key) && !ANNOTATIONS.has(key);
    return this.#document.is31 && (Object.keys(siblings).some(checks) || partsOf(siblings).length > 0);
  }

  #nameOf(reference: string): string {
    const known = this.#names.get(reference);
    if (known) return known;
    const base = reference.replace(/.*\//s, "").replace(/[^A-Za-z0-9.-]+/g, "_") || "schema";
    const name = [...this.#names.values()].includes(base) ? `${base}__${this.#names.size}` : base;
    this.#names.set(reference, name);
    return name;
  }
}

/** The schemas directly within a schema. */
function partsOf(schema: JsonObject): Json[] {
  return Object.entries(schema).flatMap(([key, value]) => {
    if (ONE_SCHEMA.has(key) || LIST_OF_SCHEMAS.has(key)) return value;
    return NAMED_SCHEMAS.has(key) && isJsonObject(value) ? Object.values(value) : [];
  });
}

function annotationsIn(schema: JsonObject): JsonObject {
  return Object.fromEntries(Object.entries(schema).filter(([key]) => ANNOTATIONS.has(key)));
}

/** OpenAPI 3.0's `nullable`, in the words that models know. */
function orNull(schema: JsonObject): JsonObject {
  if (["$ref", "allOf", "anyOf", "oneOf", "not", "const"].some((key) => key in schema)) {
    const { description, ...rest } = schema;
    return { ...(description !== undefined && { description }), anyOf: [rest, { type: "null" }] };
  }
  return {
    ...schema,
    ...(schema.type !== undefined && { type: [...new Set([schema.type, "null"].flat())] }),
    ...(Array.isArray(schema.enum) && { enum: [...new Set([...schema.enum, null])] }),
  };
}

function isReadablePattern(pattern: Json): boolean {
  try {
    return typeof pattern === "string" && patternOf(pattern) instanceof RegExp;
  } catch {
    return false;
  }
}
