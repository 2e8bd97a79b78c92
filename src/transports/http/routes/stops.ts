import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { readStop } from "../../../contract/read-stop.ts";
import { stopRequestSchema, stopSchema } from "../../../contract/stops.ts";
import { requireRole } from "../../../runs/access.ts";
import type { Runtime } from "../../../runs/runtime.ts";
import { createStop, liftStop, listStops } from "../../../runs/stops.ts";
import { answers, idParameter, pageQuery, typed } from "../api.ts";
import { listSchema } from "../lists.ts";

export function stopRoutes(app: FastifyInstance, runtime: Runtime): void {
  const api = typed(app);
  api.post("/v1/stops", {
    schema: {
      operationId: "createStop",
      summary: "Stop a tool, an agent or the whole tenant",
      description: "Once this is answered, no matching action starts on any replica. Runs wait until it is lifted.",
      body: stopRequestSchema,
      response: { 201: answers(stopSchema, "The stop, which is now in force.")[200] },
    },
    async handler({ caller, body }, reply) {
      requireRole(caller, "admin");
      const stop = await createStop(runtime, caller, readStop(body));
      reply.code(201);
      return stop;
    },
  });
  api.get("/v1/stops", {
    schema: {
      operationId: "listStops",
      summary: "List the stops in force, newest first",
      querystring: pageQuery(200, 1000).extend({ include_lifted: z.stringbool().default(false) }),
      response: answers(listSchema(stopSchema), "A page of stops."),
    },
    handler: async ({ caller, query }) => listStops(runtime, caller, query.include_lifted, query),
  });
  api.delete("/v1/stops/:id", {
    schema: {
      operationId: "liftStop",
      summary: "Lift a stop, so that the runs that wait for it go on",
      params: idParameter,
      response: answers(stopSchema, "The stop. One that had already been lifted is unchanged."),
    },
    handler: ({ caller, params }) => liftStop(runtime, caller, params.id),
  });
}
