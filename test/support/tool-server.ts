import type { IncomingHttpHeaders } from "node:http";
import {
  type Loopback,
  type LoopbackOptions,
  listenOnLoopback,
  type PlainReply,
  parseOrUndefined,
  type RawReply,
  respond,
  whenClosed,
} from "./loopback.ts";

export interface ToolRequest {
  /** As it was sent, with any query. */
  path: string;
  method: string;
  headers: IncomingHttpHeaders;
  /** Undefined where `raw` is not JSON. */
  body: ReturnType<typeof JSON.parse>;
  raw: string;
  closed: Promise<void>;
}

export type ToolReply = undefined | PlainReply | RawReply;
export type ToolHandler = (request: ToolRequest) => ToolReply | Promise<ToolReply>;

export interface ToolServer extends Loopback {
  requests: ToolRequest[];
  handle(handler: ToolHandler): void;
  /** The requests to `path`, whatever their query, unless `path` has one too. */
  at(path: string): ToolRequest[];
  /** The `count`th request that matches, whether it has come already or is yet to come. */
  waitFor(predicate: (request: ToolRequest) => unknown, count?: number): Promise<ToolRequest>;
}

/** Stands in for an HTTP tool or a webhook receiver. Unless the handler says otherwise, it answers `{"ok":true}`. */
export async function startToolServer(
  initial: ToolHandler = () => undefined,
  options: LoopbackOptions = {},
): Promise<ToolServer> {
  let handler = initial;
  const requests: ToolRequest[] = [];
  const waiters = new Set<(request: ToolRequest) => void>();
  const server = await listenOnLoopback(async ({ url: path = "", method = "", headers }, response, raw) => {
    const request = { path, method, headers, body: parseOrUndefined(raw), raw, closed: whenClosed(response) };
    requests.push(request);
    for (const waiter of waiters) waiter(request);
    const reply = (await handler(request)) ?? {};
    if ("raw" in reply) await reply.raw(response);
    else respond(response, { body: { ok: (reply.status ?? 200) < 400 }, ...reply });
  }, options);

  const waitFor: ToolServer["waitFor"] = (predicate, count = 1) =>
    new Promise((resolve, reject) => {
      let seen = 0;
      const waiter = (request: ToolRequest) => {
        try {
          if (!predicate(request) || ++seen !== count) return;
          resolve(request);
        } catch (error) {
          reject(error);
        }
        waiters.delete(waiter);
      };
      waiters.add(waiter);
      requests.forEach(waiter);
    });

  return Object.assign(server, {
    requests,
    waitFor,
    at: (path: string) => requests.filter((request) => request.path === path || request.path.startsWith(`${path}?`)),
    handle(next: ToolHandler) {
      handler = next;
    },
  });
}
