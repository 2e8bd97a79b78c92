import { type FieldError, Refusal } from "../contract/errors.ts";
import type { StopRecord, StopRequest } from "../contract/stops.ts";
import { type Caller, ROLES } from "../contract/vocabulary.ts";
import { didYouMean, quote } from "../contract/wording.ts";
import { MEMORY_TOOLS } from "../definitions/agent.ts";
import type { Registry } from "../definitions/registry.ts";
import type { Page, PageRequest } from "../store/pages.ts";
import { insertStop, listStopRecords, markLifted } from "../store/stops.ts";
import { notFound, requireRole } from "./access.ts";
import type { Runtime } from "./runtime.ts";

/** A stop with a misspelt name would stop nothing, while whoever made it believed otherwise. */
function checkNames({ tools, agents }: Registry, { tool, agent_id }: StopRequest): void {
  const errors: FieldError[] = [];
  const check = (path: string, what: string, name: string | null | undefined, known: string[]) => {
    if (typeof name !== "string" || known.includes(name)) return;
    errors.push({ path, message: `the registry has no ${what} ${quote(name)}${didYouMean(name, known)}` });
  };
  check("tool", "tool", tool, [...tools.keys(), ...MEMORY_TOOLS]);
  check("agent_id", "agent", agent_id, [...agents.keys()]);
  if (errors.length > 0) throw Refusal.ofFields("input_invalid", errors);
}

/** The change is stored already. If this read fails, the next heartbeat brings the change here. */
function refreshHere({ stops }: Runtime): Promise<void> {
  return stops.refresh().catch(() => {});
}

export async function createStop(runtime: Runtime, caller: Caller, request: StopRequest): Promise<StopRecord> {
  requireRole(caller, "admin");
  checkNames(runtime.catalog.registry, request);
  const { tenant, keyName } = caller;
  const { tool = null, agent_id = null } = request;
  const reason = runtime.redactor.text(request.reason);
  const stop = await insertStop(runtime.store, tenant, { tool, agent_id, reason, by: keyName });
  runtime.log.warn({ tenant, key: keyName, stop_id: stop.stop_id, tool, agent_id }, "a stop is in force");
  await refreshHere(runtime);
  return stop;
}

/** Lifting a stop again gives the same record. */
export async function liftStop(runtime: Runtime, caller: Caller, stopId: string): Promise<StopRecord> {
  requireRole(caller, "admin");
  const { tenant, keyName } = caller;
  const stop = await markLifted(runtime.store, tenant, stopId, keyName);
  if (!stop) throw notFound("stop", stopId);
  runtime.log.info({ tenant, key: keyName, stop_id: stop.stop_id }, "a stop is lifted");
  await refreshHere(runtime);
  runtime.replica.pull();
  return stop;
}

export function listStops(
  { store }: Runtime,
  caller: Caller,
  includesLifted: boolean,
  page: PageRequest,
): Promise<Page<StopRecord>> {
  requireRole(caller, ...ROLES);
  return listStopRecords(store, { tenant: caller.tenant, includesLifted }, page);
}
