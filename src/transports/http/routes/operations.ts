import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { Refusal } from "../../../contract/errors.ts";
import { identityOf, identitySchema } from "../../../contract/identity.ts";
import { keySetSchema, RECEIPT_HEADER } from "../../../contract/receipt.ts";
import type { Runtime } from "../../../runs/runtime.ts";
import { answers } from "../api.ts";
import { openApiYaml } from "../openapi.ts";

const okSchema = z.object({ status: z.literal("ok") });

function asText(type: string, description: string) {
  return { 200: { description, content: { [type]: { schema: z.string() } } } };
}

export function operationRoutes(app: FastifyInstance, runtime: Runtime, isReady: () => boolean): void {
  const config = { isPublic: true };
  app.get("/healthz", {
    config,
    schema: {
      operationId: "health",
      summary: "Whether the process is alive",
      security: [],
      response: answers(okSchema, "It is alive, even if its database is down."),
    },
    handler: async () => ({ status: "ok" }),
  });
  app.get("/readyz", {
    config,
    schema: {
      operationId: "readiness",
      summary: "Whether it can take work",
      security: [],
      response: answers(okSchema, "It reaches its database and is not shutting down."),
    },
    async handler() {
      if (isReady()) return { status: "ok" };
      const why = runtime.replica.isDraining ? "This replica is shutting down." : "The database cannot be reached.";
      throw new Refusal("unavailable", why, { retryAfterSeconds: 1 });
    },
  });
  app.get("/.well-known/jwks.json", {
    config,
    schema: {
      operationId: "publicKeys",
      summary: "The public keys that verify receipts",
      security: [],
      response: answers(keySetSchema, "A JSON Web Key Set, with retired keys too. It is empty if nothing is signed."),
    },
    handler: async () => ({
      keys: runtime.settings.signingKeys.map(({ id: kid, publicKey: x }) => ({
        kty: "OKP",
        crv: "Ed25519",
        x,
        kid,
        alg: RECEIPT_HEADER.alg,
        use: "sig",
      })),
    }),
  });
  app.get("/v1/whoami", {
    schema: {
      operationId: "whoami",
      summary: "The name, tenant and roles of the key or the person",
      response: answers(identitySchema, "The caller. `key` is null where there is no authentication."),
    },
    handler: async ({ caller }) => identityOf(caller),
  });
  app.get("/metrics", {
    schema: {
      operationId: "metrics",
      summary: "This replica's metrics, for Prometheus",
      response: asText("text/plain", "Prometheus text."),
    },
    handler: async (_request, reply) => reply.type(runtime.metrics.contentType).send(await runtime.metrics.render()),
  });
  let document: string | undefined;
  app.get("/openapi.yaml", {
    schema: { operationId: "openapi", summary: "This document", response: asText("application/yaml", "OpenAPI 3.1.") },
    async handler(_request, reply) {
      document ??= openApiYaml(app);
      return reply.type("application/yaml").send(document);
    },
  });
}
