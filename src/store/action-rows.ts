import type { ActionStatus } from "../contract/envelope.ts";
import { type Page, type PageRequest, type Period, readPage } from "./pages.ts";
import type { Store } from "./store.ts";
import { fromStored } from "./stored-text.ts";

export interface ActionFilter extends Period {
  tool?: string;
  status?: ActionStatus;
  agent_id?: string;
  subject_id?: string;
}

export interface ActionRow {
  id: string;
  run_id: string;
  call_id: string;
  created_at: Date;
  tool: string;
  agent_id: string;
  subject_id: string | null;
  status: ActionStatus;
}

/** Newest first. */
export async function listActionRows(
  { database }: Store,
  tenant: string,
  { tool, status, agent_id, subject_id, from, to }: ActionFilter,
  page: PageRequest,
): Promise<Page<ActionRow>> {
  const equal = { tenant, tool, status, agent_id, subject_id };
  const found = await readPage<ActionRow>(database, { table: "actions", columns: "*", equal, from, to }, page);
  const items = found.items.map((row) => ({
    ...row,
    call_id: fromStored(row.call_id),
    tool: fromStored(row.tool),
    agent_id: fromStored(row.agent_id),
    subject_id: row.subject_id && fromStored(row.subject_id),
  }));
  return { ...found, items };
}

/** For a run that has ended with a journal that cannot be read, so that nobody can say what was sent. */
export async function markPendingActionsUnknown({ database }: Store, runId: string): Promise<void> {
  const sql = "update synedrix.actions set status = 'unknown' where run_id = $1 and status = 'pending'";
  await database.query(sql, [runId]);
}
