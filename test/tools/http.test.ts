import { getEventListeners } from "node:events";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { refusingUrl, writeForEver } from "../support/loopback.ts";
import { startToolServer, type ToolHandler } from "../support/tool-server.ts";
import { call, closedAfterTest, contextWith, OUTSIDE, outcome, probe, toolOf } from "../support/toolbox.ts";

async function served(path: string, more: object = {}, handler?: ToolHandler) {
  const server = await closedAfterTest(startToolServer(handler));
  return { server, tool: await toolOf({ kind: "http", url: server.url + path, ...more }) };
}

describe("an http tool's request", () => {
  it("posts the arguments, with the fixed ones winning, under the call's key", async () => {
    const { server, tool } = await served("/send", { headers: { Authorization: "Bearer t", "Idempotency-Key": "no" } });
    const { signal } = new AbortController();
    const more = { fixed: { team: "red" }, headers: { "X-Correlation-Id": "c" }, signal };
    const result = await call(tool, JSON.parse('{"team":"blue","__proto__":1,"text":"a\\u0000\\ud83d"}'), more);
    expect(result).toEqual({ status: "succeeded", text: '{"ok":true}' });
    expect(server.requests[0]).toMatchObject({
      method: "POST",
      raw: '{"team":"red","__proto__":1,"text":"a\\u0000\\ud83d"}',
      headers: {
        authorization: "Bearer t",
        "idempotency-key": "call-1",
        "x-correlation-id": "c",
        "content-type": "application/json",
      },
    });
    expect(getEventListeners(signal, "abort")).toEqual([]);
  });

  it("offers one shape, without the fixed arguments", async () => {
    const parameters = { type: "object", properties: { team: {}, id: {} }, required: ["team", "id"] };
    const { tool } = await served("/", { description: "d", parameters, fixed_args: { team: "metadata.team" } });
    expect(tool.shape(contextWith())).toEqual({
      description: "d",
      parameters: { type: "object", properties: { id: {} }, required: ["id"] },
    });
    expect(tool.shape(contextWith())).toBe(tool.shape(contextWith()));
  });

  it("keeps any text within its slot", async () => {
    const { server, tool } = await served("/a/{id}/b?q={q}&team=red", { method: "GET" });
    const text = fc.string({ unit: fc.constantFrom(..."./\\?#&=%2e{}$ é😀\0\n@:q") });
    const property = fc.asyncProperty(text, text, async (id, q) => {
      server.requests.length = 0;
      const { status } = await call(tool, { id, q });
      if (status === "failed")
        return void expect([server.requests, id]).toEqual([[], expect.stringMatching(/\.|^[\s/\\]*$/)]);
      const url = new URL(server.requests[0]?.path ?? "", server.url);
      expect(url.pathname.split("/").map(decodeURIComponent)).toEqual(["", "a", id, "b"]);
      expect([...url.searchParams]).toEqual([
        ["q", q],
        ["team", "red"],
      ]);
    });
    await fc.assert(property, { seed: 1, numRuns: 300 });
  });

  it.each([[""], ["."], [".."], ["../admin"], ["/"], [null], [["a"]], [{}]])(
    "sends nothing for the path slot %j",
    async (id) => {
      const { server, tool } = await served("/accounts/{id}", { method: "DELETE" });
      expect(await call(tool, { id })).toEqual(outcome("failed", /Nothing was sent.*"id"/));
      expect(server.connections).toBe(0);
    },
  );

  it("adds a GET's other arguments to the query, but none that is the URL's or fixed", async () => {
    const { server, tool } = await served("/{id}?team=red", { method: "GET" });
    const args = { id: 7, team: "x", "TEAM[]": "x", "a.b": "x", tags: ["a&b", "\ud83d"], none: null };
    await call(tool, args, { fixed: { a_b: "mine" } });
    expect(server.requests[0]).toMatchObject({ path: "/7?team=red&tags=a%26b&tags=%EF%BF%BD&a_b=mine", raw: "" });
  });

  it.each(["http://{host}/a", "http://127.0.0.1{path}", "http://127.0.0.1/?{key}=1", "ftp://127.0.0.1/"])(
    "does not start with %s",
    async (url) => {
      await expect(toolOf({ kind: "http", url })).rejects.toThrow(/^tools.yaml:7: tools.it: its url/);
    },
  );

  it("is unavailable with an empty url", async () => {
    const tool = await toolOf({ kind: "http", url: "" });
    expect([tool.available, await call(tool)]).toEqual([false, outcome("failed", /unavailable/)]);
  });
});

describe("an http tool's outcome", () => {
  it.each([
    [204, "succeeded"],
    [302, "may_have_acted"],
    [303, "cut_off"],
    [307, "may_have_acted"],
    [408, "may_have_acted"],
    [401, "failed"],
    [429, "failed"],
    [500, "cut_off"],
  ])("for %i is %s, after one request", async (status, expected) => {
    const { server, tool } = await served("/?key=hush", {}, () => ({ status, headers: { location: "/next" } }));
    const result = await call(tool);
    expect(result).toEqual(outcome(expected, new RegExp(`HTTP ${status}`)));
    expect(result.text).not.toContain("hush");
    expect(server.requests).toHaveLength(1);
  });

  it("is failed for the 200 of an n8n that is starting, but not for a reply that quotes it", async () => {
    const starting = "n8n is starting up. Please wait";
    const { server, tool } = await served("/webhook/pay", {}, () => ({ body: starting }));
    expect(await call(tool)).toEqual(outcome("failed", /did not run: n8n is starting up/));
    server.handle(() => ({ body: { log: starting } }));
    expect((await call(tool)).status).toBe("succeeded");
  });

  it("is failed where nothing listens, as the probe says", async () => {
    const tool = await toolOf({ kind: "http", url: await refusingUrl() });
    expect(await call(tool)).toEqual(outcome("failed", /"it".*refused.*running/));
    expect(await probe(tool)).toMatch(/refused/);
  });

  it("is never produced by the probe", async () => {
    const { server, tool } = await served("/delete", { headers: { authorization: "Bearer t" } }, () => ({
      status: 404,
    }));
    expect(await probe(tool)).toBeUndefined();
    expect(server.requests.map(({ method, path, headers }) => [method, path, headers.authorization])).toEqual([
      ["OPTIONS", "/", undefined],
    ]);
  });

  it("is cut off when the connection drops, before the status or after", async () => {
    const { server, tool } = await served("/", {}, () => ({ raw: (response) => response.destroy() }));
    expect(await call(tool)).toEqual(outcome("cut_off", /broke off/));
    server.handle(() => ({ raw: (response) => response.write("half", () => response.destroy()) }));
    expect(await call(tool)).toEqual(outcome("cut_off", /broke off/));
  });

  it("is cut off at its time-out, with the socket closed", async () => {
    const { server, tool } = await served("/", { timeout_ms: 1000 }, () => ({ raw() {} }));
    expect(await call(tool)).toEqual(outcome("cut_off", /timeout_ms/));
    await server.requests[0]?.closed;
  });

  it("is cut off by an abort in flight, and failed by one that came first", async () => {
    const controller = new AbortController();
    const { server, tool } = await served("/", {}, () => ({ raw: () => controller.abort() }));
    expect(await call(tool, {}, { signal: controller.signal })).toEqual(outcome("cut_off", /stopped/));
    expect(await call(tool, {}, { signal: controller.signal })).toEqual(outcome("failed", /not called/));
    expect(server.requests).toHaveLength(1);
  });

  const PDF = Buffer.from("%PDF-1.7\n%\xe2\xe3\xcf\xd3\n", "latin1");
  it.each<[string | undefined, Buffer, string]>([
    ["text/plain; charset=ISO-8859-1", Buffer.from("Málaga £5", "latin1"), "Málaga £5"],
    ['text/csv;Charset="windows-1252"', Buffer.from([0x80, 0x35]), "€5"],
    ["text/plain; charset=shift_jis", Buffer.from([0x93, 0xfa, 0x96, 0x7b]), "日本"],
    ["application/json; charset=utf-16", Buffer.from('\ufeff"é"', "utf16le"), '"é"'],
    ["application/json; charset=utf8mb4", Buffer.from('\ufeff"é"'), '"é"'],
    ["application/octet-stream", Buffer.from('{"a":"é"}'), '{"a":"é"}'],
    [
      "text/plain",
      Buffer.from("£5", "latin1"),
      "\ufffd5\n[each \ufffd stands for text that could not be read as utf-8]",
    ],
    ["application/pdf", Buffer.from("%PDF-1.0"), "[binary reply of type application/pdf, 8 bytes, left out]"],
    ["image/png", Buffer.alloc(70_000, 1), "[binary reply of type image/png, over 65536 bytes, left out]"],
    [undefined, PDF, "[binary reply of type unknown, 15 bytes, left out]"],
  ])("reads a reply of type %s, as a result or as an error", async (type, bytes, text) => {
    const reply =
      (status: number): ToolHandler =>
      () => ({ raw: (response) => response.writeHead(status, type ? { "content-type": type } : {}).end(bytes) });
    const { server, tool } = await served("/", {}, reply(200));
    expect(await call(tool)).toEqual({ status: "succeeded", text });
    server.handle(reply(400));
    expect((await call(tool)).text).toContain(text.replace("65536", "4096"));
  });

  it("is cut visibly, on a whole character, however long the reply", async () => {
    const { tool } = await served("/", { max_result_bytes: 10 }, () => ({
      raw: (response) => writeForEver(response, "😀".repeat(999)),
    }));
    expect(await call(tool)).toEqual({ status: "succeeded", text: "😀😀\n[cut at 10 bytes]" });
  });
});

describe.each([
  { kind: "http" },
  { kind: "mcp" },
  { kind: "searxng" },
  { kind: "qdrant", collection: "c", embedding_model: "e" },
  { kind: "supabase", table: "t", columns: ["query"] },
])("a $kind tool", (definition) => {
  const models = { embed: async () => [1] };

  it("opens no socket to the outside when air-gapped", async () => {
    const outside = await closedAfterTest(startToolServer(undefined, { host: OUTSIDE }));
    const tool = await toolOf({ ...definition, url: outside.url }, models);
    const blocked: string[] = [];
    const result = await call(tool, { query: "q" }, { mode: "air-gapped", onBlocked: (host) => blocked.push(host) });
    expect([result, blocked, outside.connections]).toEqual([outcome("failed", /LOCAL_HOSTS/), [OUTSIDE], 0]);
    await call(tool, { query: "q" }, { mode: "self-hosted" });
    expect(outside.connections).toBeGreaterThan(0);
  });

  it("starts while its service is down, and then says so", async () => {
    const tool = await toolOf({ ...definition, url: await refusingUrl() }, models);
    expect(await call(tool, { query: "q" })).toEqual(outcome("failed", /"it".*refused.*running/));
    expect(await probe(tool)).toMatch(/refused/);
  });

  if (definition.kind === "http") return;
  it("takes no web page for a result", async () => {
    const page = await closedAfterTest(startToolServer(() => ({ body: "<html>Sign in</html>" })));
    const tool = await toolOf({ ...definition, url: page.url }, models);
    expect(await call(tool, { query: "q" })).toEqual(
      outcome(definition.kind === "mcp" ? "failed" : "may_have_acted", /its url/),
    );
  });
});
