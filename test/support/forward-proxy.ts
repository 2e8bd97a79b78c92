import { once } from "node:events";
import { createServer, request as forward, type IncomingMessage } from "node:http";
import { type AddressInfo, connect, type Socket } from "node:net";
import type { Duplex } from "node:stream";

/**
 * An HTTP proxy that wants its password and forwards plain HTTP. Like Squid it tunnels only to port 443, and like
 * Tinyproxy it forwards one request on a connection without saying so. It reaches only the stand-ins in `routes`,
 * which maps `host:port` to a loopback URL.
 */
export async function startForwardProxy(credentials: string, routes: Record<string, string>) {
  const asked: string[] = [];
  const used = new WeakSet<Socket>();
  const sockets = new Set<Socket>();

  function admit({ method, url, headers }: IncomingMessage, authority: string): URL | number {
    asked.push(`${method} ${url}`);
    if (headers["proxy-authorization"] !== `Basic ${btoa(credentials)}`) return 407;
    const route = routes[authority];
    return route ? new URL(route) : 403;
  }

  const server = createServer((request, response) => {
    if (used.has(request.socket)) return void request.socket.destroy();
    used.add(request.socket);
    const url = URL.canParse(request.url ?? "") ? new URL(request.url ?? "") : undefined;
    const target = url ? admit(request, `${url.hostname}:${url.port || 80}`) : 400;
    if (typeof target === "number") return void response.writeHead(target).end("Refused by the proxy");
    const { "proxy-authorization": _, ...headers } = request.headers;
    const onward = forward(
      target,
      { method: request.method, path: `${url?.pathname}${url?.search}`, headers },
      (reply) => reply.pipe(response.writeHead(reply.statusCode ?? 502, reply.headers)),
    );
    request.pipe(onward.on("error", () => response.destroy()));
  });
  server.on("connect", (request: IncomingMessage, client: Duplex) => {
    client.on("error", () => {});
    const target = request.url?.endsWith(":443") ? admit(request, request.url) : 403;
    if (typeof target === "number") return void client.end(`HTTP/1.1 ${target} Refused\r\ncontent-length: 0\r\n\r\n`);
    const onward = connect(Number(target.port), target.hostname, () => {
      client.write("HTTP/1.1 200 Connection established\r\n\r\n");
      client.pipe(onward).pipe(client);
    });
    sockets.add(onward.on("error", () => client.destroy()));
  });
  server.on("connection", (socket) => sockets.add(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    host: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    /** Each request line that it has read. */
    asked,
    async close() {
      for (const socket of sockets) socket.destroy();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}
