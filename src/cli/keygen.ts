import { randomBytes } from "node:crypto";
import { ConfigurationError } from "../contract/errors.ts";
import { ROLES } from "../contract/vocabulary.ts";
import { Variables } from "../settings/variables.ts";
import { choice } from "./arguments.ts";
import { EXIT, type ExitCode, UsageError } from "./exit.ts";
import type { Host, Terminal } from "./terminal.ts";

const SECRET_BYTES = 32;
/** Safe in a .env file, a shell and ENCRYPTION_KEYS alike. */
const PLAIN_NAME = /^[\w.-]{1,64}$/;

interface KeygenOptions {
  name?: string;
  roles?: string[];
  groups?: string[];
  tenant?: string;
}

function apiKey(bytes: Buffer, { name, roles = [], groups, tenant }: KeygenOptions) {
  const secret = bytes.toString("hex");
  const chosen = (roles.length > 0 ? roles : ["invoker"]).map((role) => choice("--roles", role, ROLES));
  const value = JSON.stringify([{ name: name ?? chosen.join("-"), secret, roles: chosen, groups, tenant }]);
  const advice = "Its holder sets SYNEDRIX_API_KEY to the secret.";
  return { variable: "API_KEYS", value, secret, advice };
}

/** The key is itself text, because n8n's Crypto credential can hold nothing else. */
function webhookSecret(bytes: Buffer) {
  const secret = `whsec_${btoa(bytes.toString("hex"))}`;
  const advice = "Receivers check signatures with the same. n8n takes what follows whsec_, decoded from base64.";
  return { variable: "WEBHOOK_SECRET", value: secret, secret, advice };
}

function encryptionKey(bytes: Buffer, { name = `k${randomBytes(3).toString("hex")}` }: KeygenOptions) {
  const secret = bytes.toString("base64");
  const advice =
    "Keep a copy: content is lost with its key. To rotate, put it before the old keys, restart, and run rekey.";
  return { variable: "ENCRYPTION_KEYS", value: `${name}:${secret}`, secret, advice };
}

/** Any 32 bytes are an Ed25519 private key. */
function signingKey(bytes: Buffer, { name = `s${randomBytes(3).toString("hex")}` }: KeygenOptions) {
  const secret = bytes.toString("base64");
  const advice =
    "This new key will sign receipts. If you have older ones, put it before them, and their receipts can still be checked.";
  return { variable: "SIGNING_KEYS", value: `${name}:${secret}`, secret, advice };
}

const MAKERS = { api: apiKey, webhook: webhookSecret, encryption: encryptionKey, signing: signingKey };

/** Says where the variable is set already, if it is. A `.env` that cannot be read is no reason to withhold a key. */
function alreadySet({ env, cwd }: Host, variable: string): string | undefined {
  try {
    const variables = new Variables(env, cwd);
    return variables.isSet(variable) ? variables.describe(variable, "is already set") : undefined;
  } catch (error) {
    if (error instanceof ConfigurationError) return undefined;
    throw error;
  }
}

export function keygen(terminal: Terminal, kind: keyof typeof MAKERS, options: KeygenOptions): ExitCode {
  const { name, tenant, roles, groups } = options;
  if ([name, tenant].some((text) => text !== undefined && !PLAIN_NAME.test(text)))
    throw new UsageError("--name and --tenant take up to 64 letters, digits, dots, hyphens and underscores.");
  if (groups?.some((group) => /['\p{Cc}]/u.test(group)))
    throw new UsageError("--groups takes no single quote or control character, which would break the line.");
  if (kind !== "api" && (roles || groups || tenant))
    throw new UsageError("--roles, --groups and --tenant are for an API key.");
  const { advice, ...made } = MAKERS[kind](randomBytes(SECRET_BYTES), options);
  // This is read before the line is printed, which may append it to .env.
  const clash = alreadySet(terminal.host, made.variable);
  terminal.say(`${made.variable}='${made.value}'`);
  terminal.note(advice);
  const list = kind === "api" ? "inside the one pair of brackets" : "on one line";
  terminal.note(
    `To keep earlier keys, list them all ${list}, with commas between: in .env, a later line replaces an earlier one.`,
  );
  if (clash)
    terminal.warn(
      `Warning: ${clash}, and only one value counts. Merge this key into that list, and leave no second line.`,
    );
  terminal.data(made);
  return EXIT.ok;
}
