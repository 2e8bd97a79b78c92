import type { FastifyInstance } from "fastify";
import { erasureSchema } from "../../../contract/records.ts";
import { erase } from "../../../runs/erase.ts";
import type { Runtime } from "../../../runs/runtime.ts";
import { answers, idParameter, typed } from "../api.ts";

const TARGETS = [
  ["subjects", "subject_id", "eraseSubject", "Erase a subject's runs, threads, forks and memories"],
  ["threads", "thread_id", "eraseThread", "Erase a thread, with its forks and memories"],
  ["invocations", "invocation_id", "eraseInvocation", "Erase a run, with its forks and memories"],
] as const;

export function erasureRoutes(app: FastifyInstance, runtime: Runtime): void {
  for (const [path, by, operationId, summary] of TARGETS) {
    typed(app).delete(`/v1/${path}/:id`, {
      schema: { operationId, summary, params: idParameter, response: answers(erasureSchema, "What was erased.") },
      handler: ({ caller, params }) => erase(runtime, caller, by, params.id),
    });
  }
}
