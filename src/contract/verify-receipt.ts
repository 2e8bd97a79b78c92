import { compactVerify, createLocalJWKSet, decodeProtectedHeader, errors, type JSONWebKeySet } from "jose";
import { z } from "zod";
import { messageOf } from "./errors.ts";
import { parseJson } from "./json.ts";
import {
  type ActionStatement,
  actionStatementSchema,
  RECEIPT_HEADER,
  type ReceiptClaims,
  receiptClaimsSchema,
  resultDigest,
} from "./receipt.ts";
import type { AuditExport } from "./records.ts";
import { quote } from "./wording.ts";

/** `result` is null if the call had none, and absent if the signer could not read it. */
export type ProvenAction = Omit<ActionStatement, "result_digest"> & { result?: string | null };

export interface Proof {
  keyId: string | undefined;
  claims: ReceiptClaims;
  /** This is null where the content has been erased, or the signer could not read it. */
  actions: ProvenAction[] | null;
}

/** The receipt does not prove the export. The message says why, in whole sentences. */
export class NotProven extends Error {
  override readonly name = "NotProven";
}

function explain(error: unknown, receipt: string): string {
  const named = () => `the key ${quote(String(decodeProtectedHeader(receipt).kid))}`;
  if (error instanceof errors.JWKSNoMatchingKey) return `The receipt names ${named()}, which the key set lacks.`;
  if (error instanceof errors.JWSSignatureVerificationFailed)
    return `The receipt has been changed, or was not signed by ${named()} of this key set.`;
  return `The receipt cannot be checked: ${messageOf(error)}.`;
}

async function openReceipt(receipt: string, keys: JSONWebKeySet): Promise<Omit<Proof, "actions">> {
  const options = { algorithms: [RECEIPT_HEADER.alg] };
  const { payload, protectedHeader } = await compactVerify(receipt, createLocalJWKSet(keys), options).catch((error) => {
    throw new NotProven(explain(error, receipt));
  });
  const { data: claims } = receiptClaimsSchema.safeParse(parseJson(new TextDecoder().decode(payload)));
  if (!claims || protectedHeader.typ !== RECEIPT_HEADER.typ) throw new NotProven("What was signed is not a receipt.");
  return { keyId: protectedHeader.kid, claims };
}

function requireSameChain(chain: AuditExport, { invocation_id, audit_head }: ReceiptClaims): void {
  if (invocation_id !== chain.invocation_id)
    throw new NotProven(`The receipt is that of another invocation, ${quote(invocation_id)}.`);
  if (audit_head !== chain.head)
    throw new NotProven("The chain is not the one that was signed: it has been rewritten, cut short or added to.");
  // The chain lets an erased run lack any content, but a real erasure leaves none.
  if (chain.erased && chain.events.some(({ content }) => content))
    throw new NotProven("The export is marked as erased, but only a part of its content is gone.");
}

function statementsIn({ events }: AuditExport, claims: ReceiptClaims): ActionStatement[] | null {
  const end = events.findLast(({ type }) => type === "invocation.ended");
  if (!end?.content || claims.actions === null) return null;
  const { data: statements } = z.array(actionStatementSchema).safeParse(end.content.data.actions);
  if (!statements) throw new NotProven("The run's last event does not state its actions.");
  return statements;
}

function withResults(statements: ActionStatement[], { results = [] }: AuditExport): ProvenAction[] {
  const texts = new Map(results.map(({ call_id, result }) => [call_id, result]));
  const actions = statements.map(({ result_digest: digest, ...action }) => {
    if (!digest) return { ...action, result: digest === null ? null : undefined };
    const result = texts.get(action.call_id);
    if (result !== undefined && resultDigest(result) === digest) return { ...action, result };
    const how = result === undefined ? "is missing" : "has been changed";
    throw new NotProven(`The result of ${action.tool}, call ${action.call_id}, ${how}.`);
  });
  if (results.length > statements.filter(({ result_digest }) => result_digest).length)
    throw new NotProven("The export holds a result that was not signed.");
  return actions;
}

/** Works out what a receipt proves of an export whose chain `verifyAudit` has passed. It rejects with `NotProven`. */
export async function verifyReceipt(chain: AuditExport, receipt: string, keys: JSONWebKeySet): Promise<Proof> {
  const signed = await openReceipt(receipt, keys);
  requireSameChain(chain, signed.claims);
  const statements = statementsIn(chain, signed.claims);
  const actions = withResults(statements ?? [], chain);
  return { ...signed, actions: statements && actions };
}
