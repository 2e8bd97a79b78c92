import type { FastifyInstance } from "fastify";
import * as openid from "openid-client";
import { z } from "zod";
import { Refusal } from "../contract/errors.ts";
import { parseWith } from "../contract/schema-errors.ts";
import { pathText, quote } from "../contract/wording.ts";
import { IdentityProvider, providerErrorOf, providerUnavailable } from "../outbound/identity-provider.ts";
import type { Runtime } from "../runs/runtime.ts";
import type { OidcSettings } from "../settings/settings.ts";
import { isHttpUrl } from "../settings/values.ts";
import { verifyToken } from "./access-tokens.ts";
import type { TokenVerifier } from "./authentication.ts";
import { SIGN_IN_PATH } from "./console.ts";

/** Anyone may ask for an exchange, and each one is a request to the provider. */
const MAX_EXCHANGES_AT_ONCE = 64;
const MAX_URL_LENGTH = 16_384;
const USUAL_SCOPES = ["profile", "email", "groups"];

const pageUrl = z.string().max(MAX_URL_LENGTH).refine(isHttpUrl, "must be an http:// or https:// URL");
const randomValue = z.string().regex(/^[\w-]{43}$/, "must be as it was given when the sign-in began");
const startSchema = z.object({ page_url: pageUrl });
const finishSchema = z.object({ page_url: pageUrl, state: randomValue, code_verifier: randomValue });

function read<Fields>(schema: z.ZodType<Fields>, body: unknown): Fields {
  const result = parseWith(schema, body ?? {});
  if (!result.errors) return result.data;
  const fields = result.errors.map(({ path, message }) => ({ path: pathText(path), message }));
  throw Refusal.ofFields("invalid_request", fields);
}

/** The page says where it is, since a proxy may hide that. The provider takes only an address that is registered. */
function redirectUriOf(page: string, publicUrl: string | undefined): string {
  const { origin, pathname } = new URL(page);
  const address = origin + pathname;
  if (publicUrl ? address === new URL(`${publicUrl}/console/`).href : pathname.endsWith("/console/")) return address;
  throw new Refusal("invalid_request", `Sign-in works only from ${publicUrl ?? ""}/console/. Open the console there.`);
}

/** RFC 8707 names the API as `resource`, which must be a URI. */
function resourceOf({ audience }: OidcSettings): Record<string, string> {
  return URL.canParse(audience) ? { resource: audience } : {};
}

async function start(client: openid.Configuration, oidc: OidcSettings, redirectUri: string) {
  const offered = client.serverMetadata().scopes_supported ?? [];
  const scopes = oidc.scopes ?? USUAL_SCOPES.filter((scope) => offered.includes(scope));
  const state = openid.randomState();
  const verifier = openid.randomPKCECodeVerifier();
  const url = openid.buildAuthorizationUrl(client, {
    redirect_uri: redirectUri,
    scope: [...new Set(["openid", ...scopes])].join(" "),
    state,
    code_challenge: await openid.calculatePKCECodeChallenge(verifier),
    code_challenge_method: "S256",
    audience: oidc.audience,
    ...resourceOf(oidc),
  });
  return { authorization_url: url.href, state, code_verifier: verifier };
}

function exchangeRefusal(error: unknown): Refusal {
  const failed = (why: string) => new Refusal("unauthenticated", `The sign-in failed: ${why}.`);
  if (error instanceof openid.WWWAuthenticateChallengeError) {
    return failed("the provider refused OIDC_CLIENT_ID or OIDC_CLIENT_SECRET");
  }
  if (error instanceof openid.AuthorizationResponseError || error instanceof openid.ResponseBodyError) {
    return failed(`the provider answered ${quote(error.error)}`);
  }
  const isMismatch = error instanceof openid.ClientError && error.code === "OAUTH_INVALID_RESPONSE";
  return isMismatch ? failed("the provider's answer is not for this attempt. Sign in again") : providerUnavailable();
}

/** The browser keeps `state` and the verifier between the two requests, so any replica can answer either. */
function signInRoutes(
  app: FastifyInstance,
  { settings, log }: Runtime,
  oidc: OidcSettings,
  provider: IdentityProvider,
) {
  const open = { config: { isPublic: true }, schema: { hide: true } };
  let exchanges = 0;
  app.post(SIGN_IN_PATH, open, async ({ body }, reply) => {
    reply.header("cache-control", "no-store");
    const redirectUri = redirectUriOf(read(startSchema, body).page_url, settings.publicUrl);
    return start(await provider.client(), oidc, redirectUri);
  });
  app.post("/console/token", open, async ({ body }, reply) => {
    reply.header("cache-control", "no-store");
    const { page_url, state, code_verifier } = read(finishSchema, body);
    redirectUriOf(page_url, settings.publicUrl);
    const client = await provider.client();
    if (exchanges >= MAX_EXCHANGES_AT_ONCE) {
      throw new Refusal("rate_limited", "Too many people are signing in at once.", { retryAfterSeconds: 1 });
    }
    exchanges += 1;
    const checks = { expectedState: state, pkceCodeVerifier: code_verifier };
    const { access_token, expires_in } = await openid
      .authorizationCodeGrant(client, new URL(page_url), checks, resourceOf(oidc))
      .catch((error) => {
        log.warn({ cause: providerErrorOf(error) }, "a sign-in failed");
        throw exchangeRefusal(error);
      })
      .finally(() => {
        exchanges -= 1;
      });
    // A token that the API would refuse is refused here, or the console would go round in a loop.
    await verifyToken(access_token, provider, oidc);
    return { access_token, expires_in: expires_in ?? null };
  });
}

/** Adds the console's sign-in, if there is a client for it, and gives the check for access tokens. */
export function enableOidc(app: FastifyInstance, runtime: Runtime, oidc: OidcSettings): TokenVerifier {
  const { http, settings, log } = runtime;
  const provider = new IdentityProvider(oidc, http.fetchFor(settings.deploymentMode === "air-gapped"), log);
  if (oidc.clientId) signInRoutes(app, runtime, oidc, provider);
  return (token) => verifyToken(token, provider, oidc);
}
