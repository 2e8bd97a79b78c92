import { finished } from "node:stream";
import Fastify, { type FastifyError, type FastifyInstance, type FastifyReply, type FastifyRequest } from "fastify";
import type { z } from "zod";
import { REFUSAL_STATUS, Refusal } from "../../contract/errors.ts";
import { travelsAsStored } from "../../contract/exact-numbers.ts";
import { MAX_ID_LENGTH } from "../../contract/invocation.ts";
import { stringifyJson } from "../../contract/json.ts";
import { nearest } from "../../contract/wording.ts";
import type { Runtime } from "../../runs/runtime.ts";
import { createAuthenticator } from "../authentication.ts";
import { toProblem, toRefusal } from "../refusals.ts";
import { readBodies } from "./bodies.ts";
import { describeApi } from "./openapi.ts";
import { agentRoutes } from "./routes/agents.ts";
import { approvalRoutes } from "./routes/approvals.ts";
import { callbackRoutes } from "./routes/callbacks.ts";
import { erasureRoutes } from "./routes/erasure.ts";
import { eventRoutes } from "./routes/events.ts";
import { invocationRoutes } from "./routes/invocations.ts";
import { operationRoutes } from "./routes/operations.ts";
import { recordRoutes } from "./routes/records.ts";

/** For receiving a request. Answering one may take as long as its `Prefer: wait`. */
const REQUEST_TIMEOUT_MS = 60_000;
/** A character can take twelve, once it is percent-encoded. */
const MAX_PARAMETER_LENGTH = 12 * MAX_ID_LENGTH;

function fromFastify(error: FastifyError, maxBodyBytes: number): unknown {
  if (error instanceof Refusal || !error.statusCode || error.statusCode >= 500) return error;
  if (error.statusCode === 413)
    return new Refusal("too_large", `The body is over ${maxBodyBytes} bytes. Send less, or raise MAX_BODY_BYTES.`);
  if (error.statusCode === 415) {
    return Refusal.ofFields("invalid_request", [{ path: "Content-Type", message: "must be application/json" }]);
  }
  return new Refusal(
    "invalid_request",
    error.code === "FST_ERR_BAD_URL" ? "The path is not validly encoded." : error.message,
  );
}

function sendProblem(runtime: Runtime, error: unknown, request: FastifyRequest, reply: FastifyReply): void {
  const refusal = toRefusal(runtime, error);
  // n8n parses a body as JSON only if its type is application/json.
  const type = request.headers.accept?.includes("application/problem+json")
    ? "application/problem+json"
    : "application/json";
  if (refusal.retryAfterSeconds !== undefined) reply.header("retry-after", refusal.retryAfterSeconds);
  if (refusal.code === "unauthenticated") reply.header("www-authenticate", "Bearer");
  reply
    .code(REFUSAL_STATUS[refusal.code])
    .type(type)
    .send(stringifyJson(toProblem(refusal)));
}

/** Bodies are left to the contract's readers, which take the forms that people send and then apply the same schemas. */
function validatorFor({ schema, httpPart }: { schema: unknown; httpPart?: string }) {
  if (httpPart !== "querystring") return () => true;
  return (query: Record<string, unknown>) => readQuery(schema as z.ZodObject, query);
}

function readQuery(schema: z.ZodObject, query: Record<string, unknown>) {
  // A form with an empty field sends `status=`, and means no filter.
  const parsed = schema.safeParse(Object.fromEntries(Object.entries(query).filter(([, value]) => value !== "")));
  const errors = parsed.error?.issues.map(({ path, message }) => ({ path: path.join("."), message })) ?? [];
  // A misspelt filter, if ignored, would list everything.
  for (const path of Object.keys(query)) {
    const meant = nearest(path, Object.keys(schema.shape), () => 1);
    if (meant && meant !== path && meant.length > 2)
      errors.push({ path, message: `is not a known parameter (did you mean "${meant}"?)` });
  }
  return errors.length === 0 ? { value: parsed.data } : { error: Refusal.ofFields("invalid_request", errors) };
}

/** The whole HTTP surface, not yet listening. */
export async function createApp(runtime: Runtime, isReady: () => boolean): Promise<FastifyInstance> {
  const { maxBodyBytes } = runtime.settings;
  const app = Fastify({
    bodyLimit: maxBodyBytes,
    requestTimeout: REQUEST_TIMEOUT_MS,
    return503OnClosing: false,
    routerOptions: { maxParamLength: MAX_PARAMETER_LENGTH },
    frameworkErrors: (error, request, reply) =>
      sendProblem(runtime, fromFastify(error, maxBodyBytes), request, reply as FastifyReply),
  });
  app.setValidatorCompiler(validatorFor);
  // Response schemas only describe the API, so none is compiled.
  app.setSerializerCompiler(() => stringifyJson);
  app.setReplySerializer((payload) => stringifyJson(payload));
  app.addHook("preSerialization", (request, reply, payload, done) => {
    if (travelsAsStored(request.routeOptions.url ?? "")) reply.serializer(JSON.stringify);
    done(null, payload);
  });
  app.setErrorHandler((error: FastifyError, request, reply) => {
    const answer = () => sendProblem(runtime, fromFastify(error, maxBodyBytes), request, reply);
    // Closing on a caller that is still sending shows it a broken pipe, not the 413. REQUEST_TIMEOUT_MS bounds the wait.
    if ((error.statusCode === 413 || error.code === "unavailable") && !request.raw.complete)
      finished(request.raw.resume(), answer);
    else answer();
  });
  app.setNotFoundHandler((request, reply) => {
    const refusal = new Refusal("not_found", `There is no such route for ${request.method}. /openapi.yaml lists them.`);
    sendProblem(runtime, refusal, request, reply);
  });
  readBodies(app, maxBodyBytes);

  const { apiKeys, oidc } = runtime.settings;
  // The libraries are loaded only where there is an issuer, so that no other start-up waits for them.
  const verifyToken = oidc && (await import("../sign-in.ts")).enableOidc(app, runtime, oidc);
  const authenticate = createAuthenticator(apiKeys, verifyToken);
  app.decorateRequest("caller");
  app.addHook("onRequest", async (request, reply) => {
    reply.header("x-content-type-options", "nosniff");
    if (request.routeOptions.config.isPublic) return;
    reply.header("cache-control", "no-store");
    request.caller = await authenticate(request.headers);
    // A new invocation is counted where it is accepted. A decision, cancellation or erasure is never turned away.
    if (request.method === "GET" || request.method === "HEAD") runtime.rateLimiter.spend(request.caller);
  });

  await describeApi(app);
  for (const addRoutes of [invocationRoutes, eventRoutes, recordRoutes, approvalRoutes, agentRoutes, erasureRoutes]) {
    addRoutes(app, runtime);
  }
  callbackRoutes(app, runtime);
  operationRoutes(app, runtime, isReady);
  return app;
}
