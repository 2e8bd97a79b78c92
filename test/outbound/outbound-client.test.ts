import dns from "node:dns";
import { getEventListeners } from "node:events";
import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { afterEach, describe, expect, test, vi } from "vitest";
import { ConfigurationError } from "../../src/contract/errors.ts";
import { createHttpClient } from "../../src/outbound/client.ts";
import type { HttpRequest } from "../../src/outbound/http.ts";
import { parseLocalHosts } from "../../src/outbound/local-hosts.ts";
import { everythingMustBeLocal, modelsMustBeLocal, strictestMode } from "../../src/policy/modes.ts";
import { refusingUrl, writeForEver } from "../support/loopback.ts";
import { startToolServer, type ToolHandler } from "../support/tool-server.ts";

vi.setConfig({ testTimeout: 60_000 });

const opened: { close(): Promise<void> }[] = [];
afterEach(async () => {
  vi.restoreAllMocks();
  await Promise.all(opened.splice(0).map((each) => each.close()));
});

/** Only 127.0.0.1 and the `.corp` names are local, so 127.0.0.2 plays the outside. */
async function setUp(handler?: ToolHandler) {
  const http = createHttpClient({ localHosts: ["127.0.0.1", "*.corp"] });
  const inside = await startToolServer(handler);
  const outside = await startToolServer(undefined, { host: "127.0.0.2" });
  opened.push(http, inside, outside);
  const { signal } = new AbortController();
  const send = (url: string, more: Partial<HttpRequest> = {}) =>
    http.request({ url, method: "POST", localOnly: true, signal, ...more });
  const read = async (url: string, more: Partial<HttpRequest> = {}) => (await (await send(url, more)).text(1e7)).text;
  return { http, inside, outside, send, read, signal };
}

/** Each lookup gets the next answer. None reaches a real resolver. */
function resolveTo(...answers: string[][]) {
  const lookup = (_name: string, _options: unknown, callback: (error: Error | null, found: unknown) => void) => {
    const found = answers.shift()?.map((address) => ({ address, family: 4 }));
    setImmediate(callback, found ? null : Object.assign(new Error("not found"), { code: "ENOTFOUND" }), found);
  };
  return vi.spyOn(dns, "lookup").mockImplementation(lookup as typeof dns.lookup);
}

const withHost = (url: string, host: string) => `http://${host}:${new URL(url).port}`;
const never = () => new Promise<undefined>(() => {});

test("the strictest mode wins, and says what must be local", () => {
  expect(strictestMode("self-hosted", "air-gapped", "cloud-connected")).toBe("air-gapped");
  expect(strictestMode(null, "self-hosted", undefined, "cloud-connected")).toBe("self-hosted");
  const modes = ["cloud-connected", "self-hosted", "air-gapped"] as const;
  expect(modes.map(modelsMustBeLocal)).toEqual([false, true, true]);
  expect(modes.map(everythingMustBeLocal)).toEqual([false, false, true]);
});

describe("LOCAL_HOSTS", () => {
  test("defaults to loopback and the private ranges, without link-local", () => {
    const { hasAddress } = parseLocalHosts();
    const local = ["127.9.9.9", "::1", "10.1.2.3", "172.31.0.1", "192.168.1.1", "fd00::1", "::ffff:10.0.0.1"];
    const other = ["169.254.1.1", "fe80::1", "172.32.0.1", "192.0.2.1", "::ffff:192.0.2.1", "0.0.0.0", "::", "x"];
    expect([...local, ...other].filter(hasAddress)).toEqual(local);
  });

  test("replaces the default, and matches a suffix only at a dot", () => {
    const hosts = parseLocalHosts([" Ollama ", ".corp", "*.lan", "192.0.2.0/24", "[fd00::1]", "::ffff:10.0.0.0/104"]);
    const names = ["ollama", "OLLAMA.", "a.corp", "a.b.lan"];
    expect([...names, "xcorp", "corp", "a.corp.test", "my-ollama"].filter(hosts.hasName)).toEqual(names);
    const addresses = ["192.0.2.7", "fd00::1", "10.2.3.4"];
    expect([...addresses, "127.0.0.1", "fd00::2"].filter(hosts.hasAddress)).toEqual(addresses);
  });

  test.each(["", "*", ".", "http://a", "a:11434", "10.0.0.0/33", "10.0.0/8", "10.0.0.256", "10.*", "a b", "010.0.0.1"])(
    "refuses the entry %j",
    (entry) => expect(() => createHttpClient({ localHosts: [entry] })).toThrow(ConfigurationError),
  );
});

describe("a local-only request", () => {
  test.each(["127.0.0.2", "[::ffff:127.0.0.2]", "2130706434", "0x7f.2"])("opens no socket to %s", async (host) => {
    const { http, outside, send, read } = await setUp();
    const url = withHost(outside.url, host);
    await expect(send(url)).rejects.toMatchObject({ kind: "blocked" });
    await expect(http.fetchFor(true)(url)).rejects.toMatchObject({ kind: "blocked" });
    expect(await http.isLocal(url)).toBe(false);
    await read(outside.url, { localOnly: false });
    expect(outside.connections).toBe(1);
  });

  test("does not reuse a socket that is already open to the outside", async () => {
    const { outside, send, read } = await setUp();
    await read(outside.url, { localOnly: false });
    await expect(send(outside.url)).rejects.toMatchObject({ kind: "blocked", host: "127.0.0.2" });
    expect(outside.requests).toHaveLength(1);
  });

  test("dials only the local addresses of a name, after one lookup", async () => {
    const { inside, outside, send, read } = await setUp();
    const lookup = resolveTo(["127.0.0.2", "127.0.0.1"], ["127.0.0.2", "127.0.0.1"], ["127.0.0.2"]);
    await read(withHost(inside.url, "both.test"));
    expect(lookup).toHaveBeenCalledTimes(1);
    await send(withHost(outside.url, "both.test")).catch(() => {});
    await expect(send(withHost(outside.url, "out.test"))).rejects.toMatchObject({ kind: "blocked", host: "out.test" });
    expect(outside.connections).toBe(0);
  });

  test("reaches a listed name wherever it resolves", async () => {
    const { http, outside, read } = await setUp();
    resolveTo(["127.0.0.2"]);
    expect(await read(withHost(outside.url, "llm.corp"))).toBe('{"ok":true}');
    expect(await http.isLocal("http://llm.corp")).toBe(true);
    expect(await http.isLocal("not a url")).toBe(false);
  });

  test("follows no redirect", async () => {
    const { http, inside, outside, send } = await setUp();
    inside.handle(() => ({ status: 307, headers: { location: outside.url } }));
    expect((await send(inside.url, { localOnly: false })).status).toBe(307);
    expect((await http.fetchFor(false)(inside.url, { redirect: "follow" })).status).toBe(307);
    expect(outside.connections).toBe(0);
  });
});

describe("faults", () => {
  test("are unsent where nothing can have left, and name no path, query or credential", async () => {
    const { inside, send } = await setUp();
    const refused = `${(await refusingUrl()).replace("//", "//me:hush@")}/hush?key=hush`;
    resolveTo();
    const errors = await Promise.all(
      [
        send(refused),
        send("http://nowhere.test/hush"),
        send(inside.url.replace("http:", "https:")),
        send("file:///hush"),
        send(inside.url, { signal: AbortSignal.abort() }),
        send(inside.url, { headers: { "bad name": "hush" } }),
      ].map((sending) => sending.catch((error) => error)),
    );
    expect(errors.map(({ kind }) => kind)).toEqual(Array(6).fill("unsent"));
    expect(errors.join()).not.toContain("hush");
    expect(inside.requests).toEqual([]);
  });

  test("an abort while connecting is unsent, and the request never follows", async () => {
    const { inside, send, read } = await setUp();
    const controller = new AbortController();
    const sending = send(`${inside.url}/aborted`, { signal: controller.signal });
    controller.abort();
    await expect(sending).rejects.toMatchObject({ kind: "unsent" });
    await read(`${inside.url}/later`);
    expect(inside.requests.map(({ path }) => path)).toEqual(["/later"]);
  });

  test.each<[string, ToolHandler]>([
    ["a reset", () => ({ raw: (response) => response.socket?.resetAndDestroy() })],
    ["a close", () => ({ raw: (response) => response.socket?.end() })],
    ["a reply that is not HTTP", () => ({ raw: (response) => response.socket?.end("hello\r\n\r\n") })],
    ["half a body", () => ({ raw: (response) => response.write("half", () => response.destroy()) })],
    ["half a gzip body", () => ({ body: gzipSync("whole").subarray(0, 12), headers: { "content-encoding": "gzip" } })],
    ["a damaged gzip body", () => ({ body: "not gzip", headers: { "content-encoding": "gzip" } })],
  ])("%s is cut_off, on a kept-alive socket too, and is not sent again", async (_, handler) => {
    const { inside, read } = await setUp();
    await read(inside.url);
    inside.handle(handler);
    await expect(read(`${inside.url}/act`, { method: "PUT" })).rejects.toMatchObject({ kind: "cut_off" });
    expect(inside.at("/act")).toHaveLength(1);
  });

  test.each(["abort", "close"])("%s after sending is cut_off and closes the socket", async (how) => {
    const { http, inside, send } = await setUp(never);
    const controller = new AbortController();
    const outcome = send(inside.url, { signal: controller.signal }).catch((error) => error);
    const { closed } = await inside.waitFor(() => true);
    if (how === "abort") controller.abort();
    else await http.close();
    expect(await outcome).toMatchObject({ kind: "cut_off" });
    await closed;
  });

  test("a socket that sat idle while the event loop was blocked is not used again", async () => {
    const { inside, read } = await setUp();
    await read(inside.url);
    vi.spyOn(performance, "now").mockReturnValue(performance.now() + 5000);
    await read(inside.url);
    expect(inside.connections).toBe(2);
  });
});

describe("bodies and headers", () => {
  test("an endless body is cut on a whole character, and its socket closed", async () => {
    const { inside, send } = await setUp(() => ({ raw: (response) => writeForEver(response, "€".repeat(1000)) }));
    expect(await (await send(inside.url)).text(10)).toEqual({ text: "€€€", truncated: true });
    await inside.requests[0]?.closed;
  });

  test("a body of exactly the bound is whole, however late it is read", async () => {
    const body = "x".repeat(1_000_000);
    const { inside, send, read } = await setUp(() => ({ body, headers: { connection: "close" } }));
    const response = await send(inside.url);
    await read(inside.url);
    expect(await response.text(body.length)).toEqual({ text: body, truncated: false });
  });

  test.each([
    ["gzip", gzipSync],
    ["deflate", deflateSync],
    ["br", brotliCompressSync],
  ])("%s is inflated no further than the bound", async (encoding, compress) => {
    const headers = { "content-encoding": encoding };
    const { inside, send, read } = await setUp(() => ({ body: compress(Buffer.alloc(4_000_000, "a")), headers }));
    expect(await (await send(inside.url)).text(3)).toEqual({ text: "aaa", truncated: true });
    inside.handle(() => ({ status: 204, body: "", headers }));
    expect(await read(inside.url)).toBe("");
  });

  test("a header's value cannot add a header or break the request", async () => {
    const { inside, read } = await setUp();
    const headers = { "X-Id": "a\r\nx-added: 1\0é\ud83d", "Content-Length": "1" };
    await read(inside.url.replace("//", "//me:p%40ss@"), { headers, body: "whole" });
    expect(inside.requests[0]).toMatchObject({
      raw: "whole",
      headers: { "x-id": "a%0D%0Ax-added: 1%00%C3%A9%EF%BF%BD", authorization: `Basic ${btoa("me:p@ss")}` },
    });
  });

  test("fetchFor carries a request and streams its reply", async () => {
    const { http, inside, signal } = await setUp(({ body }) => ({ status: 201, body, headers: { "x-a": "b" } }));
    const response = await http.fetchFor(true)(new URL(inside.url), { method: "POST", body: '{"n":1}', signal });
    expect([response.status, response.headers.get("x-a"), await response.json()]).toEqual([201, "b", { n: 1 }]);
    inside.handle(() => ({ raw: (endless) => endless.write("data: 1\n\n") }));
    const reader = (await http.fetchFor(true)(inside.url, { signal })).body?.getReader();
    expect(Buffer.from((await reader?.read())?.value).toString()).toBe("data: 1\n\n");
    await reader?.cancel();
    await inside.requests[1]?.closed;
    expect(getEventListeners(signal, "abort")).toEqual([]);
  });
});

test("2,000 slow calls are in flight at once, under one abort listener that then goes", async () => {
  const { inside, read, signal } = await setUp();
  const listeners = inside.waitFor(() => true, 2000).then(() => getEventListeners(signal, "abort").length);
  inside.handle(async () => ({ body: await listeners }));
  const answers = await Promise.all(Array.from({ length: 2000 }, () => read(inside.url)));
  expect(new Set(answers)).toEqual(new Set(["1"]));
  expect(getEventListeners(signal, "abort")).toEqual([]);
});
