import { Refusal } from "../contract/errors.ts";
import type { Queryable } from "./database.ts";
import { toStored } from "./stored-text.ts";

export interface PageRequest {
  limit: number;
  cursor?: string;
}

export interface Page<Item> {
  items: Item[];
  next_cursor: string | null;
}

/** The times from `from` up to, but not including, `to`. */
export interface Period {
  from?: Date;
  to?: Date;
}

/** The period is that of `created_at`. */
interface Selection extends Period {
  table: "runs" | "approvals" | "actions" | "stops";
  /** Column names are the runtime's own. Only the values come from a caller. */
  equal: Record<string, string | undefined>;
  /** One more condition, in SQL that holds nothing of a caller's. */
  where?: string;
  /** One more condition, whose values go in through `bind`. */
  whereBound?(bind: (value: unknown) => string): string;
}

interface Listing extends Selection {
  columns: string;
  order?: "asc" | "desc";
}

const MAX_COUNTED_ROWS = 10_000;
const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

export function isUuid(text: string): boolean {
  return UUID.test(text);
}

function badCursor(): Refusal {
  return Refusal.ofFields("invalid_request", [{ path: "cursor", message: "must be a `next_cursor` of this list" }]);
}

function conditionsOf({ equal, from, to, where, whereBound }: Selection, parameters: unknown[]): string[] {
  const conditions = Object.entries(equal).flatMap(([column, value]) =>
    value === undefined ? [] : [`${column} = $${parameters.push(toStored(value))}`],
  );
  if (from) conditions.push(`created_at >= $${parameters.push(from)}`);
  if (to) conditions.push(`created_at < $${parameters.push(to)}`);
  if (whereBound) conditions.push(whereBound((value) => `$${parameters.push(value)}`));
  return where ? [...conditions, where] : conditions;
}

/** Counting stops at a bound, so that it costs the same however long the table is. */
export async function countRows(database: Queryable, selection: Selection): Promise<number> {
  const parameters: unknown[] = [MAX_COUNTED_ROWS];
  const conditions = conditionsOf(selection, parameters).join(" and ");
  const [row] = await database.query<{ count: number }>(
    `select count(*) from (select from synedrix.${selection.table} where ${conditions} limit $1) as counted`,
    parameters,
  );
  return row?.count ?? 0;
}

export function cursorAfter({ created_at, id }: { id: string; created_at: Date }): string {
  return `${created_at.getTime()}_${id}`;
}

/** Pages by creation time and id, so that a page costs the same however long the table is. */
export async function readPage<Row extends { id: string; created_at: Date }>(
  database: Queryable,
  listing: Listing,
  { limit, cursor }: PageRequest,
): Promise<Page<Row>> {
  const { table, columns, order = "desc" } = listing;
  const parameters: unknown[] = [];
  const conditions = conditionsOf(listing, parameters);
  if (cursor !== undefined) {
    const [time = "", id = "", ...rest] = cursor.split("_");
    if (!/^\d{1,14}$/.test(time) || !isUuid(id) || rest.length > 0) throw badCursor();
    const after = `($${parameters.push(new Date(Number(time)))}::timestamptz, $${parameters.push(id)}::uuid)`;
    conditions.push(`(created_at, id) ${order === "asc" ? ">" : "<"} ${after}`);
  }
  const rows = await database.query<Row>(
    `select ${columns} from synedrix.${table} where ${conditions.join(" and ")}
     order by created_at ${order}, id ${order} limit $${parameters.push(limit + 1)}`,
    parameters,
  );
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  return { items: rows.slice(0, limit), next_cursor: last ? cursorAfter(last) : null };
}

/** Pages a list that is already in memory. The cursor is the key of the last item given, so the list may grow. */
export function slicePage<Item>(all: readonly Item[], keyOf: (item: Item) => string, page: PageRequest): Page<Item> {
  const start = page.cursor === undefined ? 0 : all.findIndex((item) => keyOf(item) === page.cursor) + 1;
  if (page.cursor !== undefined && start === 0) throw badCursor();
  const items = all.slice(start, start + page.limit);
  const last = items.at(-1);
  return { items, next_cursor: last !== undefined && start + page.limit < all.length ? keyOf(last) : null };
}
