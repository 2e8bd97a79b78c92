import type { FastifyInstance } from "fastify";
import type { Runtime } from "../../runs/runtime.ts";

export function a2aRoutes(_app: FastifyInstance, _runtime: Runtime): void {}
