import { createReadStream } from "node:fs";
import { resolve } from "node:path";
import type { JSONWebKeySet } from "jose";
import { ConfigurationError } from "../contract/errors.ts";
import { isJsonObject, parseJson, stringifyJson } from "../contract/json.ts";
import type { AuditExport } from "../contract/records.ts";
import { NotProven, type Proof, type ProvenAction, verifyReceipt } from "../contract/verify-receipt.ts";
import { DEFAULT_TENANT } from "../settings/keys.ts";
import { readText } from "./arguments.ts";
import { UsageError } from "./exit.ts";
import { counted, oneLine, type Terminal } from "./terminal.ts";

const MAX_KEY_SET_BYTES = 1024 * 1024;
const MAX_ENVELOPE_BYTES = 64 * 1024 * 1024;
const MAX_SHOWN_CHARACTERS = 200;
const COMPACT_JWS = /^eyJ[\w-]+\.eyJ[\w-]+\.[\w-]*$/;

function readFile({ host }: Terminal, file: string, maxBytes: number): Promise<string> {
  return readText(file, createReadStream(resolve(host.cwd, file)), maxBytes);
}

async function readKeySet(terminal: Terminal, file: string): Promise<JSONWebKeySet> {
  if (/^https?:\/\//i.test(file))
    throw new UsageError("--jwks takes a file, as the check is offline. Save the key set with `audit keys` first.");
  const value = parseJson(await readFile(terminal, file, MAX_KEY_SET_BYTES));
  const keys = isJsonObject(value) ? value.keys : undefined;
  if (Array.isArray(keys) && keys.every(isJsonObject)) return { keys };
  throw new ConfigurationError(`${file} is not a key set. Save the service's /.well-known/jwks.json as it is.`);
}

/** `given` is a receipt, or a file that holds one, alone or in its envelope. */
async function readReceipt(terminal: Terminal, given: string): Promise<string> {
  const text = (COMPACT_JWS.test(given.trim()) ? given : await readFile(terminal, given, MAX_ENVELOPE_BYTES)).trim();
  const value = parseJson(text) ?? text;
  const receipt = isJsonObject(value) ? value.receipt : value;
  if (typeof receipt === "string" && COMPACT_JWS.test(receipt)) return receipt;
  throw new ConfigurationError(`${given} holds neither a receipt nor an envelope that has one.`);
}

/** Reads the files that the options name, and gives the check to make with them. */
export async function prepareProof(terminal: Terminal, options: { jwks: string; receipt?: string }) {
  const keys = await readKeySet(terminal, options.jwks);
  const kept = options.receipt === undefined ? undefined : await readReceipt(terminal, options.receipt);
  return async (chain: AuditExport): Promise<{ proof?: Proof; error?: string }> => {
    const receipt = kept ?? chain.receipt;
    if (receipt === undefined)
      return {
        error: "The export has no receipt: it was removed, or the run has not ended, or ended with no key set.",
      };
    try {
      // An export that carries some other receipt has been tampered with, whatever the kept one proves.
      if (chain.receipt !== undefined && chain.receipt !== receipt)
        throw new NotProven("The export's receipt is not the one that --receipt gives.");
      return { proof: await verifyReceipt(chain, receipt, keys) };
    } catch (error) {
      if (error instanceof NotProven) return { error: error.message };
      throw error;
    }
  };
}

function brief(text: string): string {
  return oneLine(
    text.length > MAX_SHOWN_CHARACTERS ? `${text.slice(0, MAX_SHOWN_CHARACTERS)}… (--json has all)` : text,
  );
}

function describeAction({ call_id, tool, status, arguments: args, approved_by, result }: ProvenAction): string {
  return [
    oneLine(`${tool}: ${status} (call ${call_id})`),
    `  arguments    ${brief(stringifyJson(args))}`,
    `  approved by  ${approved_by.length > 0 ? oneLine(stringifyJson(approved_by)) : "nobody (no approval was given, or it carried no name)"}`,
    `  result       ${result === undefined ? "not signed, as it could not be read" : result === null ? "none" : brief(JSON.stringify(result))}`,
  ].join("\n");
}

export function describeProof({ keyId, claims, actions }: Proof): string {
  const { invocation_id, tenant, status, ended_at } = claims;
  const run = `the run ${invocation_id}${tenant === DEFAULT_TENANT ? "" : ` of the tenant ${tenant}`}`;
  const signed = oneLine(`Signed by the key ${keyId}: ${run} ended as ${status} at ${ended_at}`);
  if (!claims.actions) return `${signed}. Its log could not be read then, so the receipt does not list its actions.`;
  const lines = actions?.map(describeAction) ?? claims.actions.map((call) => oneLine(`${call.tool}: ${call.status}`));
  return [`${signed}, with ${counted(claims.actions.length, "action")}.`, ...lines].join("\n");
}
