import { z } from "zod";
import { ROLES } from "../contract/vocabulary.ts";
import { DEFAULT_TENANT, groupName, jsonList, label } from "./keys.ts";
import type { OidcSettings } from "./settings.ts";
import * as value from "./values.ts";
import type { Variables } from "./variables.ts";

const ROLES_HINT = `Set OIDC_ROLES='[{"group":"finance","roles":["approver"]}]'`;
const LOOPBACK_URL = /^http:\/\/(localhost|127(\.\d{1,3}){3}|\[::1\])([:/]|$)/i;

const groupRolesSchema = z
  .array(
    z.strictObject({ group: groupName, roles: z.array(z.enum(ROLES)).min(1), tenant: label.default(DEFAULT_TENANT) }),
  )
  .min(1, `lists no group, so nobody could sign in. ${ROLES_HINT}`);

/** A closing slash is kept, because it is part of some issuers' names. */
function issuerUrl(text: string): string {
  const issuer = text.replace(/\/\.well-known\/openid-configuration$/, "");
  value.baseUrl(issuer);
  return issuer;
}

export function readOidc(variables: Variables): OidcSettings | undefined {
  const issuer = variables.read("OIDC_ISSUER", issuerUrl);
  const audience = variables.read("OIDC_AUDIENCE", value.text);
  const roles = variables.read("OIDC_ROLES", (text) => jsonList(text, groupRolesSchema, `groups. ${ROLES_HINT}`));
  const optional = {
    clientId: variables.read("OIDC_CLIENT_ID", value.text),
    clientSecret: variables.read("OIDC_CLIENT_SECRET", value.text),
    scopes: variables.read("OIDC_SCOPES", value.listOf(value.text)),
    nameClaim: variables.read("OIDC_NAME_CLAIM", value.text) ?? "email",
    groupsClaim: variables.read("OIDC_GROUPS_CLAIM", value.text) ?? "groups",
  };
  const requireWith = (given: string | undefined, name: string, why: string) => {
    if (given && variables.isSet(given) && !variables.isSet(name)) {
      variables.report(name, `must be set along with ${given}${why}`);
    }
  };
  const anyGiven = [...variables.known].find((name) => name.startsWith("OIDC_") && variables.isSet(name));
  requireWith(anyGiven, "OIDC_ISSUER", ", or no token is accepted");
  requireWith("OIDC_ISSUER", "OIDC_AUDIENCE", ": it is the `aud` of the access tokens that are meant for this service");
  requireWith("OIDC_ISSUER", "OIDC_ROLES", `, or nobody has a role. ${ROLES_HINT}`);
  requireWith("OIDC_CLIENT_SECRET", "OIDC_CLIENT_ID", ", or the console cannot sign anyone in");
  return issuer && audience && roles ? { issuer, audience, roles, ...optional } : undefined;
}

export function plainIssuerWarnings(oidc: OidcSettings | undefined): string[] {
  if (!oidc || /^https:/i.test(oidc.issuer) || LOOPBACK_URL.test(oidc.issuer)) return [];
  return ["OIDC_ISSUER is plain HTTP, so anyone on the network in between can forge a sign-in. Use https://."];
}
