import { z } from "zod";
import { idSchema } from "../contract/invocation.ts";
import { parseJson } from "../contract/json.ts";
import { parseWith } from "../contract/schema-errors.ts";
import { ROLES } from "../contract/vocabulary.ts";
import { pathText, quote } from "../contract/wording.ts";
import type { ApiKey, EncryptionKey } from "./settings.ts";

export const DEFAULT_TENANT = "default";

const MIN_KEY_SECRET_LENGTH = 16;
const ENCRYPTION_KEY_BYTES = 32;
const WEBHOOK_SECRET_BYTES = { min: 24, max: 64 };
/** Each adds a signature to a header, whose size receivers limit. */
const MAX_WEBHOOK_SECRETS = 8;

const MAKE_A_SECRET = "make one with `openssl rand -hex 32`";
export const API_KEYS_HINT =
  `Set API_KEYS='[{"name":"n8n","secret":"<secret>","roles":["invoker"]}]'. ` +
  "`synedrix-runtime keygen` or `openssl rand -hex 32` makes a secret";

export const label = idSchema.regex(/^[^\p{Cc}\p{Cs}]*$/u, "must not hold control characters");

export const groupName = z.string().trim().pipe(label);

const apiKeysSchema = z
  .array(
    z.strictObject({
      name: label,
      secret: z
        .string()
        .min(MIN_KEY_SECRET_LENGTH, `must be at least ${MIN_KEY_SECRET_LENGTH} characters long: ${MAKE_A_SECRET}`)
        .regex(/^[!-~]*$/, "travels in a header, so it must be ASCII with no spaces"),
      roles: z.array(z.enum(ROLES)).min(1),
      tenant: label.default(DEFAULT_TENANT),
      rate_limit_per_minute: z.number().int().positive().optional(),
      gateway: z.boolean().optional(),
      groups: z.array(groupName).optional(),
    }),
  )
  .min(1, "lists no key: add one, or unset it to serve loopback only");

/** `docker run --env-file` passes on the quotes that `.env` and Compose take off. */
function withoutQuotes(text: string): string {
  return text.replace(/^'(.*)'$/s, "$1");
}

/** A list in JSON, or its one member. `what` ends the sentence "must be a JSON list of". */
export function jsonList<Item>(text: string, schema: z.ZodType<Item[]>, what: string): Item[] {
  const given = parseJson(withoutQuotes(text));
  if (typeof given !== "object" || given === null) throw new Error(`must be a JSON list of ${what}`);
  const result = parseWith(schema, Array.isArray(given) ? given : [given]);
  if (!result.errors) return result.data;
  throw new Error(result.errors.map(({ path, message }) => `${pathText(path)} ${message}`.trim()).join("; "));
}

export function apiKeys(text: string): ApiKey[] {
  const keys = jsonList(text, apiKeysSchema, `keys. ${API_KEYS_HINT}`).map(({ rate_limit_per_minute, ...key }) => ({
    ...key,
    rateLimitPerMinute: rate_limit_per_minute,
  }));
  const both = keys.find((key) => key.gateway && key.groups?.length);
  if (both) {
    throw new Error(
      `gives ${quote(both.name)} both gateway and groups, but a gateway sends each reviewer's groups: keep one`,
    );
  }
  // A name is one caller, with one allowance of requests, however many secrets it has.
  const firstNamed = new Map(keys.toReversed().map((key) => [key.name, key]));
  const atOdds = keys.find(({ name, tenant, rateLimitPerMinute }) => {
    const first = firstNamed.get(name);
    return first?.tenant !== tenant || first.rateLimitPerMinute !== rateLimitPerMinute;
  });
  if (atOdds) {
    throw new Error(
      `has two keys named ${quote(atOdds.name)} that differ in tenant or rate_limit_per_minute: ` +
        "make those the same, or give each its own name",
    );
  }
  const sameSecret = repeatIn(keys, (key) => key.secret);
  if (sameSecret) throw new Error(`gives ${quote(sameSecret.name)} the secret of another key: ${MAKE_A_SECRET}`);
  return keys;
}

/** The entries of a list that is split by commas or lines. A list with none gives one empty entry, to be refused. */
export function entriesOf(text: string): string[] {
  const entries = withoutQuotes(text)
    .split(/[,\n]/)
    .flatMap((entry) => entry.trim() || []);
  return entries.length > 0 ? entries : [""];
}

export function encryptionKeys(text: string): EncryptionKey[] {
  const keys = entriesOf(text).map((entry, index) => {
    const [, id, encoded = ""] = /^([\w.-]{1,64})\s*:\s*(\S+)$/.exec(entry) ?? [];
    const key = decodeBase64(encoded);
    if (id && key?.length === ENCRYPTION_KEY_BYTES) return { id, key };
    throw new Error(
      `entry ${index + 1} must be an id, a colon and ${ENCRYPTION_KEY_BYTES} bytes in base64: ` +
        'make one with `echo "k1:$(openssl rand -base64 32)"`',
    );
  });
  const sameId = repeatIn(keys, (key) => key.id);
  if (sameId) throw new Error(`has two keys with the id ${quote(sameId.id)}: give each its own`);
  return keys;
}

export function webhookSecrets(text: string): string[] {
  const entries = entriesOf(text);
  if (entries.length > MAX_WEBHOOK_SECRETS)
    throw new Error(`lists over ${MAX_WEBHOOK_SECRETS} secrets: drop the old ones`);
  return [
    ...new Set(entries.map((entry, index) => webhookSecret(entry, entries.length > 1 ? `entry ${index + 1} ` : ""))),
  ];
}

function webhookSecret(text: string, which: string): string {
  const { min, max } = WEBHOOK_SECRET_BYTES;
  const key = text.startsWith("whsec_") ? decodeBase64(text.slice("whsec_".length)) : undefined;
  // Written out again, because the signer takes only padded base64 in the standard alphabet.
  if (key && key.length >= min && key.length <= max) return `whsec_${key.toString("base64")}`;
  throw new Error(
    `${which}must be whsec_ and then ${min} to ${max} bytes in base64: make one with \`echo "whsec_$(printf %s $(openssl rand -hex 24) | base64)"\``,
  );
}

/** `Buffer.from` alone would skip over whatever is not base64. */
export function decodeBase64(text: string): Buffer | undefined {
  return /^[\w+/-]+={0,2}$/.test(text) ? Buffer.from(text, "base64") : undefined;
}

export function repeatIn<Item>(items: Item[], keyOf: (item: Item) => string): Item | undefined {
  const keys = items.map(keyOf);
  return items.find((item, index) => keys.indexOf(keyOf(item)) < index);
}
