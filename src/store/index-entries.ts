import type { ActionStatus } from "../contract/envelope.ts";

// These go to the database as JSON, beside the journal's sealed content. They hold names and numbers, and no content.

/** One model reply. */
export interface UsageEntry {
  tenant: string;
  /** In epoch milliseconds. */
  at: number;
  model: string;
  agent_ids: string[];
  input_tokens: number | null;
  output_tokens: number | null;
  counted_tokens: number;
  cost_usd: number | null;
}

export interface ActionEntry {
  call_id: string;
  created_at: string;
  tool: string;
  agent_id: string;
  status: ActionStatus;
}

export interface ApprovalEntry {
  id: string;
  status: string;
  created_at: string;
  expires_at: string | null;
  agent_id?: string;
  tool?: string | null;
  escalates_at?: string;
  groups?: string[] | null;
  /** Keyed digests of people's names. Without them, those that are stored stay. */
  barred?: string[];
}

/** What a commit adds to the indexes that span runs. */
export interface IndexEntries {
  usage?: UsageEntry[];
  actions?: ActionEntry[];
  /** The ids of calls that are no longer listed as actions. */
  unlisted?: string[];
  approvals?: ApprovalEntry[];
}
