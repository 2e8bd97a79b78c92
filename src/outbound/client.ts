import { onAbort } from "./abort.ts";
import { connectorToAnyHost, connectorToLocalHosts, locate } from "./connector.ts";
import { outboundError } from "./errors.ts";
import { abortCause, Exchange } from "./exchange.ts";
import { fetchThrough } from "./fetch.ts";
import { type HttpClient, type HttpRequest, type HttpResponse, OutboundError } from "./http.ts";
import { parseLocalHosts, withoutBrackets } from "./local-hosts.ts";
import { ConnectionPool } from "./pool.ts";
import { basicAuthorization, createProxy, proxyRefusal } from "./proxy.ts";

const FRAMING_HEADERS = new Set([
  "connection",
  "content-length",
  "expect",
  "keep-alive",
  "transfer-encoding",
  "upgrade",
]);
const PROXY_AUTHENTICATION_REQUIRED = 407;
const NOT_PRINTABLE_ASCII = /[^\x20-\x7e]+/g;

/** Throws a `ConfigurationError` for an entry of `localHosts` that it cannot read. */
export function createHttpClient(options: { localHosts?: string[]; proxy?: string } = {}): HttpClient {
  const localHosts = parseLocalHosts(options.localHosts);
  // The check is made on connecting, so a socket that was opened without it must never serve a local-only request.
  const localPool = new ConnectionPool(connectorToLocalHosts(localHosts));
  const anyPool = new ConnectionPool(connectorToAnyHost());
  const proxy = options.proxy ? createProxy(options.proxy, localHosts) : undefined;
  const proxyPool = proxy && new ConnectionPool(proxy.connect);
  let isClosed = false;

  async function request(given: HttpRequest): Promise<HttpResponse> {
    const url = parseHttpUrl(given.url);
    if (!url) throw new OutboundError("unsent", "", "the address is not a valid http:// or https:// URL");
    const host = withoutBrackets(url.hostname);
    // A local-only request never uses the proxy, which would carry it out of the network from a local address.
    if (given.localOnly) return send(localPool, url, given);
    if (!proxy || !proxyPool) return send(anyPool, url, given);
    if (!(await unlessAborted(proxy.serves(host), given.signal))) return send(localPool, url, given);
    if (url.protocol === "https:") return send(proxyPool, url, given);
    const headers = { ...given.headers, ...proxy.headers };
    const response = await send(proxyPool, url, { ...given, headers }, { isForwarded: true });
    if (response.status !== PROXY_AUTHENTICATION_REQUIRED) return response;
    response.body.destroy();
    throw proxyRefusal(host, response.status);
  }

  function send(
    pool: ConnectionPool,
    url: URL,
    given: HttpRequest,
    { isForwarded = false } = {},
  ): Promise<HttpResponse> {
    return new Promise((resolve, reject) => {
      const { method, headers, body, signal } = given;
      const host = withoutBrackets(url.hostname);
      if (isClosed) throw new OutboundError("unsent", host, `${host} was not called: the runtime is shutting down`);
      if (signal.aborted) throw outboundError(host, false, abortCause(signal));
      const path = url.pathname + url.search;
      // A proxy needs the origin in the request line. Some close after each reply and do not say so, so none is reused.
      const route = isForwarded ? { path: url.origin + path, reset: true } : { path };
      const message = { method, headers: wireHeaders(url, headers), body, ...route };
      const lease = pool.lease(url.origin);
      lease.client.dispatch(message, new Exchange(host, lease, signal, { resolve, reject }));
    });
  }

  return {
    request,
    fetchFor: (localOnly) => fetchThrough(request, localOnly),
    async isLocal(address) {
      const url = parseHttpUrl(address);
      return url !== undefined && (await locate(localHosts, withoutBrackets(url.hostname))) === "local";
    },
    async close() {
      isClosed = true;
      await Promise.all([localPool.close(), anyPool.close(), proxyPool?.close()]);
    },
  };
}

/** Gives undefined as soon as the signal aborts, since a lookup cannot be cancelled. */
function unlessAborted<Value>(work: Promise<Value>, signal: AbortSignal): Promise<Value | undefined> {
  return new Promise((resolve, reject) => {
    if (signal.aborted) return resolve(undefined);
    const stopWatching = onAbort(signal, () => resolve(undefined));
    work.then(resolve, reject).finally(stopWatching);
  });
}

export function parseHttpUrl(address: string): URL | undefined {
  try {
    const url = new URL(address);
    return url.protocol === "http:" || url.protocol === "https:" ? url : undefined;
  } catch {
    return undefined;
  }
}

/** Names and values in turn. Of two names that differ only in case, the later wins. */
function wireHeaders(url: URL, given: Record<string, string> = {}): string[] {
  const headers = new Map([["user-agent", "synedrix-agent-runtime"]]);
  const authorization = basicAuthorization(url);
  if (authorization) headers.set("authorization", authorization);
  for (const [name, value] of Object.entries(given)) headers.set(name.toLowerCase(), value);
  const wire: string[] = [];
  for (const [name, value] of headers) {
    if (!FRAMING_HEADERS.has(name)) wire.push(name, value.trim().replace(NOT_PRINTABLE_ASCII, percentEncode));
  }
  return wire;
}

/** By way of a buffer, which turns a lone surrogate into U+FFFD where `encodeURIComponent` would throw. */
function percentEncode(text: string): string {
  return encodeURIComponent(Buffer.from(text).toString());
}
