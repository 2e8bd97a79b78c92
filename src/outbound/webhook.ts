import type { Webhook } from "standardwebhooks";
import type { Reply } from "./delivery-policy.ts";
import type { HttpClient } from "./http.ts";

const MAX_REPLY_BYTES = 4096;

export interface WebhookMessage {
  id: string;
  url: string;
  body: string;
  localOnly: boolean;
}

/** Posts one message in the Standard Webhooks form. Rejects with an `OutboundError` if no status came back. */
export async function postWebhook(
  http: HttpClient,
  signers: readonly Webhook[],
  { id, url, body, localOnly }: WebhookMessage,
  signal: AbortSignal,
): Promise<Reply> {
  const now = new Date();
  const headers = {
    "content-type": "application/json",
    "webhook-id": id,
    "webhook-timestamp": String(Math.floor(now.getTime() / 1000)),
    ...(signers.length > 0 && { "webhook-signature": signers.map((signer) => signer.sign(id, now, body)).join(" ") }),
  };
  const response = await http.request({ url, method: "POST", headers, body, localOnly, signal });
  // The status is the answer: a body that breaks off does not take it back.
  const { text } = await response.text(MAX_REPLY_BYTES).catch(() => ({ text: "" }));
  return { status: response.status, retryAfter: [response.headers["retry-after"]].flat()[0], text };
}
