import { resolve } from "node:path";
import { ProtocolError } from "@modelcontextprotocol/server";
import { afterEach, describe, expect, it, vi } from "vitest";
import { type JsonObject, parseJson } from "../../src/contract/json.ts";
import { McpConnection } from "../../src/tools/mcp-connection.ts";
import { respond, writeForEver } from "../support/loopback.ts";
import { type ServedTool, startMcpServer, textResult } from "../support/mcp-server.ts";
import { answerMcpText } from "../support/mcp-text.ts";
import { call, closedAfterTest, contextWith, OUTSIDE, outcome, probe, toolboxOf, toolOf } from "../support/toolbox.ts";

const schemaOf = (...names: string[]) => ({
  type: "object" as const,
  properties: Object.fromEntries(names.map((name) => [name, { type: "string" }])),
});
const never = () => new Promise<never>(() => {});
const eventually = (check: () => unknown) => vi.waitFor(check, { timeout: 20_000 });

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

describe.each(["modern", "sessions"] as const)("an mcp tool over HTTP (%s)", (era) => {
  async function served(own: Omit<ServedTool, "name"> = {}, more: object = {}) {
    const remote: ServedTool = { name: "it", ...own };
    const server = await closedAfterTest(startMcpServer(era, [{ name: "first" }, { name: "second" }, remote]));
    return { server, remote, tool: await toolOf({ kind: "mcp", url: server.url, ...more }) };
  }

  it("is found on a later page, and called with fixed arguments and headers", async () => {
    const more = { headers: { authorization: "Bearer t" }, fixed_args: { team: "metadata.team" } };
    const { server, tool } = await served({ description: "Theirs.", inputSchema: schemaOf("to", "team") }, more);
    expect(await tool.shape(contextWith())).toEqual({
      description: "Theirs.",
      parameters: schemaOf("to"),
      fingerprint: expect.any(String),
    });
    const result = await call(
      tool,
      { to: "a", team: "x" },
      { fixed: { team: "red" }, headers: { "X-Correlation-Id": "c" } },
    );
    expect(result).toEqual({ status: "succeeded", text: '{"to":"a","team":"red"}' });
    expect(server.calls[0]?.headers).toMatchObject({
      authorization: "Bearer t",
      "x-correlation-id": "c",
      "idempotency-key": "call-1",
    });
    expect(server.methods.includes("initialize")).toBe(era === "sessions");
  });

  it("shares one connection with the server's other tools", async () => {
    const { server } = await served();
    const toolbox = await toolboxOf({
      first: { kind: "mcp", url: server.url },
      b: { kind: "mcp", url: server.url, tool: "second" },
    });
    const results = await Promise.all(
      Array.from({ length: 20 }, (_, n) => call(toolbox.get(n % 2 ? "first" : "b"), { n })),
    );
    expect(results.map(({ text }) => JSON.parse(text).n)).toEqual([...Array(20).keys()]);
    expect(server.methods.filter((method) => method === "server/discover")).toHaveLength(1);
  });

  it("does not lend an air-gapped call a connection to the outside", async () => {
    const server = await closedAfterTest(startMcpServer(era, [{ name: "it" }], { host: OUTSIDE }));
    const tool = await toolOf({ kind: "mcp", url: server.url });
    expect((await call(tool)).status).toBe("succeeded");
    expect(await call(tool, {}, { mode: "air-gapped" })).toEqual(outcome("failed", /not a local address/));
    await expect(tool.shape(contextWith({ mode: "air-gapped" }))).rejects.toThrow(/not a local address/);
    expect(server.calls).toHaveLength(1);
  });

  it("follows the server's schema when asked afresh, told of a change, or after a while", async () => {
    const { server, remote, tool } = await served({}, { parameters: schemaOf("mine") });
    const fingerprint = async (fresh = false) => (await tool.shape(contextWith(), { fresh })).fingerprint;
    const first = await tool.shape(contextWith());
    expect(await tool.shape(contextWith(), { fresh: true })).toBe(first);

    remote.inputSchema = schemaOf("a");
    expect(await fingerprint()).toBe(first.fingerprint);
    const second = await fingerprint(true);
    expect(second).not.toBe(first.fingerprint);

    remote.inputSchema = schemaOf("b");
    await eventually(async () => {
      await server.announceChange();
      expect(await fingerprint()).not.toBe(second);
    });

    remote.inputSchema = schemaOf("a");
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 31_000 });
    expect(await tool.shape(contextWith())).toEqual({ ...first, fingerprint: second });
  });

  it("names the server's tools when it is not among them", async () => {
    const { tool } = await served({}, { tool: "third" });
    expect(await probe(tool)).toMatch(/"third".*first, second, it/);
    await expect(tool.shape(contextWith())).rejects.toThrow(/"third"/);
  });

  it("works beside malformed tools, which fail alone", async () => {
    const { server } = await served();
    const tools = [
      null,
      { description: "It has no name." },
      { name: "list", inputSchema: { type: "array" } },
      { name: "first", description: null, inputSchema: {}, outputSchema: "none", annotations: { readOnlyHint: "yes" } },
      { name: "it", inputSchema: schemaOf("a") },
    ];
    server.state.intercept = (method, response, id) => {
      const result = { tools, resultType: "complete", ttlMs: 0, cacheScope: "private" };
      if (method === "tools/list") respond(response, { body: { jsonrpc: "2.0", id, result } });
      return method === "tools/list";
    };
    const definition = { kind: "mcp", url: server.url };
    const toolbox = await toolboxOf({ it: definition, first: definition, list: definition });
    expect([(await call(toolbox.get("it"))).text, (await call(toolbox.get("first"))).text]).toEqual(["{}", "{}"]);
    expect(await call(toolbox.get("list"))).toEqual(outcome("failed", /describes no object/));
  });

  it("gives up on a list that does not end", async () => {
    const server = await closedAfterTest(
      startMcpServer(
        era,
        Array.from({ length: 99 }, (_, n) => ({ name: `t${n}` })),
      ),
    );
    expect(await call(await toolOf({ kind: "mcp", url: server.url }))).toEqual(outcome("failed", /pagination/));
  });

  it.each<[string, ServedTool["run"], string, RegExp]>([
    ["isError", () => ({ ...textResult("no such row"), isError: true }), "may_have_acted", /no such row/],
    ["bad params", () => Promise.reject(new ProtocolError(-32602, "no id")), "failed", /no id/],
    ["a result that its server refuses", () => ({ content: [{ type: "text" }] }) as never, "may_have_acted", /result/],
    ["a throw", () => Promise.reject(new Error("disk full")), "cut_off", /disk full/],
    ["structured content", () => ({ content: [], structuredContent: { n: 1 } }), "succeeded", /^\{"n":1\}$/],
    [
      "a summary and its data",
      () => ({ ...textResult("One row."), structuredContent: { n: 1 } }),
      "succeeded",
      /^One row\.\n\{"n":1\}$/,
    ],
    [
      "data that its text repeats",
      () => ({ ...textResult('{ "n": 1 }'), structuredContent: { n: 1 } }),
      "succeeded",
      /^\{ "n": 1 \}$/,
    ],
    [
      "text that its data wraps",
      () => ({ ...textResult("hi"), structuredContent: { result: "hi" } }),
      "succeeded",
      /^hi$/,
    ],
    [
      "an image",
      () => ({ content: [{ type: "image", data: "AAAA", mimeType: "image/png" }] }),
      "succeeded",
      /png, left out/,
    ],
    ["a long text", () => textResult("é".repeat(99)), "succeeded", /^é{20}\n\[cut at 41 bytes\]$/],
  ])("reports %s", async (_, run, status, text) => {
    const { tool } = await served({ run }, { max_result_bytes: 41 });
    expect(await call(tool)).toEqual(outcome(status, text));
  });

  it.each([
    [307, "may_have_acted"],
    [401, "failed"],
    [502, "cut_off"],
  ])("takes HTTP %i as %s, and sends the call once", async (status, expected) => {
    const { server, tool } = await served();
    server.state.intercept = (method, response) => {
      if (method === "tools/call") respond(response, { status, headers: { location: "/mcp" } });
      return method === "tools/call";
    };
    expect(await call(tool)).toEqual(outcome(expected, new RegExp(`HTTP ${status}`)));
    expect(server.calls).toHaveLength(1);
  });

  it.each(["text/event-stream", "application/json"])("stops reading an endless %s", async (type) => {
    const { server, tool } = await served({}, { timeout_ms: 600_000 });
    server.state.intercept = (method, response) => {
      if (method === "tools/call") writeForEver(response.writeHead(200, { "content-type": type }), "x".repeat(65_536));
      return method === "tools/call";
    };
    expect((await call(tool)).status).toBe("cut_off");
    await server.calls[0]?.closed;
  });

  it("is cut off as soon as its stream drops, leaves other calls be, and works again", async () => {
    let release = () => {};
    const held = new Promise<void>((resolve) => {
      release = resolve;
    });
    const { server, tool } = await served({ run: () => held.then(() => textResult("done")) }, { timeout_ms: 600_000 });
    const other = call(tool);
    await eventually(() => expect(server.calls).toHaveLength(1));
    const dropped = call(tool);
    await eventually(() => expect(server.calls).toHaveLength(2));
    server.calls[1]?.response.destroy();
    expect((await dropped).status).toBe("cut_off");
    release();
    expect([(await other).text, (await call(tool)).text, server.calls.length]).toEqual(["done", "done", 3]);
  });

  it("closes the stream of a call that is aborted", async () => {
    const controller = new AbortController();
    const { server, tool } = await served({ run: () => Promise.resolve(controller.abort()).then(never) });
    expect(await call(tool, {}, { signal: controller.signal })).toEqual(outcome("cut_off", /stopped/));
    await server.calls[0]?.closed;
  });

  it("is failed, not cut off, when the time runs out before it is sent", async () => {
    const { server, tool } = await served({}, { timeout_ms: 50 });
    server.state.intercept = () => true;
    expect(await call(tool)).toEqual(outcome("failed", /50 ms/));
  });

  it("connects once a server that was failing is back", async () => {
    const { server, tool } = await served();
    server.state.intercept = (_, response) => Boolean(response.writeHead(503).end());
    expect(await call(tool)).toEqual(outcome("failed", /HTTP 503/));
    server.state.intercept = undefined;
    expect((await call(tool)).status).toBe("succeeded");
  });
});

it("starts a new session when one is lost, and does not send the call again", async () => {
  const server = await closedAfterTest(startMcpServer("sessions", [{ name: "it" }]));
  const tool = await toolOf({ kind: "mcp", url: server.url });
  await call(tool);
  await eventually(() => expect(server.methods).toContain("GET"));
  server.forgetSessions();
  expect(await probe(tool)).toBeUndefined();
  await eventually(() => expect(server.methods.filter((method) => method === "GET")).toHaveLength(2));
  server.forgetSessions();
  expect(await call(tool)).toEqual(outcome("failed", /session was lost/));
  expect(server.calls).toHaveLength(2);
  expect((await call(tool)).status).toBe("succeeded");
});

describe("an mcp tool over stdio", () => {
  it("has one process with a bare environment, started again after a crash and ended on close", async () => {
    vi.stubEnv("RUNTIME_ONLY", "1");
    const args = ["--import", "tsx", "test/support/mcp-server-stdio.ts"];
    const server = { kind: "mcp", command: process.execPath, args, env: { GIVEN: "1" } };
    const toolbox = await toolboxOf({ pid: server, variables: server, crash: server });
    const pid = async () => Number((await call(toolbox.get("pid"))).text);
    const variables = (await call(toolbox.get("variables"))).text.split(",");
    expect(variables).toContain("GIVEN");
    expect(variables).not.toContain("RUNTIME_ONLY");
    const first = await pid();
    expect(await pid()).toBe(first);
    expect(await call(toolbox.get("crash"))).toEqual(outcome("cut_off", /run it by hand/));
    const second = await pid();
    expect(second).toBeGreaterThan(0);
    expect(second).not.toBe(first);
    await toolbox.close();
    await eventually(() => expect(() => process.kill(second, 0)).toThrow(/ESRCH/));
    expect(await call(toolbox.get("pid"))).toEqual(outcome("failed", /shutting down/));
  });

  it.each([[{ command: resolve("no-such-program") }], [{ command: process.execPath, args: ["-e", ""] }]])(
    "is failed when %j does not serve",
    async (server) => {
      expect(await call(await toolOf({ kind: "mcp", ...server }))).toEqual(outcome("failed", /Check its command/));
    },
  );

  it("keeps a long number exact, both ways", async () => {
    const args = [
      "-e",
      `${answerMcpText}; require("readline").createInterface(process.stdin).on("line", (line) => console.log(answerMcpText(line)))`,
    ];
    const tool = await toolOf({ kind: "mcp", command: process.execPath, args, tool: "echo" });
    const text = '{"id":1873450921756430337,"price":0.1000000000000000055}';
    expect(await call(tool, parseJson(text) as JsonObject)).toEqual({ status: "succeeded", text: `Echoed.\n${text}` });
  });

  it("works with the reference server", async () => {
    const args = [resolve("node_modules/@modelcontextprotocol/server-everything/dist/index.js"), "stdio"];
    const tool = await toolOf({ kind: "mcp", command: process.execPath, args, tool: "get-sum" });
    expect((await tool.shape(contextWith())).parameters).toMatchObject({ required: ["a", "b"] });
    expect(await call(tool, { a: 2, b: 3 })).toEqual(outcome("succeeded", /is 5/));
    expect(await call(tool, { a: "x" })).toEqual(outcome("may_have_acted", /validation/i));
  });
});

it("times out connecting and listing when the server is silent, and not when the event loop stalls", async () => {
  const server = await closedAfterTest(startMcpServer("modern", [{ name: "it" }]));
  const connect = (timeoutMs: number) =>
    closedAfterTest(new McpConnection({ url: new URL(server.url), headers: {}, fetch }, timeoutMs, () => {}));
  server.state.intercept = () => {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1100);
    return false;
  };
  expect([...(await (await connect(1000)).list(true)).keys()]).toEqual(["it"]);
  server.state.intercept = () => true;
  await expect((await connect(50)).list(true)).rejects.toThrow(/timed out/);
});
