import { hash } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { Refusal } from "../contract/errors.ts";
import { type Caller, ROLES } from "../contract/vocabulary.ts";
import { DEFAULT_TENANT } from "../settings/keys.ts";
import type { ApiKey } from "../settings/settings.ts";

const ANYONE: Caller = { keyName: null, tenant: DEFAULT_TENANT, roles: ROLES, isGateway: true };
const JWT = /^[\w-]+\.[\w-]+\.[\w-]*$/;
const LOOPBACK_HOST = /^(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?$/i;

/** With no keys, a web page must not be able to reach the service through the user's browser. */
function requireSameMachine({ host = "", origin }: IncomingHttpHeaders): void {
  const hint = "With no API_KEYS set, the service answers only requests made to and from a loopback address.";
  if (!LOOPBACK_HOST.test(host)) throw new Refusal("forbidden", `The Host header is foreign. ${hint}`);
  if (origin !== undefined && origin.toLowerCase() !== `http://${host.toLowerCase()}`) {
    throw new Refusal("forbidden", `The Origin header is foreign. ${hint}`);
  }
}

export type TokenVerifier = (token: string) => Promise<Caller>;

/** `verifyToken` is given where there is an OIDC issuer. */
export function createAuthenticator(apiKeys: readonly ApiKey[], verifyToken: TokenVerifier | undefined) {
  // Looked up by digest, so the time that a lookup takes says nothing of the secret.
  const callers = new Map<string, Caller>(
    apiKeys.map(({ secret, name, tenant, roles, gateway, groups }) => [
      hash("sha256", secret),
      { keyName: name, tenant, roles, isGateway: gateway, groups },
    ]),
  );
  return async (headers: IncomingHttpHeaders): Promise<Caller> => {
    if (callers.size === 0 && !verifyToken) {
      requireSameMachine(headers);
      return ANYONE;
    }
    const [, secret] = /^Bearer\s+(.+)$/i.exec(headers.authorization?.trim() ?? "") ?? [];
    if (secret === undefined) {
      const what = verifyToken ? "a key or an access token" : "a key";
      throw new Refusal("unauthenticated", `Send ${what} as \`Authorization: Bearer <key>\`.`);
    }
    const caller = callers.get(hash("sha256", secret));
    if (caller) return caller;
    if (verifyToken && JWT.test(secret)) return verifyToken(secret);
    throw new Refusal("unauthenticated", `The key is not known here${verifyToken ? ", and is not a JWT" : ""}.`);
  };
}
