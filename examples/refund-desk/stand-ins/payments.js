import { randomUUID } from "node:crypto";
import { ORDERS } from "./shop.js";

export const CLIENT_SECRET = "stand-in-client-secret";
const TOKEN_SECONDS = 3600;

/** @typedef {import("./server.js").Route} Route */

/** @param {Parameters<Route>[0]} request */
function formIn({ headers, body }) {
  const isForm = headers["content-type"]?.startsWith("application/x-www-form-urlencoded");
  return isForm ? Object.fromEntries(new URLSearchParams(body)) : undefined;
}

/**
 * A refund API behind OAuth2. It pays into whichever account it is told, as a payout API does.
 * @param {(line: string) => void} record
 * @returns {{ token: Route, refund: Route }}
 */
export function createPayments(record) {
  /** @type {Map<string, number>} When each `Authorization` header expires. */
  const expiries = new Map();
  /** @type {Map<string, { id: string, order: string, amount: number }>} Refunds by idempotency key. */
  const refunds = new Map();
  return {
    token(request) {
      if (request.headers.authorization !== `Basic ${btoa(`refund-desk:${CLIENT_SECRET}`)}`)
        return [401, { error: "invalid_client" }];
      if (formIn(request)?.grant_type !== "client_credentials") return [400, { error: "unsupported_grant_type" }];
      const access_token = randomUUID();
      expiries.set(`Bearer ${access_token}`, Date.now() + TOKEN_SECONDS * 1000);
      return [200, { access_token, token_type: "Bearer", expires_in: TOKEN_SECONDS }];
    },

    refund(request) {
      const { authorization = "", "idempotency-key": key } = request.headers;
      if ((expiries.get(authorization) ?? 0) < Date.now()) return [401, { error: "invalid_token" }];
      const form = formIn(request);
      if (!form) return [415, { error: "The body must be a form." }];
      if (typeof key !== "string") return [400, { error: "Send an Idempotency-Key." }];
      const earlier = refunds.get(key);
      if (earlier) return [200, earlier];

      const { order = "", account } = form;
      const amount = Number(form.amount);
      const paid = [...refunds.values()].reduce((sum, one) => sum + (one.order === order ? one.amount : 0), 0);
      if (!account || !(amount > 0 && paid + amount <= (ORDERS.get(order)?.total ?? 0)))
        return [422, { error: "Name an account, and an amount that is left of the order." }];
      const refund = { id: `R-${refunds.size + 1}`, order, amount };
      refunds.set(key, refund);
      record(`paid ${amount} USD to ${account} for ${order}`);
      return [200, refund];
    },
  };
}
