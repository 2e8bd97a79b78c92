/** @import { LogEvent } from "../types.d.ts" */
/** @import { ApiError } from "./request.js" */
import { createParser } from "eventsource-parser";
import { runPath } from "./calls.js";
import { parseJson } from "./json.js";
import { asApiError, send } from "./request.js";

const RECONNECT_MS = 1500;

/**
 * Reads a run's log from after `afterSeq` to its end, connecting again when the stream breaks.
 * It uses fetch because an EventSource cannot send the key.
 * @param {string} id
 * @param {{ afterSeq: number, signal: AbortSignal, onEvent: (event: LogEvent) => void,
 *   onTrouble: (error: ApiError | undefined) => void }} reader
 */
export async function followRun(id, { afterSeq, signal, onEvent, onTrouble }) {
  let seq = afterSeq;
  let hasEnded = false;
  /** @param {{ id?: string, data: string }} message */
  const take = (message) => {
    // A frame with no id is a problem, after which the stream closes and the next request meets it again.
    if (!message.id) return;
    /** @type {LogEvent} */
    const event = parseJson(message.data);
    seq = event.seq;
    hasEnded ||= event.type === "invocation.ended";
    onEvent(event);
  };
  while (!signal.aborted) {
    try {
      const headers = { accept: "text/event-stream", "last-event-id": String(seq) };
      const response = await send(`${runPath(id)}/events`, { headers, signal });
      onTrouble(undefined);
      if (response.status === 204 || !response.body) return;
      const parser = createParser({ onEvent: take });
      const sink = new WritableStream({ write: (text) => parser.feed(text) });
      await response.body.pipeThrough(new TextDecoderStream()).pipeTo(sink);
      if (hasEnded) return;
    } catch (thrown) {
      if (signal.aborted) return;
      const error = asApiError(thrown);
      onTrouble(error);
      if (!error.isPassing) return;
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}
