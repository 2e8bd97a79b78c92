import { isUuid, type Page, type PageRequest, readPage } from "./pages.ts";
import { queryRuns, RUN_COLUMNS, type RunRow } from "./run-rows.ts";
import type { Store } from "./store.ts";
import { toStored } from "./stored-text.ts";

interface ApprovalRow {
  id: string;
  run_id: string;
  created_at: Date;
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

export function listApprovalRows(
  { database }: Store,
  filter: { tenant: string; status: string | undefined },
  page: PageRequest,
): Promise<Page<ApprovalRow>> {
  return readPage(
    database,
    { table: "approvals", columns: "id, run_id, created_at", equal: filter, order: "desc" },
    page,
  );
}

/** The run of each, longest expired first. */
export async function findExpiredApprovals({ database }: Store, limit: number, offset: number): Promise<string[]> {
  const rows = await database.query<{ run_id: string }>(
    `select run_id from synedrix.approvals where status = 'pending' and expires_at <= $1
     order by expires_at limit $2 offset $3`,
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
