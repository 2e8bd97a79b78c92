import { Readable } from "node:stream";
import { formatSSEErrorEvent, formatSSEEvent } from "@a2a-js/sdk";
import type { FastifyReply } from "fastify";
import { unmarkNumbers } from "../../contract/exact-numbers.ts";

/** A pause may last for days, and proxies close a connection that says nothing. */
const KEEP_ALIVE_MS = 15_000;

type ToError = (error: unknown) => object;

async function* toFrames(first: unknown, rest: AsyncIterable<unknown>, toError: ToError): AsyncGenerator<string> {
  yield unmarkNumbers(formatSSEEvent(first));
  try {
    for await (const event of rest) yield unmarkNumbers(formatSSEEvent(event));
  } catch (error) {
    yield formatSSEErrorEvent(toError(error));
  }
}

/** Nothing is sent until the first event is there, so that a refusal is an ordinary reply. */
export async function sendStream(reply: FastifyReply, events: AsyncGenerator<unknown>, toError: ToError) {
  let first: IteratorResult<unknown>;
  try {
    first = await events.next();
  } catch (error) {
    return toError(error);
  }
  const frames = Readable.from(toFrames(first.value, events, toError), { objectMode: false });
  const { raw } = reply;
  const keepAlive = setInterval(
    () => raw.writableEnded || raw.writableNeedDrain || raw.write(": alive\n\n"),
    KEEP_ALIVE_MS,
  );
  frames.once("close", () => clearInterval(keepAlive));
  return reply.type("text/event-stream").header("x-accel-buffering", "no").send(frames);
}
