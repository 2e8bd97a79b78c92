import type { Readable } from "node:stream";
import { type HttpClient, type HttpResponse, OutboundError } from "./http.ts";

const STATUSES_WITHOUT_BODY = new Set([204, 205, 304]);
const MAX_STATUS = 599;

/** A `fetch` that rejects with an `OutboundError`, or with the signal's reason, and hands a redirect back as it is. */
export function fetchThrough(send: HttpClient["request"], localOnly: boolean): typeof fetch {
  return async (input, init) => {
    const signal = init?.signal ?? (input instanceof Request ? input.signal : new AbortController().signal);
    // A Request would leave a listener on the signal until it is collected.
    const request = new Request(input, { ...init, signal: null });
    const { url, method } = request;
    const body = request.body ? new Uint8Array(await request.arrayBuffer()) : undefined;
    try {
      const headers = Object.fromEntries(request.headers);
      return toResponse(url, await send({ url, method, headers, body, localOnly, signal }));
    } catch (error) {
      signal.throwIfAborted();
      throw error;
    }
  };
}

function toResponse(url: string, { status, headers, body }: HttpResponse): Response {
  if (status > MAX_STATUS) {
    body.destroy();
    const { hostname } = new URL(url);
    throw new OutboundError("cut_off", hostname, `${hostname} answered with ${status}, which is no HTTP status`);
  }
  const pairs = Object.entries(headers).flatMap(([name, values]) =>
    [values ?? []].flat().map((value): [string, string] => [name, value]),
  );
  const hasBody = !STATUSES_WITHOUT_BODY.has(status);
  if (!hasBody) body.destroy();
  return new Response(hasBody ? toWebStream(body) : null, { status, headers: pairs });
}

/** Node 20's `Readable.toWeb` can throw an uncaught error when its reader cancels. */
function toWebStream(body: Readable): ReadableStream<Uint8Array> {
  const chunks = body[Symbol.asyncIterator]();
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: () => void body.destroy(),
  });
}
