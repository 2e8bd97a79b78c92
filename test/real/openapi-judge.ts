import { Ajv } from "ajv";
import type { ToolRequest } from "../support/tool-server.ts";

// This reads a request as a server written from the OpenAPI file would. It uses none of the runtime's code.

export type Loose = ReturnType<typeof JSON.parse>;
/** `parse` of the `qs` package, which is how Express reads names with brackets. */
export type ParseBrackets = (text: string, options: object) => Loose;

const FORM = "application/x-www-form-urlencoded";

export interface SpecOperation {
  method: string;
  path: string;
  parameters: Loose[];
  requestBody: Loose;
}

export function resolved(root: Loose, value: Loose): Loose {
  if (typeof value?.$ref !== "string") return value;
  const target = value.$ref.split("/").slice(1);
  return resolved(
    root,
    target.reduce((part: Loose, key: string) => part[key], root),
  );
}

export function operationsOf(spec: Loose): SpecOperation[] {
  return Object.entries<Loose>(spec.paths).flatMap(([path, item]) =>
    ["get", "put", "post", "delete", "patch", "head", "options", "trace"]
      .filter((method) => item[method])
      .map((method) => ({
        method: method.toUpperCase(),
        path,
        parameters: [...(item.parameters ?? []), ...(item[method].parameters ?? [])].map((one) => resolved(spec, one)),
        requestBody: resolved(spec, item[method].requestBody),
      })),
  );
}

/** Ajv knows `nullable` only beside a `type`, and refuses an `enum` that repeats a value. */
function plain(spec: Loose, schema: Loose): Loose {
  const value = resolved(spec, schema);
  if (Array.isArray(value)) return value.map((item) => plain(spec, item));
  if (typeof value !== "object" || value === null) return value;
  const entries = Object.entries(value).filter(([key, member]) => key !== "nullable" || typeof member === "object");
  const copy = Object.fromEntries(entries.map(([key, member]) => [key, plain(spec, member)]));
  if (Array.isArray(copy.enum)) copy.enum = [...new Set(copy.enum)];
  return value.nullable === true ? { anyOf: [{ type: "null" }, copy] } : copy;
}

export function createJudge(spec: Loose, parseBrackets: ParseBrackets) {
  const options = { strict: false, validateSchema: false, validateFormats: false, unicodeRegExp: false };
  // In a URL or a form every value is text, which a server converts to the declared type.
  const [exact, fromText] = [new Ajv(options), new Ajv({ ...options, coerceTypes: true })];
  const misfit = (ajv: Ajv, what: string, schema: Loose, value: unknown) => {
    const check = ajv.compile({ properties: { value: plain(spec, schema ?? {}) } });
    return check({ value: structuredClone(value) }) ? [] : [`${what}: ${ajv.errorsText(check.errors)}`];
  };

  /** Each declared field's value by its style, and the names that no field accounts for. */
  function decode(text: string, fields: Loose[]) {
    const pairs = new URLSearchParams(text);
    const unread = new Set(pairs.keys());
    const deep = parseBrackets(text, { depth: 20, arrayLimit: 1000, allowPrototypes: true });
    const values: Record<string, unknown> = {};
    for (const { name, style = "form", explode = style === "form", schema } of fields) {
      const keys = [...unread].filter((key) => key === name || (style === "deepObject" && key.startsWith(`${name}[`)));
      if (keys.length === 0) continue;
      for (const key of keys) unread.delete(key);
      const all = pairs.getAll(name);
      const { type, oneOf = [], anyOf = [] } = plain(spec, schema ?? {});
      const types = [type, ...[...oneOf, ...anyOf].map((branch) => branch.type)].filter((one) => one && one !== "null");
      if (style === "deepObject") values[name] = deep[name];
      else if (all.length === 1 && types.some((one) => one !== "array")) values[name] = all[0];
      else if (!types.includes("array")) values[name] = all.length === 1 ? all[0] : all;
      else values[name] = explode ? all : all[0].split(style === "form" ? "," : style === "pipeDelimited" ? "|" : " ");
    }
    return { values, unread: [...unread] };
  }

  /** What is wrong with a request, and the values that a server would take from it. */
  return function judge(operation: SpecOperation, request: ToolRequest) {
    const [path, query = ""] = request.path.split("?");
    const errors = request.method === operation.method ? [] : [`the method is ${request.method}`];
    const slots = [...operation.path.matchAll(/\{(.+?)\}/g)].map(([, name]) => name);
    const match = new RegExp(`^${operation.path.replaceAll(".", "\\.").replace(/\{.+?\}/g, "([^/]+)")}$`).exec(path);
    if (!match) return { errors: [`the path ${path} is not ${operation.path}`], received: [] };
    const inQuery = decode(
      query,
      operation.parameters.filter((one) => one.in === "query"),
    );
    const places: Record<string, Record<string, unknown>> = {
      path: Object.fromEntries(slots.map((name, index) => [name, decodeURIComponent(match[index + 1])])),
      query: inQuery.values,
    };
    errors.push(...inQuery.unread.map((name) => `the query has the unknown ${name}`));
    for (const { name, in: place, required, schema } of operation.parameters) {
      const value = place === "header" ? request.headers[name.toLowerCase()] : places[place]?.[name];
      if (value !== undefined) errors.push(...misfit(fromText, name, schema, value));
      else if (required) errors.push(`${name} is missing`);
    }

    const type = request.headers["content-type"] ?? "";
    const media = operation.requestBody?.content[type];
    let body = request.body;
    if (type === FORM && media) {
      const fields = Object.entries(resolved(spec, media.schema).properties ?? {});
      const form = decode(
        request.raw,
        fields.map(([name, schema]) => ({ name, schema, ...media.encoding?.[name] })),
      );
      body = form.values;
      errors.push(...form.unread.map((name) => `the form has the unknown ${name}`));
      errors.push(...misfit(fromText, "form", media.schema, body));
    } else if (request.raw === "") {
      if (operation.requestBody?.required) errors.push("the body is missing");
    } else if (!media) errors.push(`it takes no body of type ${type}`);
    else errors.push(...misfit(exact, "body", media.schema, body));
    return { errors, received: [places.path, places.query, body] };
  };
}
