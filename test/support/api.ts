import { randomUUID } from "node:crypto";
import { checkAgainstOpenApi } from "./openapi.ts";

type Body = ReturnType<typeof JSON.parse>;
type Headers = Record<string, string>;

export interface Reply {
  status: number;
  headers: globalThis.Headers;
  /** Parsed, if it is JSON. */
  body: Body;
}

export const ASYNC = { prefer: "respond-async" };
const MAX_WAITS = 3;

export function invocation(fields: Record<string, unknown> = {}) {
  return {
    invocation_id: randomUUID(),
    correlation_id: "corr-1",
    causation_id: "evt-1",
    agent_id: "agent",
    execution_pattern: "iterative",
    deployment_mode: "cloud-connected",
    active_tool_set: [],
    input: "Go.",
    ...fields,
  };
}

export type Api = ReturnType<typeof apiAt>;

/** A caller of the HTTP API. Every JSON reply is checked against openapi.yaml. */
export function apiAt(url: string, key?: string) {
  async function send(method: string, path: string, body?: unknown, headers: Headers = {}): Promise<Reply> {
    const isRaw = body === undefined || typeof body === "string" || body instanceof Uint8Array;
    const response = await fetch(url + path, {
      method,
      headers: { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }), ...headers },
      body: isRaw ? body : JSON.stringify(body),
    });
    const text = await response.text();
    const isJson = text !== "" && /json/.test(response.headers.get("content-type") ?? "");
    const reply = { status: response.status, headers: response.headers, body: isJson ? JSON.parse(text) : text };
    if (isJson) checkAgainstOpenApi(method, path, reply.status, reply.body);
    return reply;
  }
  const pathOf = (run: string | { invocation_id: string }, rest = "") =>
    `/v1/invocations/${encodeURIComponent(typeof run === "string" ? run : run.invocation_id)}${rest}`;
  const api = {
    url,
    send,
    get: (path: string, headers?: Headers) => send("GET", path, undefined, headers),
    withKey: (other: string | undefined) => apiAt(url, other),
    /** `fields` are laid over a valid invocation of the agent `agent`. */
    invoke: (fields?: Record<string, unknown>, headers?: Headers) =>
      send("POST", "/v1/invocations", invocation(fields), headers),
    decide: (approval: { approval_id: string }, decision: unknown = { decision: "approve" }, headers?: Headers) =>
      send("POST", `/v1/approvals/${approval.approval_id}/decision`, decision, headers),
    cancel: (run: Parameters<typeof pathOf>[0]) => send("POST", pathOf(run, "/cancel")),
    /** The body of a GET under the run, such as "/events". */
    read: async (run: Parameters<typeof pathOf>[0], rest?: string) => (await api.get(pathOf(run, rest))).body,
    /** The envelope, once the run has paused or ended. */
    async rested(run: Parameters<typeof pathOf>[0]): Promise<Body> {
      for (let waits = 1; ; waits += 1) {
        const { body } = await api.get(pathOf(run), { prefer: "wait=18" });
        if ((body.status !== "queued" && body.status !== "running") || waits === MAX_WAITS) return body;
      }
    },
  };
  return api;
}
