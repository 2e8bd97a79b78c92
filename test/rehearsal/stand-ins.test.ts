import { randomUUID } from "node:crypto";
import { expect, onTestFinished, test } from "vitest";
import { realLangfuse, startLangfusePrompts } from "../support/langfuse-prompts.ts";
import { startPostgrest } from "../support/postgrest.ts";
import { startQdrant } from "../support/qdrant.ts";
import { closedAfterTest } from "../support/toolbox.ts";

// What each stand-in refuses. With the TEST_*_URL variables of docs/tools.md, the real server is asked the same.

test("Qdrant refuses a second collection of one name, a bad id, and a vector that does not fit", async () => {
  const { url, apiKey } = await closedAfterTest(startQdrant());
  const collection = `${url}/collections/runtime-test-${randomUUID()}`;
  const headers = { "api-key": apiKey, "content-type": "application/json" };
  const send = async (method: string, path: string, body?: object) =>
    (await fetch(collection + path, { method, headers, body: JSON.stringify(body) })).status;
  const create = () => send("PUT", "", { vectors: { size: 2, distance: "Cosine" } });
  const upsert = (id: unknown, vector: unknown) => send("PUT", "/points?wait=true", { points: [{ id, vector }] });
  const query = (body: object) => send("POST", "/points/query", { query: [1, 0], ...body });

  expect([await query({}), await create(), await create()]).toEqual([404, 200, 409]);
  onTestFinished(async () => void (await send("DELETE", "")));
  expect([await upsert(1, [1, 0]), await upsert(randomUUID(), [0, 1]), await query({})]).toEqual([200, 200, 200]);
  const refused = await Promise.all([
    upsert("doc-1", [1, 0]),
    upsert(2, [1, 0, 0]),
    upsert(2, { other: [1, 0] }),
    query({ query: [1] }),
    query({ using: "other" }),
    query({ filter: { mustt: [] } }),
    query({ filter: { must: [{ key: "a", match: { value: 0.5 } }] } }),
  ]);
  expect(refused).toEqual(refused.map(() => 400));
});

test("PostgREST refuses with its own codes", async () => {
  const { url, apiKey } = await closedAfterTest(startPostgrest());
  async function read(path: string, headers: Record<string, string> = {}) {
    const response = await fetch(`${url}/rest/v1/runtime_test_${path}`, { headers: { apikey: apiKey, ...headers } });
    return `${response.status} ${(await response.json()).code}`;
  }
  expect(await read("absent")).toBe("404 PGRST205");
  expect(await read("facts", { "accept-profile": "absent" })).toBe("406 PGRST106");
  expect(await read("facts?subject=boxes")).toBe("400 PGRST100");
  expect(await read("facts?select=absent")).toBe("400 42703");
  expect(await read("facts?id=eq.x")).toBe("400 22P02");
  expect(await read("facts?offset=99", { prefer: "count=exact" })).toBe("416 PGRST103");
});

test("Langfuse refuses wrong keys, an unknown prompt and a version that is no number", async () => {
  const { baseUrl, publicKey, secretKey } = realLangfuse() ?? (await closedAfterTest(startLangfusePrompts())).langfuse;
  async function read(query: string, secret = secretKey) {
    const headers = { authorization: `Basic ${btoa(`${publicKey}:${secret}`)}` };
    return (await fetch(`${baseUrl}/api/public/v2/prompts/runtime-test-absent${query}`, { headers })).status;
  }
  expect([await read("", "wrong"), await read(""), await read("?version=x")]).toEqual([401, 404, 400]);
});
