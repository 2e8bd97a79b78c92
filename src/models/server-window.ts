import { isJsonObject, type Json, type JsonObject, parseJson } from "../contract/json.ts";
import { type Endpoint, isCloudTagged } from "./bindings.ts";
import type { Route } from "./transport.ts";

// What servers tell of themselves, outside the OpenAI API.

/** OpenRouter's list of models is the largest. */
const MAX_LISTING_BYTES = 4 * 1024 * 1024;
const OLLAMA_PORT = ":11434";
export const OLLAMA_FINGERPRINT = "fp_ollama";

/** Whether it is worth asking before the first reply shows it. Ollama's models are named `name:tag`. */
export function mayBeOllama({ binding, origin, locality }: Endpoint): boolean {
  return (
    origin.endsWith(OLLAMA_PORT) || origin.includes("ollama") || (locality === "local" && binding.model.includes(":"))
  );
}

/** The JSON at `url`, or undefined if the server has no such route. It rejects if the server cannot be reached. */
async function ask({ http, endpoint, localOnly, signal }: Route, url: string, body?: Json): Promise<Json | undefined> {
  const request = body === undefined ? { method: "GET" } : { method: "POST", body: JSON.stringify(body) };
  const response = await http.request({ url, ...request, headers: endpoint.headers, localOnly, signal });
  const { text } = await response.text(MAX_LISTING_BYTES);
  return response.status === 200 ? parseJson(text) : undefined;
}

/** A server's own routes are beside its `/v1`. */
function askBesideApi(route: Route, path: string, body?: Json): Promise<Json | undefined> | undefined {
  const { chatUrl } = route.endpoint;
  const url = chatUrl.replace("/v1/chat/completions", path);
  return url === chatUrl ? undefined : ask(route, url, body);
}

function listIn(listing: Json | undefined, name: string): JsonObject[] | undefined {
  const list = isJsonObject(listing) ? listing[name] : undefined;
  return Array.isArray(list) ? list.filter(isJsonObject) : undefined;
}

function tokensIn(holder: Json | undefined, ...names: string[]): number | undefined {
  const values = isJsonObject(holder) ? names.map((name) => holder[name]) : [];
  return values.find((value): value is number => typeof value === "number" && Number.isSafeInteger(value) && value > 0);
}

/** Ollama matches a name in any case, and takes one with no tag as `latest`. */
function ollamaEntry(models: JsonObject[] | undefined, { binding }: Endpoint): JsonObject | undefined {
  const wanted = binding.model.toLowerCase().replace(/:local$/, "");
  return models?.find(
    ({ name }) => typeof name === "string" && [wanted, `${wanted}:latest`].includes(name.toLowerCase()),
  );
}

/** Undefined if the server is not Ollama. Ollama settles a model's window as it loads it, so it may have to load it. */
export async function askOllama(route: Route): Promise<{ tokens: number | undefined } | undefined> {
  const { endpoint } = route;
  if (isCloudTagged(endpoint.binding)) return undefined;
  const loaded = async () => listIn(await askBesideApi(route, "/api/ps"), "models");
  let models = await loaded();
  if (!models) return undefined;
  if (!ollamaEntry(models, endpoint)) {
    await askBesideApi(route, "/api/generate", { model: endpoint.binding.model, stream: false });
    models = await loaded();
  }
  const own = ollamaEntry(models, endpoint);
  if (own) return { tokens: tokensIn(own, "context_length") };
  // Names that share their weights, as after `ollama cp`, share one loaded model, which is listed under the first.
  const weights = weightsOf(ollamaEntry(listIn(await askBesideApi(route, "/api/tags"), "models"), endpoint));
  const alike = models?.filter((model) => weights !== undefined && weightsOf(model) === weights) ?? [];
  const windows = alike.flatMap((model) => tokensIn(model, "context_length") ?? []);
  return { tokens: windows.length > 0 ? Math.min(...windows) : undefined };
}

function weightsOf(model: JsonObject | undefined): string | undefined {
  if (!isJsonObject(model?.details)) return undefined;
  const { family, parameter_size, quantization_level } = model.details;
  return JSON.stringify([family, parameter_size, quantization_level]);
}

/** The window as llama.cpp, vLLM, Mistral, OpenRouter or LiteLLM states it. These refuse a longer prompt themselves. */
export async function askOtherServer(route: Route): Promise<number | undefined> {
  const { binding, urlOf } = route.endpoint;
  const properties = await askBesideApi(route, "/props");
  const ofLlama = isJsonObject(properties) ? tokensIn(properties.default_generation_settings, "n_ctx") : undefined;
  if (ofLlama) return ofLlama;
  const listed = listIn(await ask(route, urlOf("/models")), "data")?.find(({ id }) => id === binding.model);
  const ofListing = tokensIn(listed, "max_model_len", "max_context_length", "context_length", "context_window");
  if (ofListing || !listed) return ofListing;
  const routes = listIn(await ask(route, urlOf("/model/info")), "data");
  return tokensIn(routes?.find(({ model_name }) => model_name === binding.model)?.model_info, "max_input_tokens");
}

/** A plainly named Ollama model can point at another host, and only Ollama's own API tells. */
export async function isRemoteInOllama(route: Route): Promise<boolean> {
  const models = listIn(await askBesideApi(route, "/api/tags"), "models");
  return Boolean(ollamaEntry(models, route.endpoint)?.remote_host);
}
