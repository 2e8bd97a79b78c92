import { createRemoteJWKSet, customFetch, errors, type JWTVerifyGetKey, type RemoteJWKSet } from "jose";
import * as openid from "openid-client";
import type { Logger } from "pino";
import { messageOf, Refusal } from "../contract/errors.ts";
import type { OidcSettings } from "../settings/settings.ts";

const TIMEOUT_SECONDS = 5;
/** The provider is asked for its keys at most this often, however many tokens name an unknown one. */
const RETRY_SECONDS = 5;
/** Older keys are still used, and are read again in the background, so that a withdrawn key stops working. */
const REFRESH_MS = 600_000;
const MAX_REPLY_BYTES = 1024 * 1024;
const NEVER = Number.POSITIVE_INFINITY;

interface Discovered {
  client: openid.Configuration;
  keys: RemoteJWKSet;
}

function withBoundedReplies(send: typeof fetch): typeof fetch {
  return async (input, init) => {
    const response = await send(input, init);
    let bytes = 0;
    const bound = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        bytes += chunk.length;
        if (bytes > MAX_REPLY_BYTES) throw new Error(`its reply is over ${MAX_REPLY_BYTES} bytes`);
        controller.enqueue(chunk);
      },
    });
    return new Response(response.body?.pipeThrough(bound), response);
  };
}

/** Basic is the standard's default. The secret goes in the body only to a provider that does not take Basic. */
function clientAuthentication(secret: string | undefined): openid.ClientAuth {
  if (secret === undefined) return openid.None();
  return (server, ...rest) => {
    const takesBasic = server.token_endpoint_auth_methods_supported?.includes("client_secret_basic") ?? true;
    return (takesBasic ? openid.ClientSecretBasic : openid.ClientSecretPost)(secret)(server, ...rest);
  };
}

/** openid-client wraps the error that says what happened. */
export function providerErrorOf(error: unknown): string {
  return messageOf(error instanceof Error && error.cause instanceof Error ? error.cause : error);
}

export function providerUnavailable(): Refusal {
  const message = "The identity provider cannot be reached. API keys still work, and the service's log has the cause.";
  return new Refusal("unavailable", message, { retryAfterSeconds: RETRY_SECONDS });
}

/** An OpenID provider's metadata and signing keys. The last good copy is kept for as long as the provider is down. */
export class IdentityProvider {
  readonly #settings: OidcSettings;
  readonly #fetch: typeof fetch;
  readonly #log: Logger;
  #known: Discovered | undefined;
  #attempt: { startedAt: number; result: Promise<Discovered | undefined> } | undefined;
  #readAt = 0;

  constructor(settings: OidcSettings, send: typeof fetch, log: Logger) {
    this.#settings = settings;
    this.#fetch = withBoundedReplies(send);
    this.#log = log;
    // Start-up does not wait for this. It warms the cache, and puts a wrong issuer in the log at once.
    void this.#refresh();
  }

  async client(): Promise<openid.Configuration> {
    return (await this.#current()).client;
  }

  /** A key that is not cached may be a new one, so the provider is asked before the token is refused. */
  readonly signingKey: JWTVerifyGetKey = async (header, token) => {
    try {
      return await (await this.#current()).keys(header, token);
    } catch (error) {
      if (!(error instanceof errors.JWKSNoMatchingKey)) throw error;
      const fresh = await this.#refresh();
      if (!fresh) throw providerUnavailable();
      return fresh.keys(header, token);
    }
  };

  async #current(): Promise<Discovered> {
    if (performance.now() - this.#readAt > REFRESH_MS) void this.#refresh();
    const known = this.#known ?? (await this.#refresh());
    if (!known) throw providerUnavailable();
    return known;
  }

  /** Gives undefined if the latest attempt failed. */
  #refresh(): Promise<Discovered | undefined> {
    const now = performance.now();
    if (!this.#attempt || now - this.#attempt.startedAt >= RETRY_SECONDS * 1000) {
      const result = this.#discover().catch((error) => {
        this.#log.warn({ cause: providerErrorOf(error) }, "the provider at OIDC_ISSUER could not be read");
        return undefined;
      });
      this.#attempt = { startedAt: now, result };
    }
    return this.#attempt.result;
  }

  async #discover(): Promise<Discovered> {
    // With no client there is no sign-in, but discovery wants an id all the same.
    const { issuer, audience, clientId = audience, clientSecret } = this.#settings;
    const url = new URL(issuer);
    const isPlain = url.protocol === "http:";
    const client = await openid.discovery(url, clientId, undefined, clientAuthentication(clientSecret), {
      [openid.customFetch]: (address, init) => this.#fetch(address, init as RequestInit),
      timeout: TIMEOUT_SECONDS,
      execute: isPlain ? [openid.allowInsecureRequests] : [],
    });
    const { jwks_uri } = client.serverMetadata();
    if (!jwks_uri || !(isPlain || jwks_uri.startsWith("https:"))) throw new Error("it has no https:// jwks_uri");
    // jose's own expiry would refuse every token while the provider is down.
    const keys = createRemoteJWKSet(new URL(jwks_uri), {
      [customFetch]: this.#fetch,
      timeoutDuration: TIMEOUT_SECONDS * 1000,
      cacheMaxAge: NEVER,
      cooldownDuration: NEVER,
    });
    await keys.reload();
    this.#known = { client, keys };
    this.#readAt = performance.now();
    return this.#known;
  }
}
