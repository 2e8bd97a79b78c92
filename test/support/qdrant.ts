import { z } from "zod";
import { listenOnLoopback, type PlainReply, parseOrUndefined, respond } from "./loopback.ts";

type Body = ReturnType<typeof JSON.parse>;
type Collection = { vectors: Body; points: { id: number | string; vector: Body; payload?: Body }[] };

const matchSchema = z.union([
  z.object({ value: z.union([z.string(), z.int(), z.boolean()]) }),
  z.object({ any: z.union([z.array(z.string()), z.array(z.int())]) }),
]);
const filterSchema: z.ZodType = z.lazy(() => {
  const conditions = z.array(z.union([z.object({ key: z.string(), match: matchSchema }), filterSchema])).optional();
  return z.strictObject({ must: conditions, should: conditions, must_not: conditions });
});
const querySchema = z.object({
  query: z.array(z.number()),
  filter: filterSchema.optional(),
  limit: z.int().min(1).optional(),
});

const idSchema = z.union([z.int().min(0), z.guid()]);

const ok = (result: unknown): PlainReply => ({ body: { result, status: "ok", time: 0 } });
const refusal = (status: number, error: string): PlainReply => ({ status, body: { status: { error }, time: 0 } });

/** The server at TEST_QDRANT_URL, or else a stand-in for collections, upserts and cosine queries with `match` filters. */
export async function startQdrant(): Promise<{ url: string; apiKey: string; close(): Promise<void> }> {
  const { TEST_QDRANT_URL: url, TEST_QDRANT_API_KEY: realKey = "" } = process.env;
  if (url) return { url, apiKey: realKey, close: async () => {} };
  const apiKey = "qdrant-test-key";
  const collections = new Map<string, Collection>();
  const server = await listenOnLoopback(({ url = "", method = "", headers }, response, raw) => {
    if (headers["api-key"] !== apiKey) return respond(response, { status: 401, body: "Invalid API key or JWT" });
    if (raw && headers["content-type"] !== "application/json")
      return respond(response, refusal(400, "Content type error"));
    const [, name = "", rest = ""] = /^\/collections\/([^/?]+)([^?]*)/.exec(url) ?? [];
    respond(response, route(collections, decodeURIComponent(name), `${method} ${rest}`.trim(), parseOrUndefined(raw)));
  });
  return { url: server.url, apiKey, close: server.close };
}

function route(collections: Map<string, Collection>, name: string, action: string, body: Body): PlainReply {
  if (action === "PUT" && collections.has(name)) {
    return refusal(409, `Wrong input: Collection \`${name}\` already exists!`);
  }
  if (action === "PUT") return ok(Boolean(collections.set(name, { vectors: body.vectors, points: [] })));
  if (action === "DELETE") return ok(collections.delete(name));
  const collection = collections.get(name);
  if (!collection) return refusal(404, `Not found: Collection \`${name}\` doesn't exist!`);
  if (action === "GET") return ok({ status: "green", config: { params: { vectors: collection.vectors } } });
  if (action === "POST /points/query") return query(collection, body);
  return action === "PUT /points" ? upsert(collection, body.points) : { status: 404 };
}

function vectorFault({ vectors }: Collection, name: string | undefined, vector: number[]): PlainReply | undefined {
  const size = (name ? vectors[name] : vectors)?.size;
  if (!size) return refusal(400, `Wrong input: Not existing vector name error: ${name ?? ""}`);
  if (size === vector.length) return undefined;
  return refusal(400, `Wrong input: Vector dimension error: expected dim: ${size}, got ${vector.length}`);
}

function upsert(collection: Collection, points: Collection["points"]): PlainReply {
  for (const { id, vector } of points) {
    if (!idSchema.safeParse(id).success)
      return refusal(400, `Format error in JSON body: ${id} is not a valid point ID`);
    const named = Object.entries<number[]>(Array.isArray(vector) ? { "": vector } : vector);
    const fault = named.map(([name, values]) => vectorFault(collection, name, values)).find(Boolean);
    if (fault) return fault;
  }
  collection.points = [...collection.points.filter((old) => !points.some(({ id }) => id === old.id)), ...points];
  return ok({ status: "completed" });
}

function query(collection: Collection, body: Body): PlainReply {
  if (!querySchema.safeParse(body).success) return refusal(400, "Format error in JSON body");
  const { query, using, filter = {}, limit = 10, score_threshold: threshold = -1, with_payload } = body;
  const fault = vectorFault(collection, using, query);
  if (fault) return fault;
  const found = collection.points
    .filter(({ payload }) => holds(filter, payload))
    .map(({ id, vector, payload }) => ({
      id,
      version: 0,
      score: cosine(query, using ? vector[using] : vector),
      payload: with_payload ? payload : undefined,
    }))
    .filter(({ score }) => score >= threshold);
  return ok({ points: found.sort((a, b) => b.score - a.score).slice(0, limit) });
}

function holds(condition: Body, payload: Body): boolean {
  if (condition.key) {
    const value = condition.key.split(".").reduce((parent: Body, key: string) => parent?.[key], payload);
    return (condition.match.any ?? [condition.match.value]).includes(value);
  }
  const { must = [], should = [], must_not = [] } = condition;
  const test = (inner: Body) => holds(inner, payload);
  return must.every(test) && !must_not.some(test) && (should.length === 0 || should.some(test));
}

function cosine(a: number[], b: number[]): number {
  return a.reduce((sum, value, index) => sum + value * (b[index] ?? 0), 0) / Math.hypot(...a) / Math.hypot(...b);
}
