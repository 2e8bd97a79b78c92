import type { JsonObject } from "../contract/json.ts";
import { stringifyJson } from "../contract/json.ts";
import type { ToolOfKind } from "../definitions/tool.ts";
import type { HttpClient } from "../outbound/http.ts";
import { saysN8nIsStarting } from "../outbound/n8n.ts";
import { everythingMustBeLocal } from "../policy/modes.ts";
import { attempt, probing } from "./attempt.ts";
import { ask, type HttpService, lowerCased, type Question } from "./http-service.ts";
import { failed, succeeded } from "./outcome.ts";
import { readableBody } from "./reply-text.ts";
import { ANY_OBJECT, shapeOf } from "./shape.ts";
import type { Tool, ToolRequest } from "./tool.ts";
import { fillSlots, parseUrlTemplate, remainingQuery, type UrlTemplate } from "./url-template.ts";

export function httpTool(name: string, definition: ToolOfKind<"http">, http: HttpClient): Tool {
  const template = parseUrlTemplate(definition.url);
  const shape = shapeOf(definition, { description: "", parameters: slotParameters(template) });
  const service: HttpService = {
    subject: `The tool "${name}"`,
    timeoutMs: definition.timeout_ms,
    http,
    headers: {
      ...(definition.method !== "GET" && { "content-type": "application/json" }),
      ...lowerCased(definition.headers),
    },
    hint: (status) => (status === 405 ? "Check its method in the registry." : undefined),
  };

  const call = async (request: ToolRequest) => {
    const response = await ask(service, request, questionFor(template, definition.method, request));
    if (request.callbackUrl && response.status === 202) {
      response.body.destroy();
      return { ...succeeded("HTTP 202. The result will come by callback."), willCallBack: true as const };
    }
    const text = await readableBody(response, definition.max_result_bytes);
    if (saysN8nIsStarting(text))
      return failed(`${service.subject} did not run: n8n is starting up. Try again shortly.`);
    return succeeded(text || `HTTP ${response.status}, with an empty body.`);
  };

  return {
    available: true,
    shape: () => shape,
    run: (request) => attempt(service, request, call),
    // Only the origin, with no credentials: any answer at all shows that it can be reached.
    probe: probing(service, async ({ mode, signal }) => {
      const url = new URL(template.origin).origin;
      const response = await http.request({ url, method: "OPTIONS", localOnly: everythingMustBeLocal(mode), signal });
      response.body.destroy();
    }),
  };
}

/** Any object, with the slots named so that a model knows to fill them. */
function slotParameters({ slots }: UrlTemplate): JsonObject {
  if (slots.size === 0) return ANY_OBJECT;
  const scalar = { type: ["string", "number", "boolean"] };
  return { type: "object", properties: Object.fromEntries([...slots].map((slot) => [slot, scalar])) };
}

function questionFor(template: UrlTemplate, method: string, request: ToolRequest): Question {
  const values = { ...request.arguments, ...request.fixed };
  const url = fillSlots(template, values);
  const headers = {
    "idempotency-key": request.callId,
    ...(request.callbackUrl && { "callback-url": request.callbackUrl }),
  };
  if (method !== "GET") return { url, method, headers, body: stringifyJson(values) };
  const more = remainingQuery(template, request.arguments, request.fixed);
  return { url: more ? `${url}${template.query ? "&" : "?"}${more}` : url, method, headers };
}
