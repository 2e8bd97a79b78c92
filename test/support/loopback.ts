import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";

/** Room for thousands of connections that arrive at once. */
const BACKLOG = 4096;

export interface LoopbackOptions {
  /** Another loopback address, such as 127.0.0.2, can play the outside. */
  host?: string;
}

export interface Loopback {
  /** With no trailing slash. */
  url: string;
  /** Sockets accepted so far, whether or not they carried a request. */
  readonly connections: number;
  close(): Promise<void>;
}

type Listener = (request: IncomingMessage, response: ServerResponse, body: string) => unknown;

/** Calls `listener` with each whole request. If it throws, the answer is a 500 that says why. */
export async function listenOnLoopback(listener: Listener, options: LoopbackOptions = {}): Promise<Loopback> {
  const { host = "127.0.0.1" } = options;
  let connections = 0;
  const server = createServer({ requestTimeout: 0 }, (request, response) => {
    const chunks: Buffer[] = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", async () => {
      try {
        await listener(request, response, Buffer.concat(chunks).toString());
      } catch (error) {
        if (response.headersSent) response.destroy();
        else respond(response, { status: 500, body: { error: { message: `The stand-in threw: ${error}` } } });
      }
    });
  });
  server.on("connection", () => connections++);
  await new Promise<void>((resolve, reject) => {
    server.once("error", reject).listen({ host, port: 0, backlog: BACKLOG }, resolve);
  });
  return {
    url: `http://${host.includes(":") ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    get connections() {
      return connections;
    },
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

/** A string or bytes are sent as they are, anything else as JSON. */
export type PlainReply = { status?: number; body?: unknown; headers?: Record<string, string> };
export type RawReply = { raw(response: ServerResponse): unknown };

export function respond(response: ServerResponse, { status = 200, body = "", headers }: PlainReply): void {
  const isVerbatim = typeof body === "string" || body instanceof Uint8Array;
  response.statusCode = status;
  response.setHeader("content-type", isVerbatim ? "text/plain; charset=utf-8" : "application/json");
  for (const [name, value] of Object.entries(headers ?? {})) response.setHeader(name, value);
  response.end(isVerbatim ? body : JSON.stringify(body));
}

/** Resolves once the response has ended or its socket has closed. */
export function whenClosed(response: ServerResponse): Promise<void> {
  return new Promise((resolve) => response.once("close", resolve));
}

export function parseOrUndefined(text: string) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Writes `piece` for as long as the other side reads. */
export function writeForEver(response: ServerResponse, piece: string): void {
  const fill = () => {
    while (!response.destroyed && response.write(piece));
  };
  response.on("drain", fill);
  fill();
}

/** The address of a server that has just stopped, so that connecting is refused. */
export async function refusingUrl(): Promise<string> {
  const server = await listenOnLoopback(() => {});
  await server.close();
  return server.url;
}
