import { onTestFinished } from "vitest";
import type { z } from "zod";
import { bindingSchema } from "../../src/definitions/model.ts";
import { createModels } from "../../src/models/create-models.ts";
import type { ChatRequest } from "../../src/models/models.ts";
import { createHttpClient } from "../../src/outbound/client.ts";
import { type ModelReply, type ModelScript, startModelServer } from "./model-server.ts";

export type BindingChanges = Partial<z.input<typeof bindingSchema>>;

const SEND_TOOL = { name: "send", description: "Sends.", parameters: { type: "object", properties: {} } };

/** A model with two bindings, each on its own stand-in. The fallback's is at 127.0.0.2, which is not local. */
export async function modelsRig(script?: ModelScript, first: BindingChanges = {}, second: BindingChanges = {}) {
  const server = await startModelServer(script);
  const fallback = await startModelServer(() => "from the fallback", { host: "127.0.0.2" });
  const http = createHttpClient({ localHosts: ["127.0.0.1"] });
  onTestFinished(async () => void (await Promise.all([http.close(), server.close(), fallback.close()])));
  const binding = bindingSchema.parse({ base_url: server.url, model: "first", locality: "local", ...first });
  const bindings = [binding, bindingSchema.parse({ base_url: fallback.url, model: "second", ...second })];
  const models = createModels({ registry: { models: new Map([["default", bindings]]), secrets: [] }, http });
  const tokens: [text: string, attempt: number][] = [];
  const blocked: string[] = [];
  const request: ChatRequest = {
    model: "default",
    mode: "cloud-connected",
    signal: new AbortController().signal,
    deadline: Number.POSITIVE_INFINITY,
    headers: {},
    messages: [{ role: "user", content: "Hello." }],
    tools: [SEND_TOOL],
    wantsTokens: false,
    needsCost: false,
    onBlocked: (host) => blocked.push(host),
    onToken: (text, attempt) => tokens.push([text, attempt]),
  };
  const chat = (changes: Partial<ChatRequest> = {}) => models.chat({ ...request, ...changes });
  return { server, fallback, http, binding, models, request, tokens, blocked, chat };
}

/** A stream of exactly these events. A string is sent as it is. */
export function eventStream(...events: unknown[]): ModelReply {
  const body = events.map((event) => `data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`).join("");
  return { status: 200, headers: { "content-type": "text/event-stream" }, body };
}

export function delta(members: object, finish_reason: string | null = null) {
  return { choices: [{ index: 0, delta: members, finish_reason }] };
}
