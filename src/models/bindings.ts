import { hash } from "node:crypto";
import type { Locality, Mode } from "../contract/vocabulary.ts";
import type { Binding } from "../definitions/model.ts";
import { parseHttpUrl } from "../outbound/client.ts";
import { modelsMustBeLocal } from "../policy/modes.ts";

/** Ollama forwards `x:cloud` and `x:120b-cloud` to its own cloud, through the local port. */
const CLOUD_TAG = /:([^:]*-)?cloud$/i;
/** `/v1`, `/v1beta/openai`, and Azure's `/openai/deployments/name`. */
const NAMES_AN_API = /\/(v\d[^/]*|deployments)(\/|$)/;
const KEY_CHARS = 12;

/** A binding that has a URL, with what follows from it worked out once. */
export interface Endpoint {
  binding: Binding;
  origin: string;
  locality: Locality;
  chatUrl: string;
  responsesUrl: string;
  embeddingsUrl: string;
  headers: Record<string, string>;
  /** To be kept out of messages, should the server echo them. */
  secrets: readonly string[];
  /** Stands for the server and the model in stored data. */
  key: string;
  /** The address of a route of the API, such as `/models`. */
  urlOf(route: string): string;
}

export function endpointOf(binding: Binding, secrets: readonly string[] = []): Endpoint | undefined {
  const url = parseHttpUrl(binding.base_url);
  if (!url) return undefined;
  const typed = url.pathname.replace(/\/+$/, "").replace(/\/(chat\/completions|responses|embeddings)$/, "");
  const root = NAMES_AN_API.test(typed) ? typed : `${typed}/v1`;
  const urlOf = (route: string) => Object.assign(new URL(url), { pathname: root + route }).href;
  return {
    binding,
    origin: url.origin,
    locality: localityOf(binding),
    chatUrl: urlOf("/chat/completions"),
    responsesUrl: urlOf("/responses"),
    embeddingsUrl: urlOf("/embeddings"),
    headers: {
      "content-type": "application/json",
      ...(binding.api_key && { authorization: `Bearer ${binding.api_key}` }),
      ...binding.headers,
    },
    secrets: [...secrets, binding.api_key.trim(), url.password, url.search.slice(1)].filter(Boolean),
    key: hash("sha256", `${url.origin}${root} ${binding.model}`, "base64url").slice(0, KEY_CHARS),
    urlOf,
  };
}

export function isCloudTagged(binding: Binding): boolean {
  return CLOUD_TAG.test(binding.model.trim());
}

export function localityOf(binding: Binding): Locality {
  return isCloudTagged(binding) ? "external" : binding.locality;
}

export function modePermits(mode: Mode, { locality }: Pick<Endpoint, "locality">): boolean {
  return locality === "local" || !modelsMustBeLocal(mode);
}
