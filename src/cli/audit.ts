import { createReadStream } from "node:fs";
import { resolve } from "node:path";
import { verifyAudit } from "../contract/audit.ts";
import { ConfigurationError } from "../contract/errors.ts";
import { type AuditExport, auditExportSchema } from "../contract/records.ts";
import { parseWith } from "../contract/schema-errors.ts";
import { pathText } from "../contract/wording.ts";
import { readText } from "./arguments.ts";
import { connect } from "./connect.ts";
import { EXIT, type ExitCode, UsageError } from "./exit.ts";
import { describeProof, prepareProof } from "./receipts.ts";
import { counted, type Terminal } from "./terminal.ts";

const MAX_EXPORT_BYTES = 256 * 1024 * 1024;

interface VerifyOptions {
  head?: string;
  jwks?: string;
  receipt?: string;
}

export async function exportChain(terminal: Terminal, invocationId: string): Promise<ExitCode> {
  terminal.json(await connect(terminal.host).exportAudit(invocationId));
  return EXIT.ok;
}

export async function printKeys(terminal: Terminal): Promise<ExitCode> {
  const keySet = await connect(terminal.host).publicKeys();
  if (keySet.keys.length === 0)
    throw new ConfigurationError(
      "The service has no SIGNING_KEYS, so it signs no receipts. `keygen signing` makes one.",
    );
  terminal.json(keySet);
  return EXIT.ok;
}

function exportIn(name: string, text: string): AuditExport {
  const notAnExport = (why: string) => new ConfigurationError(`${name} is not what \`audit export\` prints: ${why}.`);
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw notAnExport("it is not whole, valid JSON");
  }
  const parsed = parseWith(auditExportSchema, value);
  if (!parsed.errors) return parsed.data;
  const [{ path, message } = { path: [], message: "" }] = parsed.errors;
  throw notAnExport(`${pathText(path) || "it"} ${message}`);
}

function errorIn(chain: AuditExport, badSeq: number | undefined, anchor: string | undefined): string | undefined {
  if (badSeq !== undefined) return `The chain breaks at event ${badSeq}.`;
  const [first] = chain.events;
  if (!first) return "The chain has no events.";
  // The label is outside the chain, and the first event is inside it.
  if (first.content && first.content.data.invocation_id !== chain.invocation_id)
    return "The chain is another invocation's than the file says.";
  if (anchor === undefined || anchor === chain.head) return undefined;
  const anchored = chain.events.find(({ hash }) => hash === anchor);
  if (!anchored) return "The chain does not lead to --head: it has been rewritten or cut short, or is another run's.";
  return `--head vouches only for events 1 to ${anchored.seq} of ${chain.events.length}. Use the final envelope's.`;
}

function adviceOn(chain: AuditExport, { head, jwks, receipt }: VerifyOptions): string | undefined {
  if (head !== undefined || receipt !== undefined) return undefined;
  if (jwks !== undefined)
    return "This used the receipt in the export. Someone who can write to the database could have changed the run and had the service sign it again. To rule that out, save the receipt when a run ends, and give it as --receipt.";
  return `A chain rewritten from end to end would pass too. ${chain.receipt ? "--jwks" : "--head"} rules that out.`;
}

export async function verifyChain(terminal: Terminal, file: string, options: VerifyOptions): Promise<ExitCode> {
  const { head, jwks, receipt } = options;
  if (head !== undefined && !/^sha256:[0-9a-f]{64}$/.test(head))
    throw new UsageError("--head takes an envelope's audit_head: sha256: and 64 hexadecimal digits.");
  if (receipt !== undefined && jwks === undefined) throw new UsageError("--receipt needs --jwks, the public keys.");
  const prove = jwks === undefined ? undefined : await prepareProof(terminal, { jwks, receipt });
  const { stdin, cwd } = terminal.host;
  const [name, source] = file === "-" ? ["standard input", stdin] : [file, createReadStream(resolve(cwd, file))];
  const chain = exportIn(name, await readText(name, source, MAX_EXPORT_BYTES));
  const { first_bad_seq } = verifyAudit(chain);
  const chainError = errorIn(chain, first_bad_seq, head);
  const { proof, error = chainError } = (chainError === undefined && (await prove?.(chain))) || {};
  const { invocation_id, erased, events } = chain;
  terminal.say(error ? `Not valid. ${error}` : `Valid: ${counted(events.length, "event")}, ending in ${chain.head}.`);
  if (proof) terminal.say(describeProof(proof));
  if (!error && erased) terminal.say("The run is marked as erased, so content that is missing was not checked.");
  const advice = error ? undefined : adviceOn(chain, options);
  if (advice) terminal.note(advice);
  const anchored = !error && (head !== undefined || proof !== undefined);
  const signed = proof && { key_id: proof.keyId, receipt: proof.claims, actions: proof.actions };
  terminal.data({
    valid: !error,
    anchored,
    invocation_id,
    head: chain.head,
    erased,
    first_bad_seq,
    fault: error,
    ...signed,
  });
  return error ? EXIT.failed : EXIT.ok;
}
