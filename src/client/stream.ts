import { createParser, type EventSourceMessage } from "eventsource-parser";
import type { Problem, RunEvent } from "../contract/envelope.ts";
import { parseExact } from "../contract/exact-numbers.ts";
import type { Json } from "../contract/json.ts";
import { type Connection, path, type RequestOptions } from "./connection.ts";
import { ConnectionError, RefusedError } from "./errors.ts";
import { backOff } from "./retry.ts";

export type StreamItem =
  | { kind: "event"; data: RunEvent }
  | { kind: "values"; data: { checkpoint_id: string; values: Json } }
  | { kind: "updates"; data: { agent_id: string; node: string; update: Json } }
  | {
      kind: "tokens";
      /** After a reconnection or a retry, text may come again: `attempt` and `offset` say where it belongs. */
      data: { model_call_id: string; agent_id: string; attempt: number; offset: number; text: string };
    };

export interface StreamOptions extends RequestOptions {
  /** The `seq` of the last event that you have. */
  after?: number;
  /** What to send besides the run's log. */
  include?: ("values" | "updates" | "tokens")[];
}

async function* messagesOf(connection: Connection, response: Response, signal: AbortSignal | undefined) {
  const isStream = response.headers.get("content-type")?.includes("text/event-stream");
  if (!response.body || !isStream) throw connection.foreign(response);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const messages: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (message) => messages.push(message) });
  try {
    for (;;) {
      const { done, value } = await connection.guarded(reader.read(), signal);
      if (done) return;
      parser.feed(value);
      yield* messages.splice(0);
    }
  } finally {
    await reader.cancel().catch(() => {});
  }
}

/** The stream ends with the run. A broken connection is taken up again after the last event, so each event comes once. */
export async function* streamRun(
  connection: Connection,
  invocationId: string,
  { after = 0, include = [], signal }: StreamOptions = {},
): AsyncGenerator<StreamItem, void> {
  const route = path`/v1/invocations/${invocationId}/events`;
  const query = { stream: include.join() || undefined };
  let lastSeq = after;
  for (let errors = 0; ; errors += 1) {
    try {
      const headers = { accept: "text/event-stream", "last-event-id": String(lastSeq) };
      const response = await connection.send("GET", route, { query, headers, signal });
      if (response.status === 204) return;
      for await (const { event, id, data: text } of messagesOf(connection, response, signal)) {
        const data = parseExact(text);
        if (event === "problem") throw new RefusedError(data as Problem);
        if (id) [lastSeq, errors] = [Number(id), 0];
        yield { kind: id ? "event" : event, data } as StreamItem;
        if (event === "invocation.ended") return;
      }
      // The service closed it in good order, as it does at each restart of a long wait.
      errors = 0;
      throw new ConnectionError("The stream ended before the run did.");
    } catch (error) {
      await backOff(error, errors, signal);
    }
  }
}
