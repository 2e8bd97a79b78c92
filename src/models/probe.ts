import { isJsonObject, parseJson } from "../contract/json.ts";
import type { Binding } from "../definitions/model.ts";
import type { HttpClient } from "../outbound/http.ts";
import { endpointOf, isCloudTagged } from "./bindings.ts";
import { AttemptError } from "./errors.ts";
import { type Route, requestChat, requestEmbedding } from "./requests.ts";
import { tryOnce } from "./retry.ts";

const PROBE_TEXT = "Say OK.";
const PROBE_REPLY_TOKENS = 16;
const MAX_TAGS_BYTES = 1024 * 1024;
/** In a model's name, or in how a server refuses to chat with it. */
const ONLY_EMBEDS = /embed|bge-|minilm|not support (chat|generat)|not a chat model|logits/i;

const ignore = () => {};

/**
 * Makes one small, real call, and gives the cause and hint if the binding would not serve. A binding labelled local is
 * reached only at a local address. It never rejects.
 */
export async function probeBinding(
  binding: Binding,
  http: HttpClient,
  signal: AbortSignal,
): Promise<string | undefined> {
  const endpoint = endpointOf(binding);
  if (!endpoint) return `${binding.model} has no base_url that starts with http:// or https://. Set one.`;
  const subject = `${binding.model} at ${endpoint.origin}`;
  const localOnly = binding.locality === "local";
  try {
    const outcome = await tryOnce(endpoint, { signal, onBlocked: ignore }, async (_, limited) => {
      const route = { http, endpoint, localOnly, signal: limited };
      if (localOnly && (isCloudTagged(binding) || (await isRemoteInOllama(route)))) {
        throw new AttemptError("refused", "is labelled local, but Ollama runs it elsewhere", "Label it external.");
      }
      await chatOrEmbed(route);
    });
    return outcome ? `${subject} ${outcome.describe(endpoint.secrets)}` : undefined;
  } catch {
    return `${subject} did not answer in time. Check that the server is running; a model that is loading needs longer.`;
  }
}

/** A binding does not say which kind of model it names, so either will do. */
async function chatOrEmbed(route: Route): Promise<void> {
  const limit = "max_completion_tokens" in route.endpoint.binding.parameters ? "max_completion_tokens" : "max_tokens";
  const prompt = { messages: [{ role: "user", content: PROBE_TEXT }], tools: [] };
  const chat = (parameters = {}) =>
    requestChat(route, { ...prompt, parameters }, false, { onText: ignore, onRestart: ignore });
  try {
    await chat({ [limit]: PROBE_REPLY_TOKENS });
  } catch (error) {
    if (!(error instanceof AttemptError)) throw error;
    // OpenAI's reasoning models refuse the limit itself.
    if (error.said.includes(limit)) await chat();
    else if (ONLY_EMBEDS.test(`${route.endpoint.binding.model} ${error.said}`))
      await requestEmbedding(route, PROBE_TEXT);
    else throw error;
  }
}

/** A plainly named Ollama model can point at another host, and only Ollama's own API tells. Other servers say 404. */
async function isRemoteInOllama({ http, endpoint, localOnly, signal }: Route): Promise<boolean> {
  const url = endpoint.chatUrl.replace("/v1/chat/completions", "/api/tags");
  if (url === endpoint.chatUrl) return false;
  const response = await http.request({ url, method: "GET", headers: endpoint.headers, localOnly, signal });
  const tags = parseJson((await response.text(MAX_TAGS_BYTES)).text);
  const models = isJsonObject(tags) && Array.isArray(tags.models) ? tags.models : [];
  const names: unknown[] = [endpoint.binding.model, `${endpoint.binding.model}:latest`];
  return models.some((model) => isJsonObject(model) && names.includes(model.name) && model.remote_host);
}
