import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import type { ZodTypeProvider } from "fastify-type-provider-zod";
import { z } from "zod";
import { type Envelope, envelopeSchema } from "../../contract/envelope.ts";
import { type Caller, hasEnded } from "../../contract/vocabulary.ts";
import type { WaitTimeout } from "../../runs/await-rest.ts";

declare module "fastify" {
  interface FastifyRequest {
    caller: Caller;
  }
  interface FastifyContextConfig {
    /** The route needs no key. */
    isPublic?: boolean;
  }
}

export const DEFAULT_WAIT_SECONDS = 60;
/** This is under n8n's default time-out of 300 seconds. */
const MAX_WAIT_SECONDS = 290;

export function typed(app: FastifyInstance) {
  return app.withTypeProvider<ZodTypeProvider>();
}

export const idParameter = z.object({ id: z.string() });

export function pageQuery(defaultLimit: number, maxLimit: number) {
  return z.object({
    limit: z.coerce.number().int().min(1).max(maxLimit).default(defaultLimit),
    cursor: z.string().optional().describe("The `next_cursor` of the page before."),
  });
}

export const preferHeader = z.looseObject({
  prefer: z.string().optional().describe("`wait=N` seconds, at most 290, or `respond-async`."),
});

function json<Schema extends z.ZodType>(schema: Schema, description: string) {
  return { description, content: { "application/json": { schema } } };
}

/** Refusals are not listed here: openapi.ts adds them to every route. */
export function answers<Schema extends z.ZodType>(schema: Schema, description: string) {
  return { 200: json(schema, description) };
}

export const envelopeAnswers = {
  ...answers(envelopeSchema, "The run has ended, in whatever status."),
  202: json(envelopeSchema, "The run is queued, running or awaiting approval. `Location` is where to read it."),
};

export function hangUpSignal(reply: FastifyReply): AbortSignal {
  const hangUp = new AbortController();
  if (reply.raw.destroyed) hangUp.abort();
  else reply.raw.once("close", () => hangUp.abort());
  return hangUp.signal;
}

/** RFC 7240: the first of a repeated preference counts, and one that cannot be read is ignored. */
export function waitTimeoutOf(request: FastifyRequest, reply: FastifyReply, defaultSeconds: number): WaitTimeout {
  const prefer = String(request.headers.prefer ?? "");
  const [, asked] = /(?:^|[,;])\s*wait\s*=\s*"?(\d+)/i.exec(prefer) ?? [];
  const isAsync = /(?:^|[,;])\s*respond-async\s*(?:$|[,;])/i.test(prefer);
  const seconds = asked === undefined ? (isAsync ? 0 : defaultSeconds) : Math.min(Number(asked), MAX_WAIT_SECONDS);
  return {
    waitMs: seconds * 1000,
    // The signal is made on demand, because a run that ends on this replica never needs it.
    get signal() {
      return hangUpSignal(reply);
    },
  };
}

export function sendEnvelope(reply: FastifyReply, envelope: Envelope): Envelope {
  if (!hasEnded(envelope.status)) {
    reply.code(202).header("location", `/v1/invocations/${encodeURIComponent(envelope.invocation_id)}`);
  }
  return envelope;
}
