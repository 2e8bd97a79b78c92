import { canonicalJson } from "../contract/json.ts";
import { MAX_TIMER_MS } from "../contract/timeouts.ts";
import type { ToolOfKind } from "../definitions/tool.ts";
import type { HttpClient } from "../outbound/http.ts";
import { everythingMustBeLocal } from "../policy/modes.ts";
import type { AccessTokens } from "./access-tokens.ts";
import { unlessAborted } from "./attempt.ts";
import { webAddress } from "./http-service.ts";
import type { Listing, McpAddress, McpConnection } from "./mcp-connection.ts";
import { ToolError } from "./outcome.ts";
import type { ToolContext } from "./tool.ts";

/** A server may take longer to start than any of its tools may take to answer. */
const MIN_CONNECT_TIMEOUT_MS = 30_000;

/** A server's tools as they are now, and the connection on which they were listed. */
export type Reach = (context: ToolContext, fresh: boolean) => Promise<{ connection: McpConnection; tools: Listing }>;

/** One connection to each server, made on first use and shared by its tools. */
export class McpServers {
  readonly #http: HttpClient;
  readonly #tokens: AccessTokens;
  readonly #directory: string;
  readonly #current = new Map<string, McpConnection>();
  /** With the retired ones that still have calls in flight. */
  readonly #open = new Set<McpConnection>();
  #closed = false;

  constructor(http: HttpClient, tokens: AccessTokens, directory: string) {
    this.#tokens = tokens;
    this.#http = http;
    this.#directory = directory;
  }

  reach(subject: string, definition: ToolOfKind<"mcp">): Reach {
    const { headers, auth, command = "", args, env } = definition;
    const url = definition.url ? webAddress(definition.url) : undefined;
    const server = canonicalJson(url ? [url.href, headers, auth] : [command, args, env]);
    const timeoutMs = Math.min(Math.max(definition.timeout_ms, MIN_CONNECT_TIMEOUT_MS), MAX_TIMER_MS);

    const reach: Reach = async (context, fresh) => {
      const { McpConnection } = await import("./mcp-connection.ts");
      if (this.#closed) throw new ToolError("failed", `${subject} was not called: the runtime is shutting down.`);
      const localOnly = url !== undefined && everythingMustBeLocal(context.mode);
      const key = `${localOnly} ${server}`;
      const earlier = this.#current.get(key);
      const connect = () => {
        const address: McpAddress = url
          ? {
              url,
              headers,
              fetch: auth ? this.#tokens.fetchFor(auth.oauth2, localOnly) : this.#http.fetchFor(localOnly),
            }
          : { command, args, env, cwd: this.#directory };
        const made: McpConnection = new McpConnection(address, timeoutMs, () => this.#open.delete(made));
        this.#current.set(key, made);
        this.#open.add(made);
        return made;
      };
      const connection = earlier && !earlier.retired ? earlier : connect();
      const hadWorked = connection.hasListed;
      try {
        return { connection, tools: await unlessAborted(connection.list(fresh), context.signal) };
      } catch (error) {
        if (context.signal.aborted) throw error;
        // The server may have restarted. A listing has no effects, so it can be asked again on a new connection.
        if (hadWorked) return reach(context, false);
        throw connection.explain(subject, error);
      }
    };
    return reach;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.#open].map((connection) => connection.close()));
  }
}
