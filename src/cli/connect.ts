import { Client } from "../client/client.ts";
import { ConfigurationError, messageOf } from "../contract/errors.ts";
import { Variables } from "../settings/variables.ts";
import type { Host } from "./terminal.ts";

/** Longer than any wait that a command asks of the service. */
const ANSWER_TIMEOUT_MS = 60_000;

/** Bounds the wait for an answer to begin, and not a live stream's length. */
const fetchWithTimeout: typeof fetch = async (input, init) => {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(new Error(`silent for ${ANSWER_TIMEOUT_MS / 1000} s`)), ANSWER_TIMEOUT_MS);
  return fetch(input, { ...init, signal: late.signal }).finally(() => clearTimeout(timer));
};

/** With no SYNEDRIX_URL, it is the service that `serve` would start in this folder. */
export function connect({ env, cwd }: Host): Client {
  const variables = new Variables(env, cwd);
  const [url, port, apiKey] = ["SYNEDRIX_URL", "PORT", "SYNEDRIX_API_KEY"].map((name) => variables.read(name, String));
  variables.throwErrors();
  try {
    return new Client({ url: url ?? (port && `http://127.0.0.1:${port}`), apiKey, fetch: fetchWithTimeout });
  } catch (error) {
    throw new ConfigurationError(`${messageOf(error)} Check SYNEDRIX_URL and SYNEDRIX_API_KEY.`);
  }
}
