import { execFile, execFileSync } from "node:child_process";
import dns from "node:dns";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { type AddressInfo, isIP } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { createHttpClient } from "../../src/outbound/client.ts";
import type { HttpRequest } from "../../src/outbound/http.ts";
import { startForwardProxy } from "../support/forward-proxy.ts";
import { refusingUrl } from "../support/loopback.ts";
import { scratchFolder } from "../support/scratch-folder.ts";
import { startToolServer } from "../support/tool-server.ts";

const ADDRESSES: Record<string, string> = { "inside.test": "127.0.0.1", "outside.test": "127.0.0.2" };

// No lookup reaches a real resolver. As behind many proxies, most outside names do not resolve at all.
beforeEach(() => {
  const realLookup = dns.lookup;
  const lookup = (name: string, options: { all?: boolean }, callback: (...results: unknown[]) => void) => {
    if (isIP(name)) return realLookup(name, options, callback);
    const address = ADDRESSES[name];
    if (name === "slow.test") return;
    if (!address) setImmediate(callback, Object.assign(new Error("not found"), { code: "ENOTFOUND" }));
    else setImmediate(callback, null, options.all ? [{ address, family: 4 }] : address, 4);
  };
  const spy = vi.spyOn(dns, "lookup").mockImplementation(lookup as unknown as typeof dns.lookup);
  return () => spy.mockRestore();
});

function clientOf(proxy: string) {
  const http = createHttpClient({ localHosts: ["127.0.0.1"], proxy });
  onTestFinished(() => http.close());
  return async (url: string, more: Partial<HttpRequest> = {}) => {
    const response = await http.request({
      url,
      method: "POST",
      localOnly: false,
      signal: new AbortController().signal,
      ...more,
    });
    return (await response.text(1000)).text;
  };
}

async function setUp(routes: Record<string, string> = {}) {
  const server = await startToolServer();
  const proxy = await startForwardProxy("me:p@ss", {
    "api.test:80": server.url,
    "outside.test:80": server.url,
    ...routes,
  });
  onTestFinished(async () => void (await Promise.all([proxy.close(), server.close()])));
  const proxyUrl = `http://me:p%40ss@${proxy.host}`;
  return { server, proxy, proxyUrl, send: clientOf(proxyUrl) };
}

/** A server with a certificate of its own for secure.test, which answers with the headers that it got. */
async function startSecureServer() {
  const folder = scratchFolder();
  const [key, cert] = [join(folder, "key.pem"), join(folder, "cert.pem")];
  const options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=secure.test".split(
    " ",
  );
  execFileSync("openssl", [...options, "-keyout", key, "-out", cert], { stdio: "ignore" });
  const server = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, ({ url, headers }, response) =>
    response.end(JSON.stringify({ url, headers })),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { cert, url: `https://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

test("plain HTTP to the outside is forwarded, whether or not its name resolves here", async () => {
  const { server, proxy, send } = await setUp();
  await send("http://user:pw@api.test/pay?n=1", { body: '{"amount":5}' });
  for (const n of [2, 3]) await send(`http://outside.test/pay?n=${n}`);
  expect(proxy.asked).toEqual([
    "POST http://api.test/pay?n=1",
    "POST http://outside.test/pay?n=2",
    "POST http://outside.test/pay?n=3",
  ]);
  expect(server.requests[0]).toMatchObject({
    body: { amount: 5 },
    headers: { host: "api.test", authorization: `Basic ${btoa("user:pw")}` },
  });
});

test("local addresses are reached directly, and so is a bare name that is down", async () => {
  const { server, proxy, send } = await setUp();
  await send(server.url);
  await send(`http://inside.test:${new URL(server.url).port}`);
  await expect(send("http://n8n:5678")).rejects.toThrow("n8n could not be reached: the name does not resolve");
  expect(proxy.asked).toEqual([]);
  expect(server.requests.map(({ headers }) => headers["proxy-authorization"])).toEqual([undefined, undefined]);
});

test("a local-only request never reaches the proxy", async () => {
  const { proxy, send } = await setUp();
  await send("http://outside.test/open");
  await expect(send("http://outside.test/", { localOnly: true })).rejects.toMatchObject({ kind: "blocked" });
  await expect(send("https://api.test/", { localOnly: true })).rejects.toMatchObject({ kind: "unsent" });
  expect(proxy.asked).toEqual(["POST http://outside.test/open"]);
});

test.each(["http", "https"])("over %s, a wrong password or a proxy that is down means unsent", async (scheme) => {
  const { proxy } = await setUp();
  const refused = await clientOf(`http://me:hush@${proxy.host}`)(`${scheme}://api.test/`).catch((error) => error);
  expect([refused.kind, refused.message]).toEqual(["unsent", expect.stringMatching(/407; check .* OUTBOUND_PROXY$/)]);
  const down = await clientOf(await refusingUrl())(`${scheme}://api.test/`).catch((error) => error);
  expect([down.kind, down.message]).toEqual(["unsent", expect.stringMatching(/OUTBOUND_PROXY failed: .*refused/)]);
});

test("a request can be aborted while its name is looked up", async () => {
  const { send } = await setUp();
  await expect(send("http://slow.test/", { signal: AbortSignal.timeout(1) })).rejects.toThrow(/reached: it timed out/);
});

test("HTTPS is tunnelled, with the server's certificate checked and the proxy's password kept from it", async () => {
  const secure = await startSecureServer();
  const { proxy, proxyUrl, send } = await setUp({ "secure.test:443": secure.url });
  await expect(send("https://secure.test/")).rejects.toThrow(/certificate was refused.*starts Node, not in \.env/);
  await expect(send("https://api.test/")).rejects.toThrow(/proxy answered 403; check that it allows this host/);

  // Node takes a private CA only as it starts.
  const script = `
    import dns from "node:dns";
    import { createHttpClient } from "./src/outbound/client.ts";
    dns.lookup = (_name, _options, callback) => callback(new Error("not found"));
    const http = createHttpClient({ proxy: process.env.PROXY });
    for (const n of [1, 2]) console.log(await (await http.fetchFor(false)("https://secure.test/pay?n=" + n)).text());
    await http.close();`;
  const env = { ...process.env, PROXY: proxyUrl, NODE_EXTRA_CA_CERTS: secure.cert };
  const { stdout } = await promisify(execFile)(
    process.execPath,
    ["--import=tsx", "--input-type=module", "-e", script],
    { env },
  );
  expect(
    stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toMatchObject([{ url: "/pay?n=1", headers: { host: "secure.test" } }, { url: "/pay?n=2" }]);
  expect(stdout).not.toContain("proxy-authorization");
  expect(new Set(proxy.asked)).toEqual(new Set(["CONNECT secure.test:443", "CONNECT api.test:443"]));
}, 60_000);
