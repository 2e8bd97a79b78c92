import { isJSONRPCRequest, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { unmarkNumbers } from "../contract/exact-numbers.ts";
import { withLinesRewritten } from "../contract/rewrite-lines.ts";
import { MAX_REPLY_BYTES } from "./http-service.ts";
import { markLine } from "./mcp-messages.ts";

type Send = StreamableHTTPClientTransport["send"];

/**
 * Left to itself the SDK waits out the whole time-out when a reply's stream drops, and under the old handshake keeps
 * the socket of a call that it has given up. This ties each call's stream to a controller, both ways.
 */
export class WatchedHttpTransport extends StreamableHTTPClientTransport {
  readonly #calls: ReadonlyMap<unknown, AbortController>;

  /** `calls` is keyed by `relatedRequestId`, which the SDK passes through and a client has no other use for. */
  constructor(
    url: URL,
    headers: Record<string, string>,
    send: typeof fetch,
    calls: ReadonlyMap<unknown, AbortController>,
  ) {
    // Unless told `manual`, the SDK follows a redirect within the origin.
    super(url, { fetch: exact(bounded(send)), requestInit: { headers, redirect: "manual" } });
    this.#calls = calls;
  }

  override send(message: Parameters<Send>[0], options?: Parameters<Send>[1] & { relatedRequestId?: unknown }) {
    const call = isJSONRPCRequest(message) ? this.#calls.get(options?.relatedRequestId) : undefined;
    if (!call) return super.send(message, options);
    // A reply that came last in the stream is still on its way through the SDK's promises.
    const onRequestStreamEnd = () => void setImmediate(() => call.abort("its stream ended with no result"));
    return super.send(message, { ...options, requestSignal: call.signal, onRequestStreamEnd });
  }
}

/** The SDK writes and reads plain JSON, which would round a long number. */
function exact(send: typeof fetch): typeof fetch {
  return async (input, init) => {
    const body = typeof init?.body === "string" ? unmarkNumbers(init.body) : init?.body;
    const response = await send(input, { ...init, body });
    return response.ok ? withLinesRewritten(response, markLine) : response;
  };
}

function bounded(send: typeof fetch): typeof fetch {
  return async (input, init) => {
    const response = await send(input, init);
    if (!response.body) return response;
    let bytes = 0;
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        bytes += chunk.byteLength;
        if (bytes > MAX_REPLY_BYTES) throw new Error(`it sent over ${MAX_REPLY_BYTES} bytes`);
        controller.enqueue(chunk);
      },
    });
    return new Response(response.body.pipeThrough(counter), response);
  };
}
