import { messageOf } from "../contract/errors.ts";
import { timeoutSignal } from "../contract/timeouts.ts";
import { clip } from "../contract/wording.ts";
import type { OAuth2 } from "../definitions/tool.ts";
import { type HttpClient, OutboundError } from "./http.ts";

/** This is under a probe's time-out, so that `doctor` names the token server when it hangs. */
const TIMEOUT_MS = 8000;
/** It bounds the token too. Few servers take a header of half this size. */
const MAX_REPLY_BYTES = 32_000;
const MAX_QUOTED_LENGTH = 300;

export interface Grant {
  token: string;
  /** Undefined where the server does not say. */
  lifetimeMs: number | undefined;
}

/** Rejects with an `OutboundError` if the mode forbids the token server, and otherwise with the cause and a hint. */
export async function requestToken(http: HttpClient, settings: OAuth2, localOnly: boolean): Promise<Grant> {
  const openid = await import("openid-client");
  const { token_url: url, client_id: id, client_secret: secret } = settings;
  const authentication =
    settings.client_auth === "body" ? openid.ClientSecretPost(secret) : basicAuthentication(id, secret);
  const client = new openid.Configuration({ issuer: url, token_endpoint: url }, id, undefined, authentication);
  if (/^http:/i.test(url)) openid.allowInsecureRequests(client);
  let status: number | undefined;
  client[openid.customFetch] = async (_url, { method, headers, body }) => {
    const signal = timeoutSignal(TIMEOUT_MS);
    const response = await http.request({ url, method, headers, body: String(body), localOnly, signal });
    const { text, truncated } = await response.text(MAX_REPLY_BYTES);
    status = response.status;
    if (truncated && status === 200) throw new Error(`its reply is over ${MAX_REPLY_BYTES} bytes`);
    // With no `WWW-Authenticate` to read, the library reports the body's error, which says more.
    return new Response(text || null, { status, headers: { "content-type": "application/json" } });
  };
  const scope = [settings.scope ?? []].flat().join(" ").trim();
  try {
    const reply = await openid.clientCredentialsGrant(client, { ...settings.token_fields, ...(scope && { scope }) });
    return { token: reply.access_token, lifetimeMs: reply.expires_in && reply.expires_in * 1000 };
  } catch (error) {
    if (error instanceof openid.ResponseBodyError) {
      const said = clip([error.error, error.error_description].filter(Boolean).join(": "), MAX_QUOTED_LENGTH);
      throw new Error(`it answered HTTP ${status} (${said}). Check client_id, client_secret, scope and client_auth`);
    }
    const cause = error instanceof Error && error.cause instanceof Error ? error.cause : error;
    if (cause instanceof OutboundError && cause.kind === "blocked") throw cause;
    if (status === undefined) throw new Error(`${messageOf(cause)}. Check that it is running and token_url is right`);
    const detail = status === 200 ? ` (${messageOf(cause)})` : "";
    throw new Error(`it answered HTTP ${status} with no bearer token${detail}. Check token_url and the server's logs`);
  }
}

/** The library's own also escapes `-`, `_` and `.`, which the many servers that do not decode would refuse. */
function basicAuthentication(id: string, secret: string) {
  const encoded = (text: string) => new URLSearchParams({ "": text }).toString().slice(1);
  const credentials = btoa(`${encoded(id)}:${encoded(secret)}`);
  return (_server: unknown, _client: unknown, _body: unknown, headers: Headers) =>
    headers.set("authorization", `Basic ${credentials}`);
}
