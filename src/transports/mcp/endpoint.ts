import { toNodeHandler } from "@modelcontextprotocol/node";
import {
  type AuthInfo,
  createMcpHandler,
  ProtocolError,
  ProtocolErrorCode,
  Server,
} from "@modelcontextprotocol/server";
import type { FastifyReply, FastifyRequest } from "fastify";
import { Refusal } from "../../contract/errors.ts";
import { unmarkNumbers } from "../../contract/exact-numbers.ts";
import { withLinesRewritten } from "../../contract/rewrite-lines.ts";
import type { Runtime } from "../../runs/runtime.ts";
import { waitTimeoutOf } from "../http/api.ts";
import { PRODUCT, REFUSED } from "../json-rpc.ts";
import { toProblem, toRefusal } from "../refusals.ts";
import { callAgent, type Exchange } from "./call.ts";
import { listTools } from "./tools.ts";

/** Under the 60 after which the official clients and n8n give up. */
const WAIT_SECONDS = 50;

const INSTRUCTIONS =
  "Each tool runs one agent and returns its Outcome Envelope. While `status` is queued, running or " +
  "awaiting_approval, call again with the same arguments: that joins the run, and never starts another. " +
  "Approvals are decided by a person, outside MCP.";

export type McpEndpoint = (request: FastifyRequest, reply: FastifyReply) => Promise<void>;

/** The low-level server, since the high-level one would refuse the lenient forms before our readers saw them. */
function serverFor(runtime: Runtime, exchange: Exchange): Server {
  const server = new Server(PRODUCT, { capabilities: { tools: {} }, instructions: INSTRUCTIONS });
  server.setRequestHandler("tools/list", ({ params }) => {
    if (params?.cursor !== undefined) {
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, "The list has only one page. Send no cursor.");
    }
    try {
      runtime.rateLimiter.spend(exchange.caller);
      return { tools: listTools(runtime) };
    } catch (error) {
      const refusal = toRefusal(runtime, error);
      const code = error instanceof Refusal ? REFUSED : ProtocolErrorCode.InternalError;
      throw new ProtocolError(code, refusal.message, toProblem(refusal));
    }
  });
  server.setRequestHandler("tools/call", ({ params }) => callAgent(runtime, exchange, params));
  return server;
}

/** Serves the `initialize` handshake and revision 2026-07-28, each request by a server of its own. */
export function openEndpoint(runtime: Runtime): McpEndpoint {
  const handler = createMcpHandler(({ authInfo }) => serverFor(runtime, authInfo?.extra?.exchange as Exchange));
  // The SDK writes its replies with a plain `JSON.stringify`.
  const serve = toNodeHandler({
    fetch: async (request, options) => withLinesRewritten(await handler.fetch(request, options), unmarkNumbers),
  });
  return (request, reply) => {
    const { caller, headers, raw, body } = request;
    const wait = waitTimeoutOf(request, reply, WAIT_SECONDS);
    const exchange: Exchange = { caller, wait, traceparent: headers.traceparent?.toString() };
    // `auth` is the one thing that the SDK hands from a request to its server. It has no use for the key.
    const auth: AuthInfo = { token: "", clientId: caller.keyName ?? "", scopes: [], extra: { exchange } };
    for (const [name, value] of Object.entries(reply.getHeaders())) if (value) reply.raw.setHeader(name, value);
    reply.hijack();
    return serve(Object.assign(raw, { auth }), reply.raw, body);
  };
}
