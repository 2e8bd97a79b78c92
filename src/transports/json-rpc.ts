import { createRequire } from "node:module";
import type { FastifyReply, FastifyRequest } from "fastify";
import { Refusal } from "../contract/errors.ts";
import type { Runtime } from "../runs/runtime.ts";
import { toRefusal } from "./refusals.ts";

const PARSE_ERROR = -32700;
/** For a refusal that neither protocol has a code for. JSON-RPC leaves this one to the server. */
export const REFUSED = -32000;

const { name, version, description } = createRequire(import.meta.url)("../../package.json");

/** How the service introduces itself over MCP and A2A. */
export const PRODUCT: { name: string; version: string; description: string } = { name, version, description };

/** A route's error handler. Whatever else is refused before a message has been read stays an HTTP problem. */
export function answerParseErrors(runtime: Runtime, status: number) {
  return (error: unknown, _request: FastifyRequest, reply: FastifyReply): void => {
    if (!(error instanceof Refusal) || error.code !== "invalid_request") throw error;
    const { message } = toRefusal(runtime, error);
    reply.code(status).send({ jsonrpc: "2.0", id: null, error: { code: PARSE_ERROR, message } });
  };
}
