import type { FastifyInstance } from "fastify";
import type { Runtime } from "../../runs/runtime.ts";

export function mcpRoutes(_app: FastifyInstance, _runtime: Runtime): void {}
