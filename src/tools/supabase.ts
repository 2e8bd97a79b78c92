import { z } from "zod";
import { asText, isScalar, type Json, type JsonObject, jsonObjectSchema, stringifyJson } from "../contract/json.ts";
import type { ToolOfKind } from "../definitions/tool.ts";
import type { HttpClient } from "../outbound/http.ts";
import { attempt, probing } from "./attempt.ts";
import { ask, type HttpService, replyIn, urlUnder } from "./http-service.ts";
import { cutAt, failed, succeeded, ToolError } from "./outcome.ts";
import { shapeOf } from "./shape.ts";
import type { Tool, ToolRequest } from "./tool.ts";
import { encode } from "./url-template.ts";

const MAX_LIST_VALUES = 100;
/** Room in a result for what goes around its rows. */
const FRAME_BYTES = 128;
/** A column of such a name must be quoted, or PostgREST takes it for a parameter of its own. */
const RESERVED = new Set(["select", "order", "limit", "offset", "and", "or", "not", "columns", "on_conflict"]);

const rowsSchema = z.array(jsonObjectSchema);

export function supabaseTool(name: string, definition: ToolOfKind<"supabase">, http: HttpClient): Tool {
  const { table, columns, api_key: key, limit } = definition;
  const open = (definition.filters ?? columns).filter(
    (column) => column !== "offset" && !Object.hasOwn(definition.fixed_args, column),
  );
  const shape = shapeOf(definition, {
    description: `Reads rows of ${table}: ${columns.join(", ")}.`,
    parameters: parametersFor(open),
  });
  const endpoint = urlUnder(definition.url.replace(/\/rest\/v1\/*$/, ""), `/rest/v1/${encode(table)}`);
  const urlWith = (...more: [string, string][]) => {
    const pairs = [...endpoint.searchParams, ["select", columns.map(columnName).join(",")], ...more];
    if (definition.order) pairs.push(["order", definition.order]);
    return new URL(`?${pairs.map((pair) => pair.map(encode).join("=")).join("&")}`, endpoint).href;
  };
  const service: HttpService = {
    subject: `The tool "${name}" (Supabase)`,
    timeoutMs: definition.timeout_ms,
    http,
    headers: {
      accept: "application/json",
      ...(key && { apikey: key }),
      // The `sb_` keys are not JWTs, and are refused as bearer tokens.
      ...(key && !key.startsWith("sb_") && { authorization: `Bearer ${key}` }),
      ...(definition.schema && { "accept-profile": definition.schema }),
    },
    hint: hintFor,
  };

  const read = async (request: ToolRequest) => {
    const { offset = 0, ...chosen } = request.arguments;
    if (typeof offset !== "number" || !Number.isSafeInteger(offset) || offset < 0) {
      return failed('The argument "offset" must be a whole number, 0 or more.');
    }
    const unknown = Object.keys(chosen).some(
      (column) => !open.includes(column) && !Object.hasOwn(request.fixed, column),
    );
    if (unknown) return failed(`Nothing was read: the only arguments are ${[...open, "offset"].join(", ")}.`);
    const filters = Object.entries({ ...chosen, ...request.fixed }).map(filterOf);
    const rowsFrom = async (first: number, count: number) => {
      const url = urlWith(...filters, ["limit", String(count)], ["offset", String(first)]);
      return replyIn(service, await ask(service, request, { method: "GET", url }), rowsSchema);
    };
    // One row more than a page shows that there is a next page. A count would read every row that matches.
    const rows = await rowsFrom(offset, limit + 1);
    if (rows.length === 0) {
      return succeeded(
        `${service.subject} found no rows. Values must match exactly, and row-level security may hide some.`,
      );
    }
    // A project can cap its replies below that, so a short reply does not yet show that the rows have ended.
    const hasMore = rows.length > limit || (await rowsFrom(offset + rows.length, 1)).length > 0;
    return succeeded(pageOf(definition, rows.slice(0, limit), offset, hasMore));
  };

  return {
    available: true,
    shape: () => shape,
    run: (request) => attempt(service, request, read),
    probe: probing(service, async (context) => {
      await replyIn(service, await ask(service, context, { method: "GET", url: urlWith(["limit", "0"]) }), rowsSchema);
    }),
  };
}

function parametersFor(columns: string[]): JsonObject {
  const scalars = [{ type: "string" }, { type: "number" }, { type: "boolean" }];
  const match = {
    description: "Only rows with exactly this value, or with one of a list of values.",
    anyOf: [...scalars, { type: "array", items: { anyOf: scalars }, minItems: 1, maxItems: MAX_LIST_VALUES }],
  };
  const offset = { type: "integer", minimum: 0, description: "Rows to skip: the next_offset of the last result." };
  const properties = { ...Object.fromEntries(columns.map((column) => [column, match])), offset };
  return { type: "object", properties, additionalProperties: false };
}

const quoted = (text: string) => `"${text.replace(/["\\]/g, "\\$&")}"`;

function columnName(column: string): string {
  return /^\w+$/.test(column) && !RESERVED.has(column) ? column : quoted(column);
}

/** After `eq.` PostgREST takes the rest as the value, quotes and all. Only in a list are values quoted. */
function filterOf([column, value]: [string, Json]): [string, string] {
  const values = Array.isArray(value) ? value : [value];
  // Postgres has no NUL in text, and a driver that stopped at one would match another value.
  const isValue = (item: Json) => isScalar(item) && !asText(item).includes("\0");
  if (values.length > MAX_LIST_VALUES || !values.every(isValue)) {
    throw new ToolError(
      "failed",
      `Nothing was read: "${column}" must be text, a number, a boolean, or a list of at most ${MAX_LIST_VALUES} of them.`,
    );
  }
  const condition = Array.isArray(value)
    ? `in.(${value.map((item) => quoted(asText(item))).join(",")})`
    : `eq.${asText(value)}`;
  return [columnName(column), condition];
}

/** A page has as many whole rows as fit, so that the next page starts at the first row not shown. */
function pageOf(definition: ToolOfKind<"supabase">, rows: JsonObject[], offset: number, hasMore: boolean): string {
  let room = definition.max_result_bytes - FRAME_BYTES;
  const firstOver = rows.findIndex((row) => {
    room -= Buffer.byteLength(stringifyJson(row)) + 1;
    return room < 0;
  });
  const shown = firstOver < 0 ? rows : rows.slice(0, Math.max(firstOver, 1));
  const next = offset + shown.length;
  const more = hasMore || shown.length < rows.length;
  const paging = more && { note: "There are more rows.", next_offset: next };
  return cutAt(stringifyJson({ ...paging, rows: shown }), definition.max_result_bytes);
}

function hintFor(status: number, errorBody: string): string | undefined {
  if (errorBody.includes('"42501"')) return "Grant select on the table to the role of its api_key.";
  if (errorBody.includes('"42703"')) return "Check its columns, filters, order and fixed_args against the table.";
  if (errorBody.includes('"22P02"')) return "A value is not of its column's type.";
  if (status === 401 || status === 403) return "Check its api_key.";
  if (status === 404) return "Check its table and schema, and that its url is the project's.";
  return status === 406 ? "Add its schema to the Data API's exposed schemas." : undefined;
}
