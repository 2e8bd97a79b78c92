import type { Binding } from "../definitions/model.ts";
import type { ToolDefinition } from "../definitions/tool.ts";
import { credentialsIn, passwordsIn } from "../settings/values.ts";
import type { Entry } from "./entry.ts";

const SECRET_VARIABLE = /(^|_)((API|SECRET|ACCESS|PRIVATE|MASTER|SERVICE|ROLE)_?KEY|SECRET|TOKEN|PASSWORD)$/i;
/** What a child process is commonly handed, and what would mangle results if it were masked. */
const PLAIN_VARIABLE = /^(PATH|HOME|USER|LANG|LC_\w+|TZ|TMPDIR|NODE_ENV|LOG_LEVEL)$/;
/** A shorter key written into the file is a placeholder, such as "not-needed". */
const MIN_LITERAL_KEY_LENGTH = 20;

/** The values in a binding or a tool that are to be masked. */
export function secretsIn(entry: Entry, definition: Binding | ToolDefinition): string[] {
  const url = "base_url" in definition ? definition.base_url : "url" in definition ? (definition.url ?? "") : "";
  const apiKey = "api_key" in definition ? definition.api_key : "";
  const headers = Object.entries("headers" in definition ? definition.headers : {});
  const childVariables = Object.entries("env" in definition ? definition.env : {});
  return [
    ...(entry.usesEnvironment(["api_key"]) || apiKey.length >= MIN_LITERAL_KEY_LENGTH ? [apiKey] : []),
    ...[...headers, ...childVariables].flatMap(([name, value]) => credentialsIn(name, value)),
    ...childVariables.flatMap(([name, value]) =>
      entry.usesEnvironment(["env", name]) && !PLAIN_VARIABLE.test(name) ? [value] : [],
    ),
    ...[url, ...childVariables.map(([, value]) => value), ...("args" in definition ? definition.args : [])].flatMap(
      passwordsIn,
    ),
    ...entry.expansions.flatMap(({ used }) =>
      [...used].flatMap(([name, value]) => (SECRET_VARIABLE.test(name) ? [value] : [])),
    ),
  ];
}

/** An agent's definition is stored with each run and shown by the API. */
export function checkHoldsNoSecret(entry: Entry): void {
  for (const { path, used } of entry.expansions) {
    const name = [...used.keys()].find((variable) => SECRET_VARIABLE.test(variable));
    if (name)
      entry.report(path, `would store ${name} with every run and show it in the API: give it to a tool instead`);
  }
}
