import type { FastifyInstance } from "fastify";
import type { Runtime } from "../../runs/runtime.ts";
import { answerParseErrors } from "../json-rpc.ts";
import { A2A_PATH, agentCard } from "./card.ts";

export function a2aRoutes(app: FastifyInstance, runtime: Runtime): void {
  // The card names every agent and its tools, so it needs a key, as /v1/agents does.
  app.get("/.well-known/agent-card.json", {
    schema: { hide: true },
    handler: async ({ protocol, host }) => agentCard(runtime, `${protocol}://${host}`),
  });
  // The SDK is loaded by the first request, so that start-up does not wait for it.
  let endpoint: Promise<typeof import("./endpoint.ts")> | undefined;
  app.post(A2A_PATH, {
    schema: { hide: true },
    errorHandler: answerParseErrors(runtime, 200),
    async handler(request, reply) {
      endpoint ??= import("./endpoint.ts");
      return (await endpoint).serve(runtime, request, reply);
    },
  });
}
