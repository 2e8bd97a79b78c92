import { unescape as decodePercents } from "node:querystring";
import { MIN_SECRET_LENGTH } from "../policy/redaction.ts";
import { MASK } from "../policy/redaction-spans.ts";

/** From this length on, a value is unlikely to turn up in data by chance. */
export const DISTINCT_LENGTH = 16;
/** Such as postgres, Password1, my-secret or 12345678. */
const WORD_OR_NUMBER = /^[A-Z]?[a-z]*([-_. ][a-z]+)*[-_]?\d*$/;
/** Narrower than a header's name, since `keyword` and `sort_key` are common in a query. */
const CREDENTIAL_PARAMETER =
  /^(key|code|sig|auth|pwd|app_?id)$|(api|app|access|auth|secret|subscription)[-_]?key$|(token|secret|password|signature)$/i;

/** The passwords in a URL, as written and as decoded. */
export function passwordsIn(url: string): string[] {
  const written = [/^[^/]*\/\/[^:/]*:([^/]*)@/.exec(url)?.[1], /[?&]password=([^&]*)/.exec(url)?.[1]];
  return written.flatMap((password) => (password ? [password, decodePercents(password)] : []));
}

/** The values in a URL's query whose names mark them as credentials, as written and as decoded. */
export function credentialsInQuery(url: string): string[] {
  return [...url.matchAll(/[?&]([^=&#?]+)=([^&#]+)/g)].flatMap(([, name = "", value = ""]) =>
    // Braces are a slot that a call's argument fills.
    CREDENTIAL_PARAMETER.test(name) && !value.includes("{") ? [value, decodePercents(value)] : [],
  );
}

/** The token after a scheme such as `Bearer`, or else the whole value if its name marks it as a credential. */
export function credentialsIn(name: string, value: string): string[] {
  const token = /^(?:bearer|basic|token)(?:\s+|$)(.*)/i.exec(value)?.[1];
  if (token !== undefined) return token ? [token] : [];
  return value && isCredentialName(name) ? [value] : [];
}

export function isCredentialName(name: string): boolean {
  return /auth(?!or\b)|key|token|secret|passw|credential|cookie|signature/i.test(name);
}

/** Says why masking serves these secrets badly, if it does. `name` is where they were set. It never repeats one. */
export function weakSecretWarnings(name: string, secrets: readonly string[]): string[] {
  const hint = "Use a random value, such as one from `openssl rand -hex 24`.";
  if (secrets.some((secret) => secret.length < MIN_SECRET_LENGTH)) {
    return [
      `${name} holds a secret of under ${MIN_SECRET_LENGTH} characters, which is too short to be masked. ${hint}`,
    ];
  }
  if (!secrets.some((secret) => secret.length < DISTINCT_LENGTH && WORD_OR_NUMBER.test(secret))) return [];
  return [
    `${name} holds a secret that looks like an ordinary word or number. Wherever data has the same text it becomes ` +
      `${MASK}, and a tool call that would send it on is refused. ${hint}`,
  ];
}
