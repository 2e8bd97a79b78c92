import type { ApprovalStatus } from "../contract/envelope.ts";
import { countRows, isUuid, type Page, type PageRequest, type Period, readPage } from "./pages.ts";
import { queryRuns, RUN_COLUMNS, type RunRow } from "./run-rows.ts";
import type { Store } from "./store.ts";
import { toStored } from "./stored-text.ts";

interface ApprovalRow {
  id: string;
  run_id: string;
  created_at: Date;
}

/** All that is known of an approval without its run's journal. */
export interface ListedApprovalRow extends ApprovalRow {
  status: ApprovalStatus;
  expires_at: Date | null;
  agent_id: string | null;
  tool: string | null;
}

export async function findRunOfApproval({ database }: Store, tenant: string, id: string): Promise<RunRow | undefined> {
  if (!isUuid(id)) return undefined;
  const [run] = await queryRuns(
    database,
    `select ${RUN_COLUMNS} from synedrix.runs
     where id = (select run_id from synedrix.approvals where id = $1 and tenant = $2)`,
    [id, toStored(tenant)],
  );
  return run;
}

export interface ApprovalFilter extends Period {
  status?: ApprovalStatus;
  agent_id?: string;
  tool?: string;
  order?: "newest" | "oldest";
  /** Only those that this person can decide. Without `groups`, any need fits. */
  decider?: { digest: string; groups?: string[] };
}

export async function listApprovalRows(
  { database }: Store,
  tenant: string,
  { status, agent_id, tool, from, to, order, decider }: ApprovalFilter,
  page: PageRequest,
): Promise<Page<ListedApprovalRow> & { total: number }> {
  const whereBound =
    decider &&
    ((bind: (value: unknown) => string) => {
      const fits = decider.groups
        ? `(groups is null or groups && ${bind(decider.groups.map(toStored))}::text[])`
        : "true";
      return `${fits} and not coalesce(${bind(decider.digest)} = any(barred), false)`;
    });
  const selection = { whereBound, table: "approvals" as const, equal: { tenant, status, agent_id, tool }, from, to };
  const columns = "id, run_id, created_at, status, expires_at, agent_id, tool";
  const [found, total] = await Promise.all([
    readPage<ListedApprovalRow>(database, { ...selection, columns, order: order === "oldest" ? "asc" : "desc" }, page),
    countRows(database, selection),
  ]);
  return { ...found, total };
}

/** Gives the run id of each approval that is due to expire or escalate, longest due first. */
export async function findExpiredApprovals({ database }: Store, limit: number, offset: number): Promise<string[]> {
  const rows = await database.query<{ run_id: string }>(
    `select run_id from synedrix.approvals where status = 'pending' and (expires_at <= $1 or escalates_at <= $1)
     order by least(expires_at, escalates_at) limit $2 offset $3`,
    [new Date(), limit, offset],
  );
  return rows.map((row) => row.run_id);
}

export function readPendingApprovalRows({ database }: Store, runId: string): Promise<ApprovalRow[]> {
  const sql = "select id, run_id, created_at from synedrix.approvals where run_id = $1 and status = 'pending'";
  return database.query<ApprovalRow>(sql, [runId]);
}

export async function hasApprovals({ database }: Store, runId: string): Promise<boolean> {
  return (await database.query("select 1 from synedrix.approvals where run_id = $1 limit 1", [runId])).length > 0;
}
