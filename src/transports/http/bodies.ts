import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { Refusal } from "../../contract/errors.ts";
import type { Json } from "../../contract/json.ts";
import { readBody, shapeOf } from "../../contract/read-body.ts";
import { MIN_WEIGHT, WEIGHT_PER_BYTE } from "../../contract/weight.ts";
import { MemoryBudget, type Share, shareOfHeap } from "../../policy/memory-budget.ts";
import { createPacer } from "./pacing.ts";

/** A shorter body waits for nothing. */
const LARGE_BODY_BYTES = MIN_WEIGHT / WEIGHT_PER_BYTE;
/** Bodies arrive outside the heap. Each tenant has its own room for that, so a slow upload holds up no other tenant. */
const MAX_ARRIVING_BYTES = 128 * 2 ** 20;
/** With the time to send the body, this stays within the time-out for receiving a request. */
const MAX_WAIT_MS = 30_000;
const RETRY_SECONDS = 5;

/** What one large request holds, until it is answered. */
interface Admission {
  response: FastifyReply["raw"];
  shares: Share[];
}

const admissions = new WeakMap<FastifyRequest, Admission>();

async function waitFor(budget: MemoryBudget, weight: number, { response, shares }: Admission): Promise<Share> {
  const hangUp = new AbortController();
  response.once("close", () => hangUp.abort());
  const share = response.destroyed ? undefined : await budget.wait(weight, MAX_WAIT_MS, hangUp.signal);
  if (!share) {
    const message = "This replica is busy with other large requests. Send the same request again later.";
    throw new Refusal("unavailable", message, { retryAfterSeconds: RETRY_SECONDS });
  }
  response.once("close", share.release);
  shares.push(share);
  return share;
}

/** A body that is too deep or too heavy was only scanned, so other runs have nothing to catch up on. */
function readPaced(raw: Buffer, pause: Share | undefined): Json {
  try {
    return readBody(raw);
  } catch (error) {
    if (error instanceof Refusal && error.code === "too_large") pause?.release();
    throw error;
  }
}

/** For a handler that is done with its body, but may go on waiting for a long time. */
export function letGoOfBody(request: FastifyRequest): void {
  request.body = undefined;
  for (const share of admissions.get(request)?.shares ?? []) share.release();
}

/** Reads every body as JSON, and lets in only as many large ones at once as the memory can hold. */
export function readBodies(app: FastifyInstance, maxBodyBytes: number): void {
  const arriving = new Map<string | undefined, MemoryBudget>();
  const parsed = new MemoryBudget(shareOfHeap());
  const pace = createPacer();
  app.addHook("preParsing", (request, reply, _payload, done) => {
    const { "content-length": length = 0, "transfer-encoding": encoding } = request.headers;
    const bytes = encoding ? maxBodyBytes : Number(length);
    // Fastify refuses a body that is stated to be too long without holding any of it.
    if (bytes < LARGE_BODY_BYTES || bytes > maxBodyBytes) return done();
    const tenant = request.caller?.tenant;
    const budget = arriving.get(tenant) ?? new MemoryBudget(MAX_ARRIVING_BYTES);
    arriving.set(tenant, budget);
    const admission = { response: reply.raw, shares: [] };
    admissions.set(request, admission);
    waitFor(budget, bytes, admission).then(() => done(), done);
  });
  // Whatever its stated type, since `curl -d` calls JSON a form.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", { parseAs: "buffer" }, async (request: FastifyRequest, raw: Buffer) => {
    const admission = admissions.get(request);
    const [arrival] = admission?.shares ?? [];
    const pause =
      admission && (await pace(request.caller?.tenant, raw.length, (turns) => waitFor(turns, 1, admission)));
    const share = admission && raw.length >= LARGE_BODY_BYTES && (await waitFor(parsed, raw.length, admission));
    arrival?.release();
    const body = raw.length === 0 ? undefined : readPaced(raw, pause);
    // While a run is being accepted, its input is held twice.
    if (share) share.resize(2 * (shapeOf(body)?.weight ?? WEIGHT_PER_BYTE * raw.length));
    return body;
  });
}
