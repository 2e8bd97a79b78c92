import { merge } from "../contract/merge.ts";
import type { Durability, Mode, Status } from "../contract/vocabulary.ts";
import type { Queryable } from "./database.ts";
import type { RunInputs } from "./inputs.ts";
import { countRows, type Page, type PageRequest, type Period, readPage } from "./pages.ts";
import { placeOf, type Store } from "./store.ts";
import { fromStored, toStored } from "./stored-text.ts";

/** These fields of a run never change, and outlive its erasure. */
export interface RunIdentity {
  id: string;
  tenant: string;
  invocation_id: string;
  request_digest: string;
  correlation_id: string;
  causation_id: string | null;
  agent_id: string;
  agent_version: string;
  mode: Mode;
  durability: Durability;
  trace_id: string;
  thread_id: string | null;
  turn: number | null;
  parent_id: string | null;
  created_at: Date;
}

export interface RunRow extends RunIdentity {
  revision: number;
  seq: number;
  head: string;
  status: Status;
  owner: string | null;
  moves: number;
  /** What a replica must offer to run it. */
  needs: string[];
  /** These two are null for a run with no attachments and a small input. `weightOf` says what a weight is. */
  weight: number | null;
  listed_weight: number | null;
  ended_at: Date | null;
  erased_at: Date | null;
  receipt: string | null;
}

export interface NewRun {
  identity: RunIdentity;
  subjectId: string | null;
  needs: string[];
  callbackUrl: string | undefined;
  maxQueued: number;
  inputs?: RunInputs;
}

const CALLER_TEXT = ["tenant", "invocation_id", "correlation_id", "causation_id", "agent_id", "thread_id"] as const;

/** A run in format 2 has this need, which older replicas do not offer. No `RunRow` shows it. */
export const FORMAT_2 = "format:2";

export const RUN_COLUMNS = `id, revision, seq, head, status, owner, moves, created_at, ended_at, erased_at, tenant,
  invocation_id, request_digest, correlation_id, causation_id, agent_id, agent_version, mode, durability, trace_id,
  thread_id, turn, parent_id, receipt, weight, listed_weight, array_remove(needs, '${FORMAT_2}') as needs`;

function convertText<Run extends RunIdentity>(run: Run, convert: (text: string) => string): Run {
  for (const column of CALLER_TEXT) {
    const text = run[column];
    if (text !== null) run[column] = convert(text);
  }
  return run;
}

export function newRunFields({ identity, subjectId, needs, maxQueued }: NewRun): Record<string, unknown> {
  const subject_id = subjectId === null ? null : toStored(subjectId);
  return merge(convertText({ ...identity }, toStored), { subject_id, needs, max_queued: maxQueued });
}

export async function queryRuns(database: Queryable, sql: string, parameters: unknown[]): Promise<RunRow[]> {
  const rows = await database.query<RunRow>(sql, parameters);
  return rows.map((row) => convertText(row, fromStored));
}

function selectRuns({ database }: Store, where: string, parameters: unknown[]): Promise<RunRow[]> {
  return queryRuns(database, `select ${RUN_COLUMNS} from synedrix.runs where ${where}`, parameters);
}

export async function findRun(store: Store, tenant: string, invocationId: string): Promise<RunRow | undefined> {
  const [run] = await selectRuns(store, "tenant = $1 and invocation_id = $2", [tenant, invocationId].map(toStored));
  return run;
}

export function readRuns(store: Store, ids: readonly string[]): Promise<RunRow[]> {
  return selectRuns(store, "id = any($1::uuid[])", [ids]);
}

export async function readRun(store: Store, id: string): Promise<RunRow> {
  const [run] = await selectRuns(store, "id = $1", [id]);
  if (!run) throw new Error(`run ${id} is missing from the database`);
  return run;
}

export async function findLastTurn(store: Store, tenant: string, threadId: string): Promise<RunRow | undefined> {
  const where = "tenant = $1 and thread_id = $2 order by turn desc limit 1";
  const [run] = await selectRuns(store, where, [tenant, threadId].map(toStored));
  return run;
}

/** Gives the thread's earlier turns that have not been erased, oldest first. */
export async function readEarlierTurns(store: Store, run: RunIdentity): Promise<RunRow[]> {
  if (run.thread_id === null || run.parent_id === null) return [];
  const where = "tenant = $1 and thread_id = $2 and turn < $3 and erased_at is null order by turn";
  return selectRuns(store, where, [toStored(run.tenant), toStored(run.thread_id), run.turn]);
}

const RUN_FILTERS = ["status", "agent_id", "correlation_id", "subject_id", "thread_id"] as const;
export type RunFilter = Partial<Record<(typeof RUN_FILTERS)[number], string>> & Period;

function selectionOfRuns(tenant: string, filter: RunFilter) {
  const equal = { tenant, ...Object.fromEntries(RUN_FILTERS.map((column) => [column, filter[column]])) };
  return { table: "runs" as const, equal, from: filter.from, to: filter.to };
}

export function countRuns({ database }: Store, tenant: string, filter: RunFilter): Promise<number> {
  return countRows(database, selectionOfRuns(tenant, filter));
}

export async function listRuns(
  { database }: Store,
  tenant: string,
  filter: RunFilter,
  page: PageRequest,
): Promise<Page<RunRow>> {
  const found = await readPage<RunRow>(database, { ...selectionOfRuns(tenant, filter), columns: RUN_COLUMNS }, page);
  return { ...found, items: found.items.map((row) => convertText(row, fromStored)) };
}

export async function readRevisions({ database }: Store, ids: readonly string[]) {
  const sql = `select id, revision, status, (select max(t.id) from synedrix.tokens t where run_id = r.id) as last_token
    from synedrix.runs r where id = any($1::uuid[])`;
  return database.query<Pick<RunRow, "id" | "revision" | "status"> & { last_token: number | null }>(sql, [ids]);
}

export async function readCallback({ database, codec }: Store, runId: string): Promise<string | undefined> {
  const sql = "select callback from synedrix.runs where id = $1";
  const [row] = await database.query<{ callback: Buffer | null }>(sql, [runId]);
  return row?.callback ? JSON.parse(codec.open(row.callback, placeOf.callback(runId))) : undefined;
}

export async function replaceCallback({ database, codec }: Store, runId: string, url: string): Promise<void> {
  const sealed = codec.seal(JSON.stringify(url), placeOf.callback(runId));
  await database.query("select synedrix.replace_callback($1, $2)", [runId, sealed]);
}
