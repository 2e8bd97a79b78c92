import { stringifyJson } from "../contract/json.ts";
import type { DeliveryPayload } from "../outbound/deliverer.ts";
import { everythingMustBeLocal, strictestMode } from "../policy/modes.ts";
import type { Delivery } from "../store/deliveries.ts";
import { readEventAt } from "../store/journal-rows.ts";
import { type RunRow, readCallback, readRun } from "../store/run-rows.ts";
import { readEnvelope } from "./envelope.ts";
import type { Runtime } from "./runtime.ts";

async function bodyOf(runtime: Runtime, run: RunRow, { target, seq }: Delivery): Promise<unknown> {
  if (target === "callback") return readEnvelope(runtime, run);
  const event = await readEventAt(runtime.store, run.id, seq);
  const { tenant, invocation_id, correlation_id, causation_id } = run;
  const data = { agent_id: run.agent_id, ...event?.data, tenant, invocation_id, correlation_id, causation_id };
  return event && { type: event.type, timestamp: new Date(event.time).toISOString(), data };
}

/** Makes what a delivery sends from the journal, since its row holds only ids. Undefined if nothing is left to send. */
export async function loadPayload(runtime: Runtime, delivery: Delivery): Promise<DeliveryPayload | undefined> {
  const { settings, store, log, metrics } = runtime;
  const run = await readRun(store, delivery.runId);
  const { target } = delivery;
  const url =
    target === "callback"
      ? await readCallback(store, run.id)
      : target === "events"
        ? settings.eventsUrl
        : settings.hitlGatewayUrl;
  const body = run.erased_at || url === undefined ? undefined : await bodyOf(runtime, run, delivery);
  if (url === undefined || body === undefined) return undefined;
  return {
    url,
    body: stringifyJson(body),
    localOnly: everythingMustBeLocal(strictestMode(run.mode, settings.deploymentMode)),
    // The run's log may be closed by now, and its `audit_head` handed out, so this goes to the delivery's own record.
    async onBlocked(host) {
      const { invocation_id, correlation_id, causation_id } = run;
      metrics.event("agent.egress.blocked");
      log.warn({ invocation_id, correlation_id, causation_id, target, host }, "agent.egress.blocked");
    },
  };
}
