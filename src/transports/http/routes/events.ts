import { Readable } from "node:stream";
import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { eventSchema } from "../../../contract/envelope.ts";
import { Refusal } from "../../../contract/errors.ts";
import { stringifyJson } from "../../../contract/json.ts";
import { hasEnded } from "../../../contract/vocabulary.ts";
import { readableRun } from "../../../runs/access.ts";
import { listEvents } from "../../../runs/read/invocations.ts";
import { STREAM_MODES, type StreamItem, type StreamMode, streamRun } from "../../../runs/read/stream.ts";
import type { Runtime } from "../../../runs/runtime.ts";
import { toProblem, toRefusal } from "../../refusals.ts";
import { hangUpSignal, idParameter, pageQuery } from "../api.ts";
import { listSchema } from "../lists.ts";

const querySchema = pageQuery(1000, 10_000).extend({
  stream: z.string().optional().describe("For the live stream: a comma list of `values`, `updates` and `tokens`."),
});

function modesOf(list = ""): StreamMode[] {
  const names = list
    .split(",")
    .map((name) => name.trim().toLowerCase())
    .filter(Boolean);
  const modes = STREAM_MODES.filter((mode) => names.includes(mode));
  if (new Set(names).size === modes.length) return modes;
  throw Refusal.ofFields("invalid_request", [{ path: "stream", message: `takes only ${STREAM_MODES.join(", ")}` }]);
}

function seqOf(lastEventId = ""): number {
  if (/^\d{0,15}$/.test(lastEventId.trim())) return Number(lastEventId);
  throw Refusal.ofFields("invalid_request", [{ path: "Last-Event-ID", message: "must be the `seq` of an event" }]);
}

async function* toFrames(runtime: Runtime, items: AsyncIterable<StreamItem>): AsyncGenerator<string> {
  yield ": open\n\n";
  try {
    for await (const item of items) {
      if (item.data === undefined) yield ": alive\n\n";
      else
        yield `${item.id === undefined ? "" : `id: ${item.id}\n`}event: ${item.event}\ndata: ${stringifyJson(item.data)}\n\n`;
    }
  } catch (error) {
    yield `event: problem\ndata: ${stringifyJson(toProblem(toRefusal(runtime, error)))}\n\n`;
  }
}

export function eventRoutes(app: FastifyInstance, runtime: Runtime): void {
  type Request = {
    Params: { id: string };
    Querystring: z.infer<typeof querySchema>;
    Headers: { "last-event-id"?: string };
  };
  const content = {
    "application/json": { schema: listSchema(eventSchema) },
    "text/event-stream": { schema: z.string() },
  };
  app.get<Request>("/v1/invocations/:id/events", {
    schema: {
      operationId: "listEvents",
      summary: "Read a run's log, or follow it live",
      description: "With `Accept: text/event-stream` it is live, has `seq` as each event's id, and ends with the run.",
      params: idParameter,
      querystring: querySchema,
      headers: z.looseObject({ "last-event-id": z.string().optional() }),
      response: {
        200: { description: "A page of events, oldest first, or the live stream.", content },
        204: z.null().describe("The run has ended, and the stream has nothing after `Last-Event-ID`."),
      },
    },
    async handler({ caller, params, query, headers, method }, reply) {
      const run = await readableRun(runtime, caller, params.id);
      if (method !== "GET" || !headers.accept?.includes("text/event-stream")) return listEvents(runtime, run, query);
      const request = {
        modes: modesOf(query.stream),
        afterSeq: seqOf(headers["last-event-id"]),
        signal: hangUpSignal(reply),
      };
      // Anything but a 204 has an EventSource connect again for ever.
      if (hasEnded(run.status) && request.afterSeq >= run.seq) return reply.code(204).send();
      reply.type("text/event-stream").header("x-accel-buffering", "no");
      return reply.send(Readable.from(toFrames(runtime, streamRun(runtime, run, request)), { objectMode: false }));
    },
  });
}
