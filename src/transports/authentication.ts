import { hash } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { Refusal } from "../contract/errors.ts";
import { type Caller, ROLES } from "../contract/vocabulary.ts";
import { DEFAULT_TENANT } from "../settings/keys.ts";
import type { Settings } from "../settings/settings.ts";

const ANYONE: Caller = { keyName: null, tenant: DEFAULT_TENANT, roles: ROLES };
const LOOPBACK_HOST = /^(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?$/i;

/** With no keys, a web page must not be able to reach the service through the user's browser. */
function requireSameMachine({ host = "", origin }: IncomingHttpHeaders): void {
  const hint = "With no API_KEYS set, the service answers only requests made to and from a loopback address.";
  if (!LOOPBACK_HOST.test(host)) throw new Refusal("forbidden", `The Host header is foreign. ${hint}`);
  if (origin !== undefined && origin.toLowerCase() !== `http://${host.toLowerCase()}`) {
    throw new Refusal("forbidden", `The Origin header is foreign. ${hint}`);
  }
}

export function createAuthenticator({ apiKeys }: Pick<Settings, "apiKeys">): (headers: IncomingHttpHeaders) => Caller {
  // Looked up by digest, so the time that a lookup takes says nothing of the secret.
  const callers = new Map(
    apiKeys.map(({ secret, name, tenant, roles }) => [hash("sha256", secret), { keyName: name, tenant, roles }]),
  );
  return (headers) => {
    if (callers.size === 0) {
      requireSameMachine(headers);
      return ANYONE;
    }
    const [, secret] = /^Bearer\s+(.+)$/i.exec(headers.authorization?.trim() ?? "") ?? [];
    const caller = secret === undefined ? undefined : callers.get(hash("sha256", secret));
    if (caller) return caller;
    throw new Refusal(
      "unauthenticated",
      secret ? "The key is not known here." : "Send a key as `Authorization: Bearer <key>`.",
    );
  };
}
