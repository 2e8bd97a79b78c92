import type { Envelope, RunEvent } from "../../contract/envelope.ts";
import type { Delivery } from "../../contract/records.ts";
import type { Caller } from "../../contract/vocabulary.ts";
import { listDeliveries } from "../../store/deliveries.ts";
import { type Page, type PageRequest, slicePage } from "../../store/pages.ts";
import { listRuns, type RunFilter, type RunRow } from "../../store/run-rows.ts";
import { readableRun, requireRole } from "../access.ts";
import { envelopeWithin, type WaitTimeout } from "../await-rest.ts";
import { publicEvent, toEnvelope } from "../envelope.ts";
import { readEntries } from "../open.ts";
import type { Runtime } from "../runtime.ts";
import { lightPage, readListed } from "./listed.ts";

export async function getInvocation(
  runtime: Runtime,
  caller: Caller,
  id: string,
  wait: WaitTimeout,
): Promise<Envelope> {
  return envelopeWithin(runtime, await readableRun(runtime, caller, id), wait);
}

/** Newest first. */
export async function listInvocations(
  runtime: Runtime,
  caller: Caller,
  filter: RunFilter,
  page: PageRequest,
): Promise<Page<Envelope>> {
  requireRole(caller, "invoker", "auditor");
  const { items: runs, next_cursor } = lightPage(
    await listRuns(runtime.store, caller.tenant, filter, page),
    (run) => run,
  );
  const listed = await readListed(runtime, runs);
  const items = runs.map((run) => {
    const { ledger, unreadable } = listed.get(run.id) ?? {};
    const envelope = toEnvelope(runtime, run, run, ledger);
    return unreadable
      ? { ...envelope, unreadable: true as const, warnings: [...envelope.warnings, unreadable] }
      : envelope;
  });
  return { items, next_cursor };
}

/** An erased run's events are still listed, with empty data. */
export async function listEvents(runtime: Runtime, run: RunRow, page: PageRequest): Promise<Page<RunEvent>> {
  const entries = await readEntries(runtime, run, { withState: false });
  const { items, next_cursor } = slicePage(
    entries.flatMap(({ events }) => events),
    ({ seq }) => String(seq),
    page,
  );
  return { items: items.map((event) => publicEvent(run, event)), next_cursor };
}

export async function listRunDeliveries(runtime: Runtime, run: RunRow, page: PageRequest): Promise<Page<Delivery>> {
  return slicePage(await listDeliveries(runtime.store.database, run.id), ({ delivery_id }) => delivery_id, page);
}
