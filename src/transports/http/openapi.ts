import swagger from "@fastify/swagger";
import type { FastifyInstance } from "fastify";
import { jsonSchemaTransform, jsonSchemaTransformObject } from "fastify-type-provider-zod";
import { Document, isScalar, visit } from "yaml";
import { isJsonObject, type Json, type JsonObject } from "../../contract/json.ts";

const DESCRIPTION = `Runs governed LangGraph.js agents. A refusal is an RFC 9457 problem with a \`code\`, and changes nothing.
Request bodies are shown in their clean form. The forms that n8n sends, such as lists and numbers as text, are taken too.`;

const SCHEMAS = "#/components/schemas/";
/** The generator writes each named schema twice: as a reply, and with this suffix as a request. */
const REQUEST_SUFFIX = /Input$/;
const PROBLEM = { schema: { $ref: `${SCHEMAS}Problem` } };
const REFUSAL = {
  description: "A refusal. It is `application/json` unless `Accept` names `application/problem+json`.",
  headers: {
    "Retry-After": { description: "With 429 and 503: the seconds to wait.", schema: { type: "integer" as const } },
  },
  content: { "application/json": PROBLEM, "application/problem+json": PROBLEM },
};

/** Call it before adding routes: the document is made from their schemas. */
export async function describeApi(app: FastifyInstance): Promise<void> {
  await app.register(swagger, {
    openapi: {
      openapi: "3.1.0",
      info: {
        title: "synedrix-agent-runtime",
        version: "1",
        description: DESCRIPTION,
        license: { name: "MIT", identifier: "MIT" },
      },
      servers: [{ url: "http://127.0.0.1:8765" }],
      components: { securitySchemes: { key: { type: "http", scheme: "bearer" } }, responses: { Refusal: REFUSAL } },
      security: [{ key: [] }],
    },
    transform: jsonSchemaTransform,
    transformObject: jsonSchemaTransformObject,
  });
}

/** Rewrites `anyOf: [X, null]` as X with two types, where X says nothing that null would break. */
function withNullAsType(node: JsonObject): JsonObject {
  const { anyOf, ...rest } = node;
  const [first, second, third] = Array.isArray(anyOf) ? anyOf : [];
  if (third || !isJsonObject(first) || !isJsonObject(second) || second.type !== "null") return node;
  if (typeof first.type !== "string" || "enum" in first || "const" in first) return node;
  return { ...first, type: [first.type, "null"], ...rest };
}

/** Drops what the generator spells out and no reader needs, and gives each operation its refusal. */
function tidy(_key: string, node: Json): Json {
  if (!isJsonObject(node)) return node;
  if (node.minimum === Number.MIN_SAFE_INTEGER) delete node.minimum;
  if (node.maximum === Number.MAX_SAFE_INTEGER) delete node.maximum;
  if (node.format === "date-time") delete node.pattern;
  if (node.in && node.required === false) delete node.required;
  if (node.operationId && isJsonObject(node.responses)) {
    node.responses.default = { $ref: "#/components/responses/Refusal" };
  }
  return withNullAsType(node);
}

/** Keeps whichever of a schema's two forms a route refers to, under its plain name. */
function usedSchemas(schemas: JsonObject, paths: Json): JsonObject {
  const routes = JSON.stringify(paths);
  const isRequest = (name: string) => routes.includes(`"${SCHEMAS}${name}Input"`);
  const names = Object.keys(schemas).filter((name) => !REQUEST_SUFFIX.test(name));
  return Object.fromEntries(names.sort().map((name) => [name, schemas[isRequest(name) ? `${name}Input` : name] ?? {}]));
}

function withPlainNames(key: string, value: Json): Json {
  return key === "$ref" && typeof value === "string" ? value.replace(REQUEST_SUFFIX, "") : value;
}

export function openApiYaml(app: FastifyInstance): string {
  const { paths, components, ...head } = JSON.parse(JSON.stringify(app.swagger()), tidy);
  const api = { ...head, paths, components: { ...components, schemas: usedSchemas(components.schemas, paths) } };
  const document = new Document(api, withPlainNames, { aliasDuplicateObjects: false });
  visit(document, {
    Seq(_key, list) {
      list.flow = list.items.every(isScalar);
    },
    Map(_key, map) {
      map.flow = !map.has("description") && !map.has("$ref") && map.items.every(({ value }) => isScalar(value));
    },
  });
  return document.toString({ lineWidth: 120 });
}
