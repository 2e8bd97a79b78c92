import type { Delivery } from "../contract/records.ts";
import type { Caller } from "../contract/vocabulary.ts";
import { makeDeliveryDue } from "../store/deliveries.ts";
import { notFound, requireContent, requireRole, requireRun } from "./access.ts";
import type { Runtime } from "./runtime.ts";

/** Sends a delivery again under the same id, whatever became of it, with a fresh allowance of attempts. */
export async function retryDelivery(
  runtime: Runtime,
  caller: Caller,
  invocationId: string,
  deliveryId: string,
): Promise<Delivery> {
  requireRole(caller, "invoker", "admin");
  runtime.rateLimiter.spend(caller);
  const run = requireContent(await requireRun(runtime, caller, invocationId));
  const delivery = await makeDeliveryDue(runtime.store.database, run.id, deliveryId);
  if (!delivery) throw notFound("delivery", deliveryId);
  runtime.deliverer.wake();
  const { tenant, invocation_id } = run;
  runtime.log.info(
    { tenant, invocation_id, key: caller.keyName, delivery_id: delivery.delivery_id },
    "a delivery is being sent again",
  );
  return delivery;
}
