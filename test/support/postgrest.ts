import { readFile } from "node:fs/promises";
import type { IncomingHttpHeaders } from "node:http";
import { PGlite } from "@electric-sql/pglite";
import { listenOnLoopback, type PlainReply, respond } from "./loopback.ts";

const API_KEY = "sb_publishable_test";
const STATUS_OF_SQLSTATE: Record<string, number> = { "42501": 401 };
const NAME = /^(?:(\w+)|"((?:[^"\\]|\\.)*)")$/;
const LIST_ITEM = /"((?:[^"\\]|\\.)*)"(?=[,)])|([^,)]*)/sy;
const OPERATORS: Record<string, string> = { eq: "=", neq: "<>", gt: ">", lt: "<" };

const refusal = (status: number, code: string, message: string): PlainReply => ({
  status,
  body: { code, message, details: null, hint: null },
});
const unparsable = (text: string) => Object.assign(new Error(`failed to parse (${text})`), { code: "PGRST100" });
const unescaped = (text: string) => text.replace(/\\(.)/gs, "$1");

/**
 * The project at TEST_SUPABASE_URL, or else a stand-in for Supabase's gateway and PostgREST's reads. The stand-in turns
 * them into SQL for an embedded Postgres, which holds postgrest.sql. It caps a reply at `maxRows`, as a project does.
 */
export async function startPostgrest(maxRows = 1000): Promise<{ url: string; apiKey: string; close(): Promise<void> }> {
  const { TEST_SUPABASE_URL: url, TEST_SUPABASE_API_KEY: apiKey = "" } = process.env;
  if (url) return { url, apiKey, close: async () => {} };
  const database = new PGlite();
  await database.exec(await readFile(new URL("postgrest.sql", import.meta.url), "utf8"));
  const server = await listenOnLoopback(async ({ url = "", method, headers }, response) => {
    if (headers.apikey !== API_KEY) return respond(response, { status: 401, body: { message: "Invalid API key" } });
    if (headers.authorization) return respond(response, refusal(401, "PGRST301", "Expected 3 parts in JWT"));
    if (method !== "GET") return respond(response, refusal(401, "42501", "permission denied"));
    if ((headers["accept-profile"] ?? "public") !== "public")
      return respond(response, refusal(406, "PGRST106", "Invalid schema"));
    const reply = await read(database, new URL(url, "http://localhost"), headers, maxRows).catch(({ code, message }) =>
      code === "42P01"
        ? refusal(404, "PGRST205", "Could not find the table in the schema cache")
        : refusal(STATUS_OF_SQLSTATE[code] ?? 400, code, message),
    );
    respond(response, reply);
  });
  return { url: server.url, apiKey: API_KEY, close: () => server.close().then(() => database.close()) };
}

async function read(database: PGlite, url: URL, headers: IncomingHttpHeaders, maxRows: number): Promise<PlainReply> {
  const table = /^\/rest\/v1\/(\w+)$/.exec(url.pathname)?.[1];
  if (!table) return { status: 404, body: { message: "no Route matched with those values" } };
  const query = url.searchParams;
  const filters = [...query].filter(([key]) => !["select", "order", "limit", "offset"].includes(key));
  const from = `from "${table}" where ${["true", ...filters.map(conditionOf)].join(" and ")}`;
  const columns = query.get("select")?.split(",").map(identifier).join() ?? "*";
  const order = query.get("order")?.replace(/\.(asc|desc)/g, " $1") ?? "1";
  const [offset, limit] = [Number(query.get("offset") ?? 0), Math.min(Number(query.get("limit") ?? maxRows), maxRows)];
  const { rows } = await database.query<{ body: string; shown: number; total: number }>(
    `select coalesce(json_agg(page), '[]')::text as body, count(*)::int as shown, (select count(*)::int ${from}) as total
     from (select ${columns} ${from} order by ${order} limit ${limit} offset ${offset}) page`,
  );
  const { body = "", shown = 0, total = 0 } = rows[0] ?? {};
  const counted = headers.prefer === "count=exact";
  if (counted && offset > total) return refusal(416, "PGRST103", "Requested range not satisfiable");
  const range = `${shown ? `${offset}-${offset + shown - 1}` : "*"}/${counted ? total : "*"}`;
  return {
    status: counted && shown < total ? 206 : 200,
    body,
    headers: { "content-type": "application/json", "content-range": range },
  };
}

function identifier(text: string): string {
  const [, plain, quoted] = NAME.exec(text) ?? [];
  if (!plain && !quoted) throw unparsable(text);
  return `"${plain ?? unescaped(quoted ?? "").replaceAll('"', '""')}"`;
}

function conditionOf([column, filter]: [string, string]): string {
  const literal = (value: string) => `'${value.replaceAll("'", "''")}'`;
  const [, operator = "", value = ""] = /^(\w+)\.(.*)$/s.exec(filter) ?? [];
  if (operator === "in") return `${identifier(column)} in (${itemsOf(value).map(literal).join()})`;
  if (!OPERATORS[operator]) throw unparsable(filter);
  return `${identifier(column)} ${OPERATORS[operator]} ${literal(value)}`;
}

function itemsOf(list: string): string[] {
  const items: string[] = [];
  let position = 0;
  do {
    LIST_ITEM.lastIndex = position + 1;
    const [, quoted, plain = ""] = LIST_ITEM.exec(list) ?? [];
    items.push(quoted === undefined ? plain : unescaped(quoted));
    position = LIST_ITEM.lastIndex;
  } while (list[position] === ",");
  if (list[0] !== "(" || list[position] !== ")") throw unparsable(list);
  return items;
}
