import { unescape as decode } from "node:querystring";
import type { Binding } from "../definitions/model.ts";
import type { ToolDefinition } from "../definitions/tool.ts";
import { MIN_SECRET_LENGTH } from "../policy/redaction.ts";
import type { Environment } from "../settings/environment.ts";
import {
  credentialsIn,
  credentialsInQuery,
  DISTINCT_LENGTH,
  isCredentialName,
  passwordsIn,
  weakSecretWarnings,
} from "../settings/secrets.ts";
import type { Entry } from "./entry.ts";

const SECRET_VARIABLE = /(^|_)((API|SECRET|ACCESS|PRIVATE|MASTER|SERVICE|ROLE)_?KEY|SECRET|TOKEN|PASSWORD)$/i;
/** What a child process is commonly handed, and what would mangle results if it were masked. */
const PLAIN_VARIABLE = /^(PATH|HOME|USER|LANG|LC_\w+|TZ|TMPDIR|NODE_ENV|LOG_LEVEL)$/;
/** Variables that say which thing is meant. Results are full of such values, and later calls need them. */
const IDENTIFIER_VARIABLE = /(^|_)(IDS?|NAME|UR[LI]|HOST|EMAIL|VERSION|REGION|FIELDS|FILTER)$/i;
/** A shorter key written into the file is a placeholder, such as "not-needed". */
const MIN_LITERAL_KEY_LENGTH = 20;

/** The values in a binding or a tool that are to be masked. */
export function secretsIn(entry: Entry, definition: Binding | ToolDefinition): string[] {
  const url = "base_url" in definition ? definition.base_url : "url" in definition ? (definition.url ?? "") : "";
  const apiKey = "api_key" in definition ? definition.api_key : "";
  const oauth2 = "auth" in definition ? definition.auth?.oauth2 : undefined;
  const headers = Object.entries("headers" in definition ? definition.headers : {});
  const childVariables = Object.entries("env" in definition ? definition.env : {});
  return [
    ...(entry.usesEnvironment(["api_key"]) || apiKey.length >= MIN_LITERAL_KEY_LENGTH ? [apiKey] : []),
    ...(oauth2 ? [oauth2.client_secret] : []),
    ...[...headers, ...childVariables].flatMap(([name, value]) => credentialsIn(name, value)),
    ...childVariables.flatMap(([name, value]) =>
      entry.usesEnvironment(["env", name]) && !PLAIN_VARIABLE.test(name) ? [value] : [],
    ),
    ...[url, ...childVariables.map(([, value]) => value), ...("args" in definition ? definition.args : [])].flatMap(
      (text) => [...passwordsIn(text), ...credentialsInQuery(text).filter((value) => isRealKey(entry, value))],
    ),
    ...entry.expansions.flatMap(secretVariablesIn),
  ];
}

function isRealKey(entry: Entry, value: string): boolean {
  if (value.length >= MIN_LITERAL_KEY_LENGTH) return true;
  return entry.expansions.some(({ used }) => [...used.values()].some((text) => decode(text).includes(decode(value))));
}

/** What a variable's name, and the place where it is used, mark as a secret. */
function secretVariablesIn({ path: [key], text, used }: Entry["expansions"][number]): string[] {
  const query = key === "url" || key === "base_url" ? (/\?(.*)/s.exec(text)?.[1] ?? "") : "";
  const isSecret = (name: string, value: string) => {
    if (SECRET_VARIABLE.test(name)) return true;
    if (key === "headers") return /_KEY$/i.test(name);
    if (!query.includes(value)) return false;
    // A service may call its key anything, so a long value counts unless its name says that it is something else.
    return isCredentialName(name) || (value.length >= DISTINCT_LENGTH && !IDENTIFIER_VARIABLE.test(name));
  };
  return [...used].flatMap(([name, value]) => (isSecret(name, value) ? [value] : []));
}

/** For the operator, at start-up. A secret is named by the variable that holds it. */
export function registrySecretWarnings(secrets: readonly string[], environment: Environment): string[] {
  const variables = Object.entries(environment);
  const warnings = secrets.flatMap((secret) => {
    const names = variables.flatMap(([name, value]) => (value?.trim() === secret ? [name] : []));
    const credential = names.find(isCredentialName);
    // A short value that is only handed to a tool, such as DEBUG=1, was never meant as a secret.
    if (secret.length < MIN_SECRET_LENGTH && !credential) return [];
    return weakSecretWarnings(credential ?? names[0] ?? "The registry", [secret]);
  });
  return [...new Set(warnings)];
}

/** An agent's definition is stored with each run and shown by the API. */
export function checkHoldsNoSecret(entry: Entry): void {
  for (const { path, used } of entry.expansions) {
    const name = [...used.keys()].find((variable) => SECRET_VARIABLE.test(variable));
    if (name)
      entry.report(path, `would store ${name} with every run and show it in the API: give it to a tool instead`);
  }
}
