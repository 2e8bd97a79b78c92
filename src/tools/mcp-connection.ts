import {
  type CallToolResult,
  Client,
  type Tool as ListedTool,
  ProtocolError,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { messageOf } from "../contract/errors.ts";
import type { JsonObject } from "../contract/json.ts";
import { MAX_TIMER_MS, timeoutSignal } from "../contract/timeouts.ts";
import { OutboundError } from "../outbound/http.ts";
import { unlessAborted } from "./attempt.ts";
import { statusError } from "./http-service.ts";
import { exactStdioTransport, LISTED_ENTRY, screenResults } from "./mcp-messages.ts";
import { WatchedHttpTransport } from "./mcp-transport.ts";
import { cutAt, MAX_ERROR_BODY_BYTES, ToolError } from "./outcome.ts";
import type { ToolRequest } from "./tool.ts";

const LIST_FRESH_MS = 30_000;
const MAX_LIST_PAGES = 64;
/** An old server on stdio may ignore the question of which protocol it speaks. */
const STDIO_PROBE_MS = 5000;
/** How long a server gets to end a stream that has given its result, or a session. */
const GRACE_MS = 1000;
const MAX_CAUSES = 8;
/** JSON-RPC errors that turn a request away before the tool runs. After any other, it may have acted. */
const REFUSAL_CODES = new Set([-32700, -32600, -32601, -32602, -32020, -32021, -32022]);
/** The official SDK's servers also answer "invalid params" when a tool has run and its result fails their check. */
const BAD_RESULT = /output validation|structured content|tools\/call result/i;

export type McpAddress =
  | { url: URL; headers: Record<string, string>; fetch: typeof fetch }
  | { command: string; args: string[]; env: Record<string, string>; cwd: string };

/** Each tool's entry by its name, as the server wrote it. Only the tools that are used are checked. */
export type Listing = ReadonlyMap<string, JsonObject>;

class NotSent extends Error {}

/** One session with a server, or one process. It is never mended: once `retired`, another takes its place. */
export class McpConnection {
  retired = false;
  hasListed = false;
  readonly #client: Client;
  readonly #transport: WatchedHttpTransport | StdioClientTransport;
  readonly #ready: Promise<void>;
  readonly #timeoutMs: number;
  readonly #calls = new Map<number, AbortController>();
  readonly #onClosed: () => void;
  #callsMade = 0;
  #listing: { tools: Promise<Listing>; expiresAt: number } | undefined;
  #closing: Promise<void> | undefined;

  /** `timeoutMs` bounds connecting and listing, which are shared, and so heed no one caller's signal. */
  constructor(address: McpAddress, timeoutMs: number, onClosed: () => void) {
    const forgetListing = () => {
      this.#listing = undefined;
    };
    this.#timeoutMs = timeoutMs;
    this.#onClosed = onClosed;
    this.#transport =
      "url" in address
        ? new WatchedHttpTransport(address.url, address.headers, address.fetch, this.#calls)
        : // Its stderr could hold its secrets, which the runtime cannot mask.
          exactStdioTransport({ ...address, stderr: "ignore" });
    this.#client = new Client(
      { name: "synedrix-agent-runtime", version: "1" },
      {
        versionNegotiation: { mode: "auto", probe: "url" in address ? {} : { timeoutMs: STDIO_PROBE_MS } },
        // To answer a request for input, the SDK would send the call again.
        inputRequired: { autoFulfill: false },
        listMaxPages: MAX_LIST_PAGES,
        listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: forgetListing } },
      },
    );
    // The SDK's own time-outs would count a stall of the event loop.
    const connecting = this.#client.connect(this.#transport, { timeout: MAX_TIMER_MS });
    const signal = timeoutSignal(timeoutMs + ("url" in address ? 0 : STDIO_PROBE_MS));
    this.#ready = unlessAborted(connecting, signal).then(() => {
      screenResults(this.#transport);
      // A dropped stream may mean a restart. Listing again finds that out before a call is spent on it.
      this.#client.onerror = forgetListing;
      this.#client.onclose = () => this.#retire();
    });
  }

  list(fresh: boolean): Promise<Listing> {
    if (!fresh && this.#listing && Date.now() < this.#listing.expiresAt) return this.#listing.tools;
    const tools = this.#ready
      .then(() =>
        this.#client.listTools(undefined, {
          cacheMode: "bypass",
          signal: timeoutSignal(this.#timeoutMs),
          timeout: MAX_TIMER_MS,
        }),
      )
      .then((listed) => new Map(listed.tools.map((tool) => [tool.name, tool._meta?.[LISTED_ENTRY] as JsonObject])));
    tools.then(
      () => {
        this.hasListed = true;
      },
      () => this.#retire(),
    );
    this.#listing = { tools, expiresAt: Date.now() + LIST_FRESH_MS };
    return tools;
  }

  async call(name: string, inputSchema: JsonObject, request: ToolRequest): Promise<CallToolResult> {
    const call = new AbortController();
    const id = this.#callsMade++;
    const stop = () => call.abort("the caller stopped waiting");
    const { traceparent } = request.headers;
    request.signal.throwIfAborted();
    if (this.#closing) throw new NotSent();
    request.signal.addEventListener("abort", stop, { once: true });
    this.#calls.set(id, call);
    try {
      return await this.#client.callTool(
        { name, arguments: { ...request.arguments, ...request.fixed }, ...(traceparent && { _meta: { traceparent } }) },
        {
          signal: call.signal,
          timeout: MAX_TIMER_MS,
          relatedRequestId: id,
          headers: { ...request.headers, "idempotency-key": request.callId },
          // Given this, the SDK never sends a call twice. With no output schema, it cannot fail one that has acted.
          toolDefinition: { name, inputSchema } as ListedTool,
        },
      );
    } catch (error) {
      if (error instanceof ProtocolError) this.#listing = undefined;
      else if (!request.signal.aborted) this.retired = true;
      throw error;
    } finally {
      request.signal.removeEventListener("abort", stop);
      setTimeout(stop, GRACE_MS).unref();
      this.#calls.delete(id);
      if (this.retired) this.#retire();
    }
  }

  /** What the SDK threw, as an error that `attempt` can judge. */
  explain(subject: string, error: unknown): unknown {
    if (error instanceof NotSent)
      return new ToolError("failed", `${subject} had just closed its connection. Call it again.`);
    const outbound = outboundCauseOf(error);
    if (outbound) return outbound;
    if (error instanceof SdkHttpError) {
      const { status, text } = error.data;
      const errorBody = status >= 400 && typeof text === "string" ? cutAt(text.trim(), MAX_ERROR_BODY_BYTES) : "";
      return statusError({ subject, hint: hintFor }, "POST", status, errorBody);
    }
    const said = cutAt(messageOf(error), MAX_ERROR_BODY_BYTES);
    if (error instanceof ProtocolError) {
      const refusal = BAD_RESULT.test(said) ? "may_have_acted" : "failed";
      return new ToolError(
        REFUSAL_CODES.has(error.code) ? refusal : "cut_off",
        `${subject} answered with an error: ${said}`,
      );
    }
    if (error instanceof SdkError && error.code === SdkErrorCode.UnsupportedResultType) {
      return new ToolError(
        "may_have_acted",
        `${subject} asked for input from a person, which the runtime does not pass on.`,
      );
    }
    const hint =
      this.#transport instanceof StdioClientTransport
        ? "Check its command and args, and run it by hand to see its errors."
        : "Check its logs, and that its url is its Streamable HTTP endpoint.";
    return new ToolError("cut_off", `${subject} gave no usable answer (${said}). ${hint}`);
  }

  close(): Promise<void> {
    this.retired = true;
    this.#closing ??= this.#end().finally(this.#onClosed);
    return this.#closing;
  }

  /** Calls in flight are left to finish: closing under them would make their outcomes unknown. */
  #retire(): void {
    this.retired = true;
    if (this.#calls.size === 0) void this.close();
  }

  async #end(): Promise<void> {
    const transport = this.#transport;
    const ending = transport instanceof WatchedHttpTransport ? transport.terminateSession() : Promise.resolve();
    await unlessAborted(ending, AbortSignal.timeout(GRACE_MS)).catch(() => {});
    // The client has no transport to close until it has connected.
    await (this.#client.transport ? this.#client : transport).close().catch(() => {});
  }
}

function outboundCauseOf(error: unknown): OutboundError | undefined {
  let cause = error;
  for (let depth = 0; depth < MAX_CAUSES && cause instanceof Error; depth++, cause = cause.cause) {
    if (cause instanceof OutboundError) return cause;
  }
  return undefined;
}

function hintFor(status: number, errorBody: string): string | undefined {
  if (status < 500 && /session/i.test(errorBody)) return "Its session was lost, and the next call starts a new one.";
  return status === 404 || status === 405
    ? "Check that its url is its Streamable HTTP endpoint, often /mcp."
    : undefined;
}
