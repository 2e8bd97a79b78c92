import type { Json, JsonObject } from "../../contract/json.ts";
import { quote } from "../../contract/wording.ts";
import { type Arguments, JSON_TYPE } from "./arguments.ts";
import { type OpenApiDocument, Unsupported } from "./document.ts";
import { type MediaType, requestBodySchema } from "./objects.ts";
import type { SchemaConverter } from "./schemas.ts";

const FORM_TYPE = /^application\/x-www-form-urlencoded\s*(;|$)/i;
const ANY_TYPE = /^(\*|application)\/\*$/;
/** With any of these, a schema says something of the body as a whole, which would not hold for all the arguments. */
const OF_THE_WHOLE =
  /^(\$ref|allOf|anyOf|oneOf|not|if|enum|const|m(in|ax)Properties|patternProperties|propertyNames|dependent.*|unevaluated.*)$/;

export interface Body {
  kind: "json" | "form" | "none";
  /** The argument that is the whole body. Unset, the body's members are arguments themselves. */
  from?: string;
  /** What the body takes besides its declared members. */
  additionalProperties?: Json;
}

interface Parts {
  document: OpenApiDocument;
  schemas: SchemaConverter;
  args: Arguments;
  note(text: string): void;
}

/** Adds an operation's body to its arguments, which must hold its parameters already. */
export function addBody(parts: Parts, method: string, written: Json | undefined): Body {
  const { document, schemas, args, note } = parts;
  if (written === undefined || written === null) return { kind: "none" };
  const { content, description, required } = document.read(requestBodySchema, written, "its requestBody");
  const offered = Object.entries(content ?? {});
  const [chosen] = [/^application\/json$/i, JSON_TYPE, FORM_TYPE, ANY_TYPE].flatMap((pattern) =>
    offered.filter(([type]) => pattern.test(type)),
  );
  if (offered.length === 0) return { kind: "none" };
  if (!chosen) {
    const types = offered.map(([type]) => quote(type)).join(" or ");
    throw new Unsupported(`its body is ${types}, and an http tool sends only JSON and forms`);
  }
  const [type, media] = chosen;
  const schema = schemas.resolved(media?.schema);
  const members = schemas.writableMembers(schema);
  const names = Object.keys(members.properties);
  const isPlain =
    [schema.type ?? "object"].flat().includes("object") && !Object.keys(schema).some((key) => OF_THE_WHOLE.test(key));
  if (method === "GET") {
    if (required) throw new Unsupported("it requires a body, which a GET cannot have");
    if (!isPlain || names.length > 0) note("The optional body is left out: a GET cannot have one.");
    return { kind: "none" };
  }
  const kind = FORM_TYPE.test(type) ? "form" : "json";
  if (kind === "json" && JSON_TYPE.test(type) && type !== "application/json") args.headers.set("content-type", type);
  if (kind === "form") addEncodings(parts, schema, media?.encoding);
  const isOpen = names.length === 0 && schema.additionalProperties !== false;
  if (!isPlain || isOpen || names.some((name) => args.properties.has(name))) {
    const from = args.freeName("body", "request_");
    args.add(from, media?.schema, description, required === true);
    return { kind, from };
  }
  for (const [name, member] of Object.entries(members.properties)) args.add(name, member, undefined, false);
  for (const name of members.required) args.required.add(name);
  const takesMore = members.required.some((name) => !names.includes(String(name)));
  return { kind, additionalProperties: schema.additionalProperties ?? takesMore };
}

/** Adds the encoding of each of a form's fields, where that is not the brackets that an `http` tool would write. */
function addEncodings({ schemas, args }: Parts, schema: JsonObject, stated: MediaType["encoding"]): void {
  const styles = new Map(Object.entries(stated ?? {}));
  const branches = [schema.allOf, schema.anyOf, schema.oneOf].flat().map((branch) => schemas.resolved(branch));
  const fields = [schema, ...branches].flatMap((part) => Object.entries(schemas.writableMembers(part).properties));
  for (const [name, field] of fields) {
    const { style, explode, contentType = "" } = styles.get(name) ?? {};
    const shapes = args.shapesOf(field);
    // With no style, OpenAPI repeats a list's name and writes an object as JSON.
    const unstyled = JSON_TYPE.test(contentType)
      ? "json"
      : shapes.has("array") || shapes.has("object")
        ? "repeat"
        : undefined;
    try {
      const encoding =
        (style ?? explode ?? undefined) === undefined ? unstyled : args.encodingOf({ style, explode }, field);
      if (encoding && encoding !== "brackets") args.encoding.set(name, encoding);
    } catch (error) {
      throw error instanceof Unsupported
        ? new Unsupported(`its form has the field ${quote(name)}, and ${error.message}`)
        : error;
    }
  }
}
