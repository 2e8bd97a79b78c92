import { Refusal } from "../contract/errors.ts";
import type { Caller, Role } from "../contract/vocabulary.ts";
import { quote } from "../contract/wording.ts";
import { hasApprovals } from "../store/approval-rows.ts";
import { findRun, type RunRow } from "../store/run-rows.ts";
import type { Runtime } from "./runtime.ts";

function hasRole(caller: Caller, roles: readonly Role[]): boolean {
  return roles.some((role) => caller.roles.includes(role));
}

export function requireRole(caller: Caller, ...roles: Role[]): void {
  if (!hasRole(caller, roles)) throw new Refusal("forbidden", `This needs a key with the role ${roles.join(" or ")}.`);
}

export function notFound(what: string, id: string): Refusal {
  return new Refusal("not_found", `There is no ${what} ${quote(id)}.`);
}

export async function requireRun(runtime: Runtime, caller: Caller, invocationId: string): Promise<RunRow> {
  const run = await findRun(runtime.store, caller.tenant, invocationId);
  if (!run) throw notFound("invocation", invocationId);
  return run;
}

export async function readableRun(runtime: Runtime, caller: Caller, invocationId: string): Promise<RunRow> {
  requireRole(caller, "invoker", "auditor", "approver");
  const run = await requireRun(runtime, caller, invocationId);
  if (hasRole(caller, ["invoker", "auditor"]) || (await hasApprovals(runtime.store, run.id))) return run;
  throw new Refusal("forbidden", "An approver's key reads only invocations that have asked for approval.");
}

export function requireContent(run: RunRow): RunRow {
  if (run.erased_at)
    throw new Refusal("erased", `The content of invocation ${quote(run.invocation_id)} has been erased.`);
  return run;
}
