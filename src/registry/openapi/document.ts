import { $RefParser } from "@apidevtools/json-schema-ref-parser";
import type { z } from "zod";
import { ConfigurationError, messageOf } from "../../contract/errors.ts";
import { parseExact } from "../../contract/exact-numbers.ts";
import { isJsonObject, isNestedDeeperThan, type Json, type JsonObject } from "../../contract/json.ts";
import { parseWith } from "../../contract/schema-errors.ts";
import { pathText, quote } from "../../contract/wording.ts";
import { parseYaml } from "../yaml-source.ts";
import { type Root, rootSchema } from "./objects.ts";

const MAX_DOCUMENT_DEPTH = 200;
/** The parser is only ever handed data, and has no means to read a file or a URL. */
const NO_RESOLVERS = { resolve: { external: false, file: false, http: false } } as const;

/** Something that an `http` tool cannot express. Its message says what, and ends a sentence about an operation. */
export class Unsupported extends Error {}

/** An OpenAPI file. A `$ref` is followed only when it is needed, so a broken one costs only the operations that use it. */
export interface OpenApiDocument {
  root: Root;
  /** In 3.1 the keywords beside a `$ref` count. In 3.0 they do not. */
  is31: boolean;
  /** What a `$ref` points to. */
  follow(reference: string): Json;
  /** An object of the file, or what its `$ref` points to, checked against a schema. `what` names it in an error. */
  read<Value>(schema: z.ZodType<Value>, written: unknown, what: string): Value;
}

/** Throws a `ConfigurationError`, which starts with `name`, if the text is not an OpenAPI 3.0 or 3.1 file. */
export async function openDocument(name: string, text: string): Promise<OpenApiDocument> {
  const data = dataIn(name, text);
  const version = String(data.openapi);
  if (data.swagger !== undefined) {
    throw new ConfigurationError(`${name} is Swagger 2.0. Convert it to OpenAPI 3 first, as swagger2openapi does.`);
  }
  // YAML reads `openapi: 3.0` as the number 3.
  if (!/^3(\.[01](\.|$)|$)/.test(version)) {
    const cause = data.openapi === undefined ? 'has no "openapi" key' : `is of version ${quote(version)}`;
    throw new ConfigurationError(`${name} ${cause}. Only OpenAPI 3.0 and 3.1 can be imported.`);
  }
  const references = await new $RefParser().resolve(data, NO_RESOLVERS);

  function follow(reference: string): Json {
    if (!reference.startsWith("#")) {
      throw new Unsupported(`the $ref ${quote(reference)} leads out of the file, and nothing is fetched: bundle it`);
    }
    try {
      const target: unknown = references.get(reference, NO_RESOLVERS);
      // The parser also finds what every object inherits, such as `constructor`.
      if (typeof target !== "function" && target !== Object.prototype) return target as Json;
    } catch {
      // Its own message says no more than the one below.
    }
    throw new Unsupported(`the $ref ${quote(reference)} leads nowhere`);
  }

  function read<Value>(schema: z.ZodType<Value>, written: unknown, what: string): Value {
    const value = isReference(written) ? follow(written.$ref) : written;
    // The parser follows a chain of references to its end, unless it is a loop or leaves the file.
    if (isReference(value)) throw new Unsupported(`the $ref ${quote(value.$ref)} is a loop, or leads out of the file`);
    const result = parseWith(schema, value);
    if (!result.errors) return result.data;
    const [{ path = [], message = "" } = {}] = result.errors;
    throw new Unsupported(`${what} is malformed: ${`${pathText(path)} ${message}`.trim()}`);
  }

  try {
    return { root: read(rootSchema, data, name), is31: version.startsWith("3.1"), follow, read };
  } catch (error) {
    throw new ConfigurationError(`${messageOf(error)}.`, { cause: error });
  }
}

export function isReference(value: unknown): value is JsonObject & { $ref: string } {
  return isJsonObject(value) && typeof value.$ref === "string";
}

function dataIn(name: string, text: string): JsonObject {
  const documents = documentsIn(name, text).filter((value) => value !== null);
  const [data] = documents;
  if (documents.length > 1) throw new ConfigurationError(`${name} holds several YAML documents. Keep only one.`);
  if (!isJsonObject(data))
    throw new ConfigurationError(`${name} is not an OpenAPI file: it holds no JSON or YAML object.`);
  if (isNestedDeeperThan(data, MAX_DOCUMENT_DEPTH))
    throw new ConfigurationError(`${name} is nested over ${MAX_DOCUMENT_DEPTH} deep.`);
  return data;
}

/** JSON is YAML too, but a large file is read a hundred times faster as JSON. YAML's errors name the line of either. */
function documentsIn(name: string, text: string): unknown[] {
  try {
    return [parseExact(text)];
  } catch {
    const errors: string[] = [];
    const sources = parseYaml(text.replace(/\r\n?/g, "\n"), (line, cause) => errors.push(`${name}:${line}: ${cause}`));
    if (errors[0]) throw new ConfigurationError(errors[0].replace("not valid YAML", "not valid JSON or YAML"));
    return sources.map(({ value }) => value);
  }
}
