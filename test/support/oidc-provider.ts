import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { exportJWK, generateKeyPair, type JWTPayload, SignJWT } from "jose";
import Provider, { type ClientMetadata } from "oidc-provider";
import * as openid from "openid-client";

const PEOPLE = {
  fay: { email: "fay@example.com", email_verified: true, groups: ["finance"] },
  finn: { email: "finn@example.com", email_verified: true, groups: ["Finance", "staff"] },
  fred: { email: "fred@example.com", email_verified: true, groups: ["finance"] },
  lee: { email: "lee@example.com", email_verified: true, groups: ["support-leads"] },
  /** An approver who is in no group that a rule asks for. */
  otto: { email: "otto@example.com", email_verified: true, groups: ["staff"] },
  /** Has no role at all. */
  nora: { email: "nora@example.com", email_verified: true, groups: ["visitors"] },
  una: { email: "una@example.com", email_verified: false, groups: ["finance"] },
};
export type Login = keyof typeof PEOPLE;

export const PASSWORD = "correct horse";
const AUDIENCE = "https://agents.example.com";
export const PUBLIC_CLIENT = "public-console";
const CLIENT = { id: "console", secret: "client-secret-4f9c1b7e2a6d8035" };
/** A client for tools, with the characters that HTTP Basic needs escaped. */
export const MACHINE = { client_id: "pay:bot", client_secret: "machine-secret_+/%= 7c1e9b42d6a0" };
/** A native client's loopback redirect may have any port, so a replica can be started after the provider. */
const REDIRECT_URI = "http://127.0.0.1/console/";
const MAX_REDIRECTS = 8;
const HOUR_SECONDS = 3600;

const LOGIN_PAGE = `<!doctype html><html lang="en"><title>Test provider</title><link rel="icon" href="data:,">
<form method="post"><label>Login <input name="login"></label>
<label>Password <input name="password" type="password"></label><button>Continue</button></form></html>`;

const isLogin = (name: string): name is Login => Object.hasOwn(PEOPLE, name);
const claimsOf = (name: string) => (isLogin(name) ? PEOPLE[name] : undefined);

/** Shows the form if the provider wants a login, and consents to whatever was asked. */
async function interact(provider: Provider, request: IncomingMessage, response: ServerResponse) {
  const { params, prompt, session } = await provider.interactionDetails(request, response);
  const form = new URLSearchParams(await text(request));
  const accountId =
    prompt.name === "login" ? form.get("password") === PASSWORD && form.get("login") : session?.accountId;
  if (!accountId || !isLogin(accountId)) {
    response.writeHead(200, { "content-type": "text/html" }).end(LOGIN_PAGE);
    return;
  }
  const grant = new provider.Grant({ accountId, clientId: String(params.client_id) });
  grant.addOIDCScope(String(params.scope));
  grant.addResourceScope(AUDIENCE, "email");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

/** Does what a browser would, and gives the address that the provider sends it back to. */
export async function logIn(authorizationUrl: string, login: Login): Promise<string> {
  const cookies = new Map<string, string>();
  let url = new URL(authorizationUrl);
  const { origin } = url;
  for (let hops = 0; url.origin === origin; hops++) {
    const isForm = url.pathname.startsWith("/interaction/");
    const response = await fetch(url, {
      redirect: "manual",
      headers: { cookie: [...cookies.values()].join("; ") },
      ...(isForm && { method: "POST", body: new URLSearchParams({ login, password: PASSWORD }) }),
    });
    for (const line of response.headers.getSetCookie()) cookies.set(line.replace(/=.*/, ""), line.replace(/;.*/, ""));
    const [page, location] = [await response.text(), response.headers.get("location")];
    if (!location || hops === MAX_REDIRECTS) throw new Error(`The provider stopped at ${url.pathname}: ${page}`);
    url = new URL(location, url);
  }
  return url.href;
}

export type OidcProvider = Awaited<ReturnType<typeof startOidcProvider>>;

/** The real `oidc-provider` on loopback. In a browser, fill "Login" and "Password", and press "Continue". */
export async function startOidcProvider() {
  const server = createServer();
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  const issuer = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const { privateKey } = await generateKeyPair("RS256", { extractable: true });
  const controls = { isDown: false, tokenSeconds: HOUR_SECONDS };
  const native = { application_type: "native", redirect_uris: [REDIRECT_URI] } satisfies Partial<ClientMetadata>;
  const provider = new Provider(issuer, {
    clients: [
      { ...native, client_id: CLIENT.id, client_secret: CLIENT.secret },
      { ...native, client_id: PUBLIC_CLIENT, token_endpoint_auth_method: "none" },
      { ...MACHINE, grant_types: ["client_credentials"], response_types: [], redirect_uris: [] },
    ],
    jwks: { keys: [{ ...(await exportJWK(privateKey)), kid: "first" }] },
    cookies: { keys: ["cookie-key-of-the-test-provider"] },
    claims: { email: ["email", "email_verified"], groups: ["groups"] },
    pkce: { required: () => true },
    ttl: {
      AccessToken: () => controls.tokenSeconds,
      ClientCredentials: () => controls.tokenSeconds,
      ...Object.fromEntries(["Grant", "IdToken", "Interaction", "Session"].map((kind) => [kind, HOUR_SECONDS])),
    },
    findAccount: (_context, sub) => ({ accountId: sub, claims: () => ({ sub, ...claimsOf(sub) }) }),
    extraTokenClaims: (_context, token) => ("accountId" in token ? claimsOf(token.accountId) : undefined),
    features: {
      clientCredentials: { enabled: true },
      devInteractions: { enabled: false },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (_context, audience) => ({ audience, scope: "email", accessTokenFormat: "jwt" }),
      },
    },
  });
  const issued: string[] = [];
  provider.on("grant.success", ({ body }) => issued.push((body as { access_token: string }).access_token));
  const serve = provider.callback();
  server.on("request", (request, response) => {
    if (controls.isDown) response.destroy();
    else if (!request.url?.startsWith("/interaction/")) void serve(request, response);
    else interact(provider, request, response).catch((error) => response.writeHead(400).end(String(error)));
  });

  /** The provider's whole answer to a sign-in by the public client. */
  async function tokensFor(login: Login) {
    const options = { execute: [openid.allowInsecureRequests] };
    const client = await openid.discovery(new URL(issuer), PUBLIC_CLIENT, undefined, openid.None(), options);
    const pkceCodeVerifier = openid.randomPKCECodeVerifier();
    const { href } = openid.buildAuthorizationUrl(client, {
      redirect_uri: REDIRECT_URI,
      scope: "openid email groups",
      resource: AUDIENCE,
      code_challenge: await openid.calculatePKCECodeChallenge(pkceCodeVerifier),
      code_challenge_method: "S256",
    });
    const answer = new URL(await logIn(href, login));
    return openid.authorizationCodeGrant(client, answer, { pkceCodeVerifier }, { resource: AUDIENCE });
  }

  return {
    issuer,
    /** A test may change these at any time. */
    controls,
    env: {
      OIDC_ISSUER: issuer,
      OIDC_AUDIENCE: AUDIENCE,
      OIDC_CLIENT_ID: CLIENT.id,
      OIDC_CLIENT_SECRET: CLIENT.secret,
      OIDC_ROLES: JSON.stringify([
        { group: "finance", roles: ["approver"] },
        { group: "support-leads", roles: ["invoker", "approver"] },
        { group: "staff", roles: ["approver", "auditor"] },
      ]),
    },
    /** Every access token so far. */
    issued,
    /** Whether a client's token is one that the provider issued, and has not expired. */
    isGood: async (token: string) => (await provider.ClientCredentials.find(token)) !== undefined,
    revoke: async (token: string) => (await provider.ClientCredentials.find(token))?.destroy(),
    tokensFor,
    tokenFor: async (login: Login) => (await tokensFor(login)).access_token,
    /** A token that the provider would not issue, signed with its key: Fay's, with `claims` laid over it. */
    sign: (claims: JWTPayload = {}, header: { typ?: string; kid?: string } = {}) =>
      new SignJWT({ iss: issuer, aud: AUDIENCE, exp: Date.now() / 1000 + HOUR_SECONDS, ...PEOPLE.fay, ...claims })
        .setProtectedHeader({ alg: "RS256", typ: "at+jwt", kid: "first", ...header })
        .sign(privateKey),
    close: () =>
      new Promise<void>((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}
