import { decodeJwt, errors, type JWTPayload, type JWTVerifyResult, jwtVerify } from "jose";
import { Refusal } from "../contract/errors.ts";
import { type Caller, ROLES } from "../contract/vocabulary.ts";
import { quote } from "../contract/wording.ts";
import type { IdentityProvider } from "../outbound/identity-provider.ts";
import { label } from "../settings/keys.ts";
import type { OidcSettings } from "../settings/settings.ts";

const CLOCK_TOLERANCE_SECONDS = 5;
const ID_TOKEN_CLAIMS = ["nonce", "at_hash", "c_hash"];

const invalid = (why: string) => new Refusal("unauthenticated", `The access token ${why}.`);
const withoutClosingSlash = (url: unknown) => String(url).replace(/\/$/, "");

function whyInvalid(error: errors.JOSEError): string {
  if (error instanceof errors.JWTExpired) return "has expired. Sign in again";
  if (error instanceof errors.JWTInvalid) return "is not a JWT. The provider must issue JWT access tokens";
  if (!(error instanceof errors.JWTClaimValidationFailed)) return "is not signed by a key of OIDC_ISSUER";
  return error.claim === "aud" ? "is not meant for OIDC_AUDIENCE" : `has no valid ${quote(error.claim)} claim`;
}

async function verified(token: string, provider: IdentityProvider, { issuer, audience }: OidcSettings) {
  try {
    // This comes first, so that another issuer's token is a 401 even while ours is down.
    if (withoutClosingSlash(decodeJwt(token).iss) !== withoutClosingSlash(issuer)) {
      throw invalid("is not from OIDC_ISSUER");
    }
    const checks = { audience, requiredClaims: ["exp"], clockTolerance: CLOCK_TOLERANCE_SECONDS };
    return await jwtVerify(token, provider.signingKey, checks);
  } catch (error) {
    throw error instanceof errors.JOSEError ? invalid(whyInvalid(error)) : error;
  }
}

/** Few providers set RFC 9068's type, but an access token has a scope, and an ID token is addressed to the client. */
function isIdToken({ protectedHeader, payload }: JWTVerifyResult, clientId: string | undefined): boolean {
  if (/^(application\/)?at\+jwt$/i.test(String(protectedHeader.typ)) || payload.scope || payload.scp) return false;
  return [payload.aud].flat().includes(clientId) || ID_TOKEN_CLAIMS.some((claim) => claim in payload);
}

/** A claim's whole name may hold dots, as a URL does. Otherwise they lead inside, as in `realm_access.roles`. */
function claimAt(payload: JWTPayload, name: string): unknown {
  return payload[name] ?? name.split(".").reduce<unknown>((outer, key) => Object(outer)[key], payload);
}

function nameIn(payload: JWTPayload, nameClaim: string): string {
  const { data: name } = label.safeParse(claimAt(payload, nameClaim));
  if (!name?.trim()) throw invalid(`names nobody in its ${quote(nameClaim)} claim (OIDC_NAME_CLAIM)`);
  // Some providers send the flag as text. The address may also stand in another claim, such as the user name.
  const isUnverified = String(payload.email_verified ?? true) !== "true";
  if (isUnverified && name.toLowerCase() === String(payload.email).toLowerCase()) {
    throw invalid("has an e-mail address that the provider has not verified");
  }
  return name.trim();
}

function personIn(payload: JWTPayload, { nameClaim, groupsClaim, roles }: OidcSettings): Caller {
  const name = nameIn(payload, nameClaim);
  const groups = [claimAt(payload, groupsClaim)].flat().flatMap((group) => label.safeParse(group).data ?? []);
  const memberships = new Set(groups.map((group) => group.toLowerCase()));
  const grants = roles.filter(({ group }) => memberships.has(group.toLowerCase()));
  const [tenant, otherTenant] = new Set(grants.map((grant) => grant.tenant));
  if (tenant === undefined) {
    const why =
      groups.length > 0
        ? "none of their groups is in OIDC_ROLES"
        : `their token lists no group in its ${quote(groupsClaim)} claim (OIDC_GROUPS_CLAIM)`;
    throw new Refusal("forbidden", `${quote(name)} has no role here: ${why}.`);
  }
  if (otherTenant !== undefined) {
    const both = `${quote(tenant)} and ${quote(otherTenant)}`;
    throw new Refusal(
      "forbidden",
      `OIDC_ROLES puts ${quote(name)} in the tenants ${both}. A person may have only one.`,
    );
  }
  const granted = ROLES.filter((role) => grants.some((grant) => grant.roles.includes(role)));
  return { keyName: name, isPerson: true, groups, tenant, roles: granted };
}

/** The person whose access token this is. */
export async function verifyToken(token: string, provider: IdentityProvider, oidc: OidcSettings): Promise<Caller> {
  const result = await verified(token, provider, oidc);
  if (isIdToken(result, oidc.clientId))
    throw new Refusal("unauthenticated", "This is an ID token. Send the access token.");
  return personIn(result.payload, oidc);
}
