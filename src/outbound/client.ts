import { unescape as percentDecode } from "node:querystring";
import { connectorToAnyHost, connectorToLocalHosts, isLocalHost } from "./connector.ts";
import { outboundError } from "./errors.ts";
import { abortCause, Exchange } from "./exchange.ts";
import { fetchThrough } from "./fetch.ts";
import { type HttpClient, type HttpRequest, type HttpResponse, OutboundError } from "./http.ts";
import { parseLocalHosts, withoutBrackets } from "./local-hosts.ts";
import { ConnectionPool } from "./pool.ts";

const FRAMING_HEADERS = new Set([
  "connection",
  "content-length",
  "expect",
  "keep-alive",
  "transfer-encoding",
  "upgrade",
]);
const NOT_PRINTABLE_ASCII = /[^\x20-\x7e]+/g;

/** Throws a `ConfigurationError` for an entry of `localHosts` that it cannot read. */
export function createHttpClient(options: { localHosts?: string[]; proxy?: string } = {}): HttpClient {
  const localHosts = parseLocalHosts(options.localHosts);
  // The check is made on connecting, so a socket that was opened without it must never serve a local-only request.
  const localPool = new ConnectionPool(connectorToLocalHosts(localHosts));
  const anyPool = new ConnectionPool(connectorToAnyHost());
  let isClosed = false;

  function request({ url: address, method, headers, body, localOnly, signal }: HttpRequest): Promise<HttpResponse> {
    return new Promise((resolve, reject) => {
      const url = parseHttpUrl(address);
      if (!url) throw new OutboundError("unsent", "", "the address is not a valid http:// or https:// URL");
      const host = withoutBrackets(url.hostname);
      if (isClosed) throw new OutboundError("unsent", host, `${host} was not called: the runtime is shutting down`);
      if (signal.aborted) throw outboundError(host, false, abortCause(signal));
      const message = { path: url.pathname + url.search, method, headers: wireHeaders(url, headers), body };
      const lease = (localOnly ? localPool : anyPool).lease(url.origin);
      lease.client.dispatch(message, new Exchange(host, lease, signal, { resolve, reject }));
    });
  }

  return {
    request,
    fetchFor: (localOnly) => fetchThrough(request, localOnly),
    async isLocal(address) {
      const url = parseHttpUrl(address);
      return url !== undefined && isLocalHost(localHosts, withoutBrackets(url.hostname));
    },
    async close() {
      isClosed = true;
      await Promise.all([localPool.close(), anyPool.close()]);
    },
  };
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
  if (url.username || url.password) {
    const credentials = percentDecode(`${url.username}:${url.password}`);
    headers.set("authorization", `Basic ${Buffer.from(credentials).toString("base64")}`);
  }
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
