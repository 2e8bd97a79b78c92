import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { complete } from "./model.js";
import { createPayments } from "./payments.js";
import { DISPUTED_ORDER, ORDERS, TICKETS } from "./shop.js";

/** @typedef {[status: number, body: object]} Reply */
/** @typedef {(request: { headers: import("node:http").IncomingHttpHeaders, body: string, id: string }) => Reply} Route */

/** @type {(thing: object | undefined) => Reply} */
const found = (thing) => (thing ? [200, thing] : [404, { error: "There is no such thing here." }]);

/**
 * Serves the model, the ticket desk, the shop, payments, mail and a policy server, on one loopback port.
 * @param {number} port
 * @param {(line: string) => void} record Gets a line for each payment and each mail.
 */
export async function startStandIns(port, record) {
  const state = { disputed: new Set([DISPUTED_ORDER]), modelCalls: 0 };
  const payments = createPayments(record);
  /** @type {Record<string, Route>} */
  const routes = {
    "POST /model/v1/chat/completions"({ body }) {
      state.modelCalls += 1;
      return [200, complete(JSON.parse(body).messages)];
    },
    "GET /desk/tickets": ({ id }) => found(TICKETS.get(id)),
    "GET /shop/orders": ({ id }) => found(ORDERS.get(id)),
    "POST /payments/token": payments.token,
    "POST /payments/refunds": payments.refund,
    "POST /mail/send"({ body }) {
      const mail = JSON.parse(body);
      if (!mail.to || !mail.text) return [422, { error: "A mail needs to and text." }];
      record(`mailed ${mail.to}: ${mail.text}`);
      return [200, { sent: true }];
    },
    "POST /policy/access/v1/evaluation"({ body }) {
      const { subject, action, resource } = JSON.parse(body);
      if (!subject?.id || !action?.name || !resource?.id) return [400, { error: "This is no AuthZEN evaluation." }];
      const isDenied = action.name === "refund" && state.disputed.has(resource.properties.arguments.order);
      const context = { reason: "The customer's bank is disputing this order." };
      return [200, isDenied ? { decision: false, context } : { decision: true }];
    },
  };

  /** @type {(request: import("node:http").IncomingMessage) => Promise<Reply>} */
  async function answer(request) {
    const { method, headers, url = "" } = request;
    const [, path, id = ""] = /^([^?]*?)(?:\/([A-Z][^/?]*))?(?:\?|$)/.exec(url) ?? [];
    return routes[`${method} ${path}`]?.({ headers, id, body: await text(request) }) ?? found(undefined);
  }

  const server = createServer(async (request, response) => {
    const [status, body] = await answer(request).catch((error) => /** @type {Reply} */ ([400, { error: `${error}` }]));
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`,
    state,
    close: () => new Promise((resolve) => server.close(resolve).closeAllConnections()),
  };
}
