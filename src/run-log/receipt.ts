import { type KeyObject, sign } from "node:crypto";
import type { JsonObject } from "../contract/json.ts";
import { type ActionStatement, RECEIPT_HEADER, type ReceiptClaims, resultDigest } from "../contract/receipt.ts";
import type { Redactor } from "../policy/redaction.ts";
import type { SigningKey } from "../settings/settings.ts";
import type { Transition } from "../store/journal.ts";
import type { RunIdentity } from "../store/run-rows.ts";
import type { StateLog } from "../store/state/state-log.ts";
import type { Ledger } from "./ledger.ts";
import { actionStatusOf, approversOf, argumentsOf, listedActions } from "./records.ts";

/** The results of a run's actions, by call id. */
export function actionResults(ledger: Ledger, state: StateLog): Map<string, string> {
  return new Map(
    listedActions(ledger).flatMap(({ id, ending }) => (ending ? [[id, state.getValue(ending.result) as string]] : [])),
  );
}

/**
 * What became of each action, for the run's last event. It is stored rather than worked out on reading, so that a
 * receipt still verifies after the masks or the ledger's rules have changed.
 */
export function actionStatements(ledger: Ledger, results: Map<string, string>, redactor: Redactor): ActionStatement[] {
  return listedActions(ledger).map((call) => {
    const result = results.get(call.id);
    const digest = result === undefined ? undefined : resultDigest(result);
    return {
      call_id: call.id,
      tool: call.tool,
      status: actionStatusOf(call, true),
      arguments: redactor.json(argumentsOf(call)) as JsonObject | null,
      approved_by: approversOf(call),
      result_digest: call.ending ? digest : null,
    };
  });
}

/** This uses Node's own signer, which takes a third of the processor time that `jose` takes through Web Crypto. */
function compactJws(claims: ReceiptClaims, kid: string, privateKey: KeyObject): string {
  const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString("base64url");
  const signed = `${encode({ ...RECEIPT_HEADER, kid })}.${encode(claims)}`;
  return `${signed}.${sign(null, Buffer.from(signed), privateKey).toString("base64url")}`;
}

/** Gives what signs the commit that ends the run, or nothing where there is no key. */
export function receiptSigner(
  [key]: readonly SigningKey[],
  { tenant, invocation_id, correlation_id }: RunIdentity,
  ending: { status: ReceiptClaims["status"]; actions?: ActionStatement[] },
): Transition["sign"] {
  if (!key?.privateKey) return undefined;
  const { id, privateKey } = key;
  const actions = ending.actions?.map(({ call_id, tool, status }) => ({ call_id, tool, status })) ?? null;
  const about = { tenant, invocation_id, correlation_id, status: ending.status };
  return (audit_head, ended_at) => compactJws({ ...about, audit_head, ended_at, actions }, id, privateKey);
}
