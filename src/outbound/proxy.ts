import { unescape as percentDecode } from "node:querystring";
import { Client } from "undici";
import { CONNECT_TIMEOUT_MS, type Connector, connectorToAnyHost, locate } from "./connector.ts";
import { causeOf } from "./errors.ts";
import { OutboundError } from "./http.ts";
import { type LocalHosts, withoutBrackets } from "./local-hosts.ts";

/** How long a name's route is kept, so that not every request waits for a lookup. */
const ROUTE_MS = 10_000;

export interface OutboundProxy {
  /** Whether requests to this host go through the proxy. It never rejects. */
  serves(hostname: string): Promise<boolean>;
  /** Gives a tunnel for `https:`. For `http:` it gives a socket to the proxy, since few proxies tunnel to port 80. */
  connect: Connector;
  /** For a request that the proxy itself reads. They must never be sent inside a tunnel. */
  headers: Record<string, string>;
}

export function createProxy(address: string, localHosts: LocalHosts): OutboundProxy {
  const url = new URL(address);
  const authorization = basicAuthorization(url);
  const headers: Record<string, string> = authorization ? { "proxy-authorization": authorization } : {};
  const dial = connectorToAnyHost();
  const { host, protocol, port } = url;
  const dialProxy: Connector = (_target, callback) =>
    dial({ hostname: withoutBrackets(url.hostname), host, protocol, port }, callback);
  const routes = new Map<string, Promise<boolean>>();

  async function tunnel(hostname: string, targetPort: string) {
    const path = `${hostname.includes(":") ? `[${hostname}]` : hostname}:${targetPort || 443}`;
    const client = new Client(url.origin, { connect: dialProxy, headersTimeout: CONNECT_TIMEOUT_MS });
    try {
      const { statusCode, socket } = await client.connect({ path, headers: { ...headers, host: path } });
      if (statusCode >= 200 && statusCode < 300) return socket;
      socket.on("error", () => {}).destroy();
      throw proxyRefusal(hostname, statusCode);
    } finally {
      void client.destroy();
    }
  }

  return {
    headers,
    serves(hostname) {
      let route = routes.get(hostname);
      if (route) return route;
      // Behind a proxy, outside names often do not resolve. One with no dot is a local service that is down.
      route = locate(localHosts, hostname).then((place) =>
        place === "unresolved" ? hostname.includes(".") : place === "outside",
      );
      routes.set(hostname, route);
      void route.then(() => setTimeout(() => routes.delete(hostname), ROUTE_MS).unref());
      return route;
    },
    connect(target, callback) {
      const fail = (error: unknown) => callback(unreachable(target.hostname, error), null);
      if (target.protocol === "http:") {
        dialProxy(target, (error, socket) => (error ? fail(error) : callback(null, socket)));
      } else {
        tunnel(target.hostname, target.port)
          .then((httpSocket) => dial({ ...target, httpSocket } as typeof target, callback))
          .catch(fail);
      }
    },
  };
}

/** The header's value for a URL's user and password, if it has any. */
export function basicAuthorization({ username, password }: URL): string | undefined {
  if (!username && !password) return undefined;
  return `Basic ${Buffer.from(percentDecode(`${username}:${password}`)).toString("base64")}`;
}

export function proxyRefusal(host: string, status: number): OutboundError {
  const hint = [401, 407].includes(status)
    ? "check the user and password in OUTBOUND_PROXY"
    : "check that it allows this host";
  return new OutboundError("unsent", host, `${host} could not be reached: the proxy answered ${status}; ${hint}`);
}

function unreachable(host: string, error: unknown): OutboundError {
  if (error instanceof OutboundError) return error;
  return new OutboundError("unsent", host, `${host} could not be reached, as OUTBOUND_PROXY failed: ${causeOf(error)}`);
}
