/** @import { Delivery } from "../types.d.ts" */
import { api } from "../api/calls.js";
import { useSubmit } from "../ui/hooks.js";
import { html } from "../ui/html.js";
import { hasRole, useIdentity } from "../ui/identity.js";
import { refusal } from "../ui/parts.js";

/**
 * A button for a delivery that has been tried and has not arrived.
 * @param {{ invocationId: string, delivery: Delivery, onRetried: () => unknown }} props
 */
export function RetryDelivery({ invocationId, delivery: { delivery_id, status, last_answer }, onRetried }) {
  const form = useSubmit(async () => {
    await api.retryDelivery(invocationId, delivery_id);
    await onRetried();
  });
  if (!hasRole(useIdentity(), "invoker", "admin") || status === "delivered" || !last_answer) return null;
  return [
    html`<button type="button" class="small" aria-busy=${form.isBusy} onClick=${form.submit}>Send again</button>`,
    refusal(form.error),
  ];
}
