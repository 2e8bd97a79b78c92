import { vi } from "vitest";
import type { Api } from "./api.ts";
import { httpTool } from "./deployment.ts";
import type { ToolRequest } from "./tool-server.ts";

/** Nothing listens here. `callBack` plays the load balancer, and sends the path to a replica of the test's choice. */
export const PUBLIC_URL = "https://agents.example.com";
export const ACCEPTED = { status: 202 };

export function callbackTool(path: string, more: object = {}) {
  return httpTool(path, { callback: { timeout_ms: 600_000 }, ...more });
}

export const addressOf = ({ headers }: ToolRequest) => String(headers["callback-url"]);
export const succeeding = (result: unknown) => ({ status: "succeeded", result });

export function callBack(replica: Api, request: ToolRequest, body: unknown = succeeding("built")) {
  return replica.withKey(undefined).send("POST", addressOf(request).replace(PUBLIC_URL, ""), body);
}

/** The envelope, once the run waits for that many things. */
export function waitingFor(count: number, replica: Api, run: Parameters<Api["read"]>[0]) {
  return vi.waitUntil(
    async () => {
      const envelope = await replica.read(run);
      return envelope.waiting?.length === count && envelope;
    },
    { timeout: 20_000, interval: 15 },
  );
}
