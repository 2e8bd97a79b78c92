import { merge } from "../contract/merge.ts";
import type { Mode } from "../contract/vocabulary.ts";
import type { Binding } from "../definitions/model.ts";
import type { Registry } from "../definitions/registry.ts";
import type { HttpClient } from "../outbound/http.ts";
import { modelsMustBeLocal } from "../policy/modes.ts";
import { type Endpoint, endpointOf, modePermits } from "./bindings.ts";
import type { ChatRequest, ModelCallContext, Models } from "./models.ts";
import { requestChat, requestEmbedding, type ServerTraits, unknownServer } from "./requests.ts";
import { withRetries } from "./retry.ts";
import type { Route } from "./transport.ts";

export function createModels(parts: { registry: Pick<Registry, "models" | "secrets">; http: HttpClient }): Models {
  const { registry, http } = parts;
  const endpoints = new Map<string, Endpoint[]>();
  for (const [model, bindings] of registry.models) {
    endpoints.set(
      model,
      bindings.flatMap((binding) => endpointOf(binding, registry.secrets) ?? []),
    );
  }

  const traits = new Map<Endpoint, ServerTraits>();
  function traitsOf(endpoint: Endpoint): ServerTraits {
    const known = traits.get(endpoint) ?? unknownServer(endpoint);
    traits.set(endpoint, known);
    return known;
  }

  function permitted(model: string, mode: Mode): Endpoint[] {
    return endpoints.get(model)?.filter((endpoint) => modePermits(mode, endpoint)) ?? [];
  }

  function call<Result>(context: ModelCallContext, send: (route: Route) => Promise<Result>): Promise<Result> {
    const { model, mode, headers } = context;
    const localOnly = modelsMustBeLocal(mode);
    return withRetries(permitted(model, mode), context, (endpoint, signal) =>
      send({ http, endpoint, headers, localOnly, signal }),
    );
  }

  return {
    isPermitted: (model, mode) => permitted(model, mode).length > 0,
    embed: (request) => call(request, (route) => requestEmbedding(route, request.text)),
    async chat(request) {
      let attempts = 0;
      let restarts = 0;
      const listener = {
        onText: (text: string) => request.onToken(text, attempts + restarts),
        onRestart: () => restarts++,
      };
      const result = await call(request, (route) => {
        attempts++;
        const { endpoint } = route;
        return requestChat(route, traitsOf(endpoint), request, shouldStream(endpoint.binding, request), listener);
      });
      return merge(result, { attempts });
    },
  };
}

function shouldStream({ stream, price }: Binding, { wantsTokens, needsCost }: ChatRequest): boolean {
  return (stream ?? wantsTokens) && !(needsCost && !price);
}
