import type { JsonObject } from "../contract/json.ts";
import { merge } from "../contract/merge.ts";
import { bodyOf, type ToolOfKind } from "../definitions/tool.ts";
import type { HttpClient } from "../outbound/http.ts";
import { saysN8nIsStarting } from "../outbound/n8n.ts";
import { everythingMustBeLocal } from "../policy/modes.ts";
import type { Authorize } from "./access-tokens.ts";
import { attempt, probing } from "./attempt.ts";
import { placeArguments } from "./http-arguments.ts";
import { ask, type HttpService, lowerCased, type Question } from "./http-service.ts";
import { failed, succeeded } from "./outcome.ts";
import { readableBody } from "./reply-text.ts";
import { ANY_OBJECT, shapeOf } from "./shape.ts";
import type { Tool, ToolRequest } from "./tool.ts";
import { parseUrlTemplate, type UrlTemplate } from "./url-template.ts";

const CONTENT_HEADERS = {
  json: { "content-type": "application/json" },
  form: { "content-type": "application/x-www-form-urlencoded" },
  none: {},
};

export function httpTool(name: string, definition: ToolOfKind<"http">, http: HttpClient, authorize: Authorize): Tool {
  const template = parseUrlTemplate(definition.url);
  const shape = shapeOf(definition, { description: "", parameters: slotParameters(template) });
  const service: HttpService = {
    subject: `The tool "${name}"`,
    timeoutMs: definition.timeout_ms,
    http,
    headers: { ...CONTENT_HEADERS[bodyOf(definition)], ...lowerCased(definition.headers) },
    hint: (status) => (status === 405 ? "Check its method in the registry." : undefined),
  };

  const call = async (request: ToolRequest) => {
    const response = await ask(service, request, questionFor(template, definition, request));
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
    run: (request) => attempt(service, request, (bounded) => authorize(bounded, call)),
    // The probe gets a token, and then asks only the origin, with no credentials: any answer shows that it can be reached.
    probe: probing(service, async (context) => {
      const { mode, signal } = context;
      await authorize(context, async () => {});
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

function questionFor(template: UrlTemplate, definition: ToolOfKind<"http">, request: ToolRequest): Question {
  const headers = {
    "idempotency-key": request.callId,
    ...(request.callbackUrl && { "callback-url": request.callbackUrl }),
  };
  return merge(placeArguments(definition, template, request), { method: definition.method, headers });
}
