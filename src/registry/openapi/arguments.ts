import { asText, isJsonObject, type Json } from "../../contract/json.ts";
import { quote } from "../../contract/wording.ts";
import type { Encoding } from "../../definitions/tool.ts";
import { Unsupported } from "./document.ts";
import type { Parameter, Styled } from "./objects.ts";
import type { SchemaConverter } from "./schemas.ts";

export const JSON_TYPE = /^application\/([\w.-]+\+)?json\s*(;|$)/i;
/** OpenAPI says to ignore the first three as parameters. The runtime sends the others by itself. */
const OWN_HEADERS =
  /^(accept|content-type|authorization|content-length|host|user-agent|idempotency-key|x-correlation-id|traceparent)$/;
const SEPARATED = new Map<string, Encoding>([
  ["form", "comma"],
  ["spaceDelimited", "space"],
  ["pipeDelimited", "pipe"],
]);
/** The levels of `oneOf` and the like that are searched for a value's type. */
const MAX_TYPE_DEPTH = 4;

/** The arguments of a tool as they are gathered from an operation. Their schemas are still OpenAPI's. */
export class Arguments {
  readonly properties = new Map<string, Json>();
  readonly required = new Set<Json>();
  readonly query: string[] = [];
  readonly encoding = new Map<string, Encoding>();
  readonly headers = new Map<string, string>();
  readonly #schemas: SchemaConverter;
  readonly #note: (text: string) => void;

  constructor(schemas: SchemaConverter, note: (text: string) => void) {
    this.#schemas = schemas;
    this.#note = note;
  }

  add(name: string, schema: Json | undefined, description: string | undefined, isRequired: boolean): void {
    this.properties.set(name, description && isJsonObject(schema) ? { ...schema, description } : (schema ?? {}));
    if (isRequired) this.required.add(name);
  }

  /** The name itself if no argument has it yet. */
  freeName(name: string, prefix: string): string {
    return this.properties.has(name) ? this.freeName(prefix + name, prefix) : name;
  }

  addParameters(parameters: Parameter[]): void {
    for (const parameter of parameters.flatMap((written) => this.#spread(written))) this.#addParameter(parameter);
  }

  /** An optional parameter that cannot be sent is left out by itself. A required one takes its operation with it. */
  #addParameter(parameter: Parameter): void {
    try {
      if (parameter.in === "query") this.#addQuery(parameter);
      else if (parameter.in === "header") this.#addHeader(parameter);
      else if (parameter.in === "cookie") throw new Unsupported("an argument cannot go in a cookie");
    } catch (error) {
      if (!(error instanceof Unsupported)) throw error;
      const subject = `${parameter.in} parameter ${quote(parameter.name)}`;
      if (parameter.required) throw new Unsupported(`it requires the ${subject}, but ${error.message}`);
      this.#note(`The optional ${subject} is left out: ${error.message}.`);
    }
  }

  /** Gives the slot's name in the tool, which differs from the file's where a query parameter has that too. */
  addSlot(name: string, parameter: Parameter | undefined): string {
    const { style, content, description, schema = { type: "string" } } = parameter ?? {};
    const shapes = this.shapesOf(schema);
    if ((style ?? "simple") !== "simple" || content || (shapes.size > 0 && !shapes.has("scalar")))
      throw new Unsupported(`its path parameter ${quote(name)} is not a plain value`);
    const slot = this.freeName(name.replace(/[^\w.-]/g, "_"), "path_");
    this.add(slot, schema, description, true);
    return slot;
  }

  /** What a value can be, as far as its schema says. */
  shapesOf(written: Json | undefined, depth = 0): Set<"scalar" | "array" | "object"> {
    const { type, properties, items, allOf, anyOf, oneOf } = this.#schemas.resolved(written);
    const types = [type ?? (properties && "object") ?? (items && "array") ?? []].flat().filter((one) => one !== "null");
    const branches = depth < MAX_TYPE_DEPTH && types.length === 0 ? [allOf, anyOf, oneOf].flat() : [];
    return new Set([
      ...types.map((one) => (one === "array" || one === "object" ? one : ("scalar" as const))),
      ...branches.flatMap((branch) => (branch ? [...this.shapesOf(branch, depth + 1)] : [])),
    ]);
  }

  /** How a query parameter or a form's field is written. Undefined for a plain value, which is the same in any style. */
  encodingOf({ style, explode }: Styled, schema: Json | undefined): Encoding | undefined {
    const shapes = this.shapesOf(schema);
    if (!shapes.has("array") && !shapes.has("object")) return undefined;
    if (style === "deepObject") return "brackets";
    const separated = SEPARATED.get(style ?? "form");
    const holdsObjects = shapes.has("object") || this.shapesOf(this.#schemas.resolved(schema).items).has("object");
    if (separated && !holdsObjects) return (explode ?? separated === "comma") ? "repeat" : separated;
    throw new Unsupported(`it holds ${holdsObjects ? "an object" : "a list"} in the style ${quote(style ?? "form")}`);
  }

  /** In OpenAPI's default style, each member of an object in the query is a parameter of its own. */
  #spread(parameter: Parameter): Parameter[] {
    const { style, explode, required } = parameter;
    if (parameter.in !== "query" || (style ?? "form") !== "form" || explode === false) return [parameter];
    const members = this.#schemas.writableMembers(this.#schemas.resolved(parameter.schema));
    const spread = Object.entries(members.properties).map(
      ([name, schema]): Parameter => ({
        name,
        in: "query",
        schema,
        required: required && members.required.includes(name),
      }),
    );
    return spread.length > 0 ? spread : [parameter];
  }

  #addQuery(parameter: Parameter): void {
    const { name, description, required } = parameter;
    const [type, media] = Object.entries(parameter.content ?? {})[0] ?? [];
    const schema = parameter.schema ?? media?.schema;
    if (this.properties.has(name)) throw new Unsupported("another parameter has that name");
    const encoding = type && JSON_TYPE.test(type) ? "json" : this.encodingOf(parameter, schema);
    if (encoding && encoding !== "repeat") this.encoding.set(name, encoding);
    this.add(name, schema, description, required === true);
    this.query.push(name);
  }

  /** A header is sent only where the file requires it and leaves no choice. */
  #addHeader({ name, required, schema }: Parameter): void {
    if (OWN_HEADERS.test(name.toLowerCase())) return;
    const { const: constant, enum: choices, default: usual } = this.#schemas.resolved(schema);
    const value = constant ?? (Array.isArray(choices) && choices.length === 1 ? choices[0] : usual);
    if (!required || value === undefined || value === null)
      throw new Unsupported("an argument cannot go in a header (--header gives it a fixed value)");
    this.headers.set(name.toLowerCase(), asText(value));
  }
}
