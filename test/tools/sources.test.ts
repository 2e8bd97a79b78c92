import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { type JsonObject, parseJson } from "../../src/contract/json.ts";
import { compileSchema } from "../../src/policy/json-schema.ts";
import { embeddingOf } from "../support/model-server.ts";
import { startPostgrest } from "../support/postgrest.ts";
import { startQdrant } from "../support/qdrant.ts";
import { type SearxngOptions, startSearxng } from "../support/searxng.ts";
import { startToolServer } from "../support/tool-server.ts";
import { call, closedAfterTest, contextWith, outcome, probe, toolOf } from "../support/toolbox.ts";

describe("a searxng tool", () => {
  async function served(options: SearxngOptions = {}, more: object = {}) {
    const server = await closedAfterTest(startSearxng(options));
    return { server, tool: await toolOf({ kind: "searxng", url: `${server.url}/`, ...more }) };
  }

  it("gives a page of results, and lets the model set nothing but the words and the page", async () => {
    const { server, tool } = await served({}, { limit: 1, categories: ["it", "news"], language: "de" });
    const { text } = await call(tool, { query: "a&format=html", page: 2, engines: "x" }, { fixed: { safesearch: 2 } });
    expect(JSON.parse(text)).toEqual({
      results: [{ title: "Result 11", url: "https://example.org/11", content: "About a&format=html" }],
    });
    expect(Object.fromEntries(server.searches[0] ?? [])).toEqual({
      q: "a&format=html",
      format: "json",
      categories: "it,news",
      language: "de",
      pageno: "2",
      safesearch: "2",
    });
  });

  it("turns commands into words", async () => {
    const { server, tool } = await served();
    await call(tool, { query: "!!g :fr\t<3 a\u001c!ddg\u0085:!x site:example.org" });
    expect([server.commands, server.searches[0]?.get("q")]).toEqual([[], "g fr 3 a ddg x site:example.org"]);
    expect(await call(tool, { query: "!! " })).toEqual(outcome("failed", /"query"/));
  });

  it.each([
    [{ json: false }, "failed", /SearXNG.*search\.formats/],
    [{ limiter: true }, "failed", /server\.limiter/],
    [{ enginesDown: true }, "failed", /one: timeout; two: CAPTCHA/],
    [{}, "succeeded", /found nothing/],
  ])("with %j explains an empty answer", async (options, status, text) => {
    expect(await call((await served(options)).tool, { query: "nothing" })).toEqual(outcome(status, text));
  });

  it("is probed without a search", async () => {
    const { server, tool } = await served();
    expect([await probe(tool), server.searches]).toEqual([undefined, []]);
    expect(await probe((await served({ json: false })).tool)).toMatch(/search\.formats/);
  });
});

describe("a qdrant tool", () => {
  const collection = `runtime-test-${randomUUID()}`;
  const models = { embed: async ({ text }: { text: string }) => embeddingOf(text) };
  let qdrant: Awaited<ReturnType<typeof startQdrant>>;

  async function admin(method: string, path: string, body?: object) {
    const headers = { "api-key": qdrant.apiKey, "content-type": "application/json" };
    const response = await fetch(`${qdrant.url}/collections/${collection}${path}`, {
      method,
      headers,
      body: JSON.stringify(body),
    });
    expect(response.status).toBe(200);
  }
  const toolWith = (more: object = {}, embedder = models) =>
    toolOf(
      {
        kind: "qdrant",
        url: qdrant.url,
        api_key: qdrant.apiKey,
        collection,
        embedding_model: "e",
        vector: "text",
        ...more,
      },
      embedder,
    );
  const idsIn = ({ text }: { text: string }) =>
    JSON.parse(text)
      .passages.map(({ id }: { id: number }) => id)
      .sort();

  beforeAll(async () => {
    qdrant = await startQdrant();
    const point = (id: number, text: string, payload: object) => ({ id, vector: { text: embeddingOf(text) }, payload });
    await admin("PUT", "", { vectors: { text: { size: 8, distance: "Cosine" } } });
    const points = [
      point(1, "aaab", { content: "aaab", metadata: { team: "red", open: true } }),
      point(2, "aabb", { page_content: "aabb", metadata: { team: "blue", open: true } }),
      point(3, "accc", { title: "accc", metadata: { team: "red", open: false } }),
    ];
    await admin("PUT", "/points?wait=true", { points });
  });
  afterAll(async () => {
    await admin("DELETE", "");
    await qdrant.close();
  });

  it("gives the nearest passages, in either of LangChain's layouts or in none", async () => {
    const tool = await toolWith();
    expect(JSON.parse((await call(tool, { query: "a" })).text).passages).toMatchObject([
      { id: 1, text: "aaab", metadata: { team: "red" } },
      { id: 2, text: "aabb" },
      { id: 3, payload: { title: "accc" } },
    ]);
    expect(await probe(tool)).toBeUndefined();
    expect(idsIn(await call(await toolWith({ limit: 1 }), { query: "c" }))).toEqual([3]);
    expect(await call(await toolWith({ score_threshold: 0.5 }), { query: "d" })).toEqual(
      outcome("succeeded", /found nothing/),
    );
  });

  it("keeps to its filter and its fixed arguments, whatever the model adds", async () => {
    const tool = await toolWith({ filter: { should: [{ key: "metadata.open", match: { value: true } }] } });
    const args = { query: "a", filter: {}, "metadata.team": "blue", collection: "other" };
    expect(idsIn(await call(tool, args, { fixed: { "metadata.team": "red" } }))).toEqual([1]);
    expect(idsIn(await call(tool, args, { fixed: { "metadata.team": ["red", "blue"] } }))).toEqual([1, 2]);
    expect(await call(tool, args, { fixed: { "metadata.team": null } })).toEqual(outcome("failed", /fixed_args/));
  });

  it("names the hint for each refusal", async () => {
    const ask = async (...given: Parameters<typeof toolWith>) => call(await toolWith(...given), { query: "a" });
    expect(await ask({ collection: "runtime-test-absent" })).toEqual(
      outcome("failed", /Qdrant.*"runtime-test-absent" exists/),
    );
    expect(await ask({ vector: "image" })).toEqual(outcome("failed", /Set vector/));
    expect(await ask({ filter: { mustt: [] } })).toEqual(outcome("failed", /Check its filter/));
    expect(await ask({}, { embed: async () => [1, 2] })).toEqual(outcome("failed", /Set embedding_model/));
    expect(await ask({}, { embed: () => Promise.reject(new Error("down")) })).toEqual(
      outcome("failed", /embed.*"e": down/),
    );
    if (qdrant.apiKey) expect(await ask({ api_key: "wrong" })).toEqual(outcome("failed", /api_key/));
  });
});

describe("a supabase tool", () => {
  let project: Awaited<ReturnType<typeof startPostgrest>>;
  const table = { kind: "supabase", table: "runtime_test_facts", columns: ["id", "subject", "order"], order: "id" };
  const toolWith = (more: object = {}) => toolOf({ ...table, url: project.url, api_key: project.apiKey, ...more });
  const idsIn = ({ text }: { text: string }) => (parseJson(text) as { rows: JsonObject[] }).rows.map(({ id }) => id);

  beforeAll(async () => {
    project = await startPostgrest(4);
  });
  afterAll(() => project.close());

  it("reads the declared columns, with every digit of a large id", async () => {
    const tool = await toolWith();
    const text = '{"rows":[{"id":9007199254740993,"subject":"large","order":"sixth"}]}';
    for (const args of ['{"subject":"large"}', '{"id":9007199254740993}', '{"id":[9007199254740993]}']) {
      expect((await call(tool, parseJson(args) as JsonObject)).text).toBe(text);
    }
    expect(await probe(tool)).toBeUndefined();
  });

  it.each<[JsonObject, number[]]>([
    [{ subject: "boxes" }, [1]],
    [{ subject: "boxes", team: "blue" }, [1]],
    [{ subject: "a,b" }, [2]],
    [{ subject: "x&team=eq.blue + 1" }, [5]],
    [{ subject: ["a,b", 'say "hi" \\ (now)', 'x","boxes'] }, [2, 3]],
    [{ order: "third", id: [3, 4] }, [3]],
  ])("matches %j as plain values within the fixed team", async (args, ids) => {
    expect(idsIn(await call(await toolWith(), args, { fixed: { team: "red" } }))).toEqual(ids);
  });

  it("takes no operator, select or other column from the model", async () => {
    const tool = await toolWith({ filters: ["subject", "team"], fixed_args: { team: "metadata.team" } });
    const { parameters } = await tool.shape(contextWith());
    expect(Object.keys(parameters.properties ?? {})).toEqual(["subject", "offset"]);
    expect(compileSchema(parameters)({ subject: ["a", 1], offset: 2 })).toEqual([]);
    expect(await call(tool, { subject: "neq.boxes" })).toEqual(outcome("succeeded", /no rows/));
    const refused: JsonObject[] = [
      { select: "*" },
      { secret: "hidden" },
      { id: 1 },
      { subject: { neq: 1 } },
      { subject: "a\0" },
      { offset: -1 },
    ];
    for (const args of refused) expect((await call(tool, args)).status).toBe("failed");
    expect(await call(tool, {}, { fixed: { team: null } })).toEqual(outcome("failed", /Nothing was read/));
  });

  it.each([{ limit: 2 }, { limit: 20 }, { max_result_bytes: 250 }])(
    "pages through every row once with %j",
    async (more) => {
      const tool = await toolWith(more);
      const ids = [];
      for (let offset: number | undefined = 0; offset !== undefined; ) {
        const page = await call(tool, { offset });
        ids.push(...idsIn(page));
        offset = JSON.parse(page.text).next_offset;
      }
      expect(ids).toEqual([1, 2, 3, 4, 5, parseJson("9007199254740993")]);
    },
  );

  it.each<[object, JsonObject, RegExp]>([
    [{ api_key: "sb_publishable_wrong" }, {}, /Supabase.*api_key/],
    [{ table: "runtime_test_absent" }, {}, /Check its table/],
    [{ columns: ["absent"] }, {}, /Check its columns/],
    [{ schema: "absent" }, {}, /exposed schemas/],
    [{}, { id: "x" }, /column's type/],
  ])("names the hint for %j %j", async (more, args, hint) => {
    expect(await call(await toolWith(more), args)).toEqual(outcome("failed", hint));
  });

  it("asks for one row more than a page, and never for a count", async () => {
    const server = await closedAfterTest(startToolServer(() => ({ body: [{ id: 1 }, { id: 2 }, { id: 3 }] })));
    const page = await call(await toolWith({ url: server.url, limit: 2 }));
    expect(JSON.parse(page.text)).toMatchObject({ next_offset: 2, rows: [{ id: 1 }, { id: 2 }] });
    expect(server.requests.map(({ path, headers }) => [path.includes("limit=3"), headers.prefer])).toEqual([
      [true, undefined],
    ]);
  });

  it("sends a JWT key as a bearer token too, and only ever a GET", async () => {
    const server = await closedAfterTest(startToolServer(() => ({ body: [] })));
    await call(await toolWith({ url: `${server.url}/rest/v1/`, api_key: "a.b.c" }));
    expect(server.at("/rest/v1/runtime_test_facts")).toMatchObject([
      { method: "GET", headers: { apikey: "a.b.c", authorization: "Bearer a.b.c" } },
    ]);
  });
});
