import type { FastifyInstance, FastifyRequest } from "fastify";
import { Refusal } from "../../contract/errors.ts";
import type { Runtime } from "../../runs/runtime.ts";
import { answerParseErrors } from "../json-rpc.ts";
import type { McpEndpoint } from "./endpoint.ts";

/** MCP demands this of every server, with keys or without. Only a browser sends `Origin`. */
function requireOwnOrigin({ settings }: Runtime, { headers: { origin, host } }: FastifyRequest): void {
  if (origin === undefined) return;
  const own = settings.publicUrl ? [new URL(settings.publicUrl).origin] : [`http://${host}`, `https://${host}`];
  if (own.some((allowed) => allowed.toLowerCase() === origin.toLowerCase())) return;
  throw new Refusal("forbidden", "The Origin header is foreign. A page of another site may not call /mcp.");
}

export function mcpRoutes(app: FastifyInstance, runtime: Runtime): void {
  // The SDK is loaded by the first request, so that start-up does not wait for it.
  let endpoint: Promise<McpEndpoint> | undefined;
  app.route({
    // The SDK answers GET and DELETE with the 405 which tells a client that there are no sessions.
    method: ["POST", "GET", "DELETE"],
    url: "/mcp",
    schema: { hide: true },
    async onRequest(request) {
      // Clients send this GET unasked after each handshake, and it reads nothing.
      if (request.method === "GET") runtime.rateLimiter.refund(request.caller);
      requireOwnOrigin(runtime, request);
    },
    errorHandler: answerParseErrors(runtime, 400),
    async handler(request, reply) {
      endpoint ??= import("./endpoint.ts").then(({ openEndpoint }) => openEndpoint(runtime));
      return (await endpoint)(request, reply);
    },
  });
}
