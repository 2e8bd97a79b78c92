import { Client } from "undici";
import type { Connector } from "./connector.ts";

/**
 * Shorter than any common server's own limit (gunicorn's is 2 s). A request written just as the server closes an idle
 * socket has an unknown outcome, which costs far more than a new connection.
 */
const MAX_IDLE_MS = 1000;

export interface Lease {
  client: Client;
  /** After a whole response: the socket may serve another request. */
  release(): void;
  /** Closes the socket, and fails the request on it. */
  discard(): void;
}

/**
 * One request at a time on each connection, and as many connections as it takes. undici's own pool scans every
 * connection for each request and never shrinks; this one takes the most recently used, which is also the least stale.
 */
export class ConnectionPool {
  readonly #options: Client.Options;
  readonly #clients = new Set<Client>();
  readonly #idle = new Map<string, { client: Client; since: number }[]>();
  readonly #sweeper = setInterval(() => this.#sweep(), MAX_IDLE_MS).unref();

  constructor(connect: Connector) {
    this.#options = {
      connect,
      allowH2: false,
      headersTimeout: 0,
      bodyTimeout: 0,
      keepAliveTimeout: MAX_IDLE_MS,
      keepAliveMaxTimeout: MAX_IDLE_MS,
    };
  }

  lease(origin: string): Lease {
    const client = this.#takeIdle(origin) ?? new Client(origin, this.#options);
    this.#clients.add(client);
    return {
      client,
      release: () => {
        const idle = this.#idle.get(origin) ?? [];
        idle.push({ client, since: performance.now() });
        this.#idle.set(origin, idle);
      },
      discard: () => this.#discard(client),
    };
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper);
    this.#idle.clear();
    await Promise.all([...this.#clients].map((client) => client.destroy()));
    this.#clients.clear();
  }

  #takeIdle(origin: string): Client | undefined {
    const idle = this.#idle.get(origin);
    const newest = idle?.at(-1);
    // The clock is read here because timers run late on a busy event loop.
    return newest && performance.now() - newest.since < MAX_IDLE_MS ? idle?.pop()?.client : undefined;
  }

  #discard(client: Client): void {
    if (this.#clients.delete(client)) void client.destroy();
  }

  #sweep(): void {
    const oldest = performance.now() - MAX_IDLE_MS;
    for (const [origin, idle] of this.#idle) {
      const stale = idle.findLastIndex(({ since }) => since <= oldest) + 1;
      for (const { client } of idle.splice(0, stale)) this.#discard(client);
      if (idle.length === 0) this.#idle.delete(origin);
    }
  }
}
