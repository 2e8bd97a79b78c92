import type { Client } from "../client/client.ts";
import type { Approval } from "../contract/envelope.ts";

/** The name of each call's tool, by `call_id`. */
export type ToolNames = ReadonlyMap<string, string>;

/** Names the tools whose results held the unvouched values of one run's approvals. */
export async function sourceTools(client: Client, approvals: Approval[]): Promise<ToolNames> {
  const names = new Map<string, string>();
  const approval = approvals.find(({ unvouched }) => unvouched?.some(({ first_seen }) => first_seen !== null));
  if (!approval) return names;
  try {
    for await (const { call_id, tool } of client.listToolCalls(approval.invocation_id)) names.set(call_id, tool);
  } catch {
    // The approval is still worth showing, with only the calls' ids.
  }
  return names;
}
