import { hash } from "node:crypto";
import { z } from "zod";
import { ACTION_STATUSES } from "./envelope.ts";
import { jsonObjectSchema } from "./json.ts";

export const RECEIPT_HEADER = { alg: "EdDSA", typ: "synedrix-receipt+jwt" } as const;

const actionSchema = z.object({ call_id: z.string(), tool: z.string(), status: z.enum(ACTION_STATUSES) });

/** A receipt is stored in the clear and outlives erasure, so it holds no content. `audit_head` covers the content. */
export const receiptClaimsSchema = z.object({
  tenant: z.string(),
  invocation_id: z.string(),
  correlation_id: z.string(),
  status: z.enum(["succeeded", "failed", "cancelled"]),
  audit_head: z.string(),
  ended_at: z.string(),
  /** This is null for a run that was cancelled while its log could not be read. */
  actions: z.array(actionSchema).nullable(),
});
export type ReceiptClaims = z.infer<typeof receiptClaimsSchema>;

/** What the last event of a signed run says of one action. It is content, so it is encrypted and erased with the rest. */
export const actionStatementSchema = actionSchema.extend({
  arguments: jsonObjectSchema.nullable(),
  approved_by: z.array(z.string()),
  /** This is null if the call has no result, and absent if its result could not be read. */
  result_digest: z.string().nullable().optional(),
});
export type ActionStatement = z.infer<typeof actionStatementSchema>;

/** The text is hashed as JSON, because UTF-8 would make all lone surrogates the same. */
export function resultDigest(result: string): string {
  return `sha256:${hash("sha256", JSON.stringify(result))}`;
}

export const keySetSchema = z
  .object({
    keys: z.array(
      z.object({
        kty: z.literal("OKP"),
        crv: z.literal("Ed25519"),
        x: z.string(),
        kid: z.string(),
        alg: z.literal(RECEIPT_HEADER.alg),
        use: z.literal("sig"),
      }),
    ),
  })
  .meta({ id: "KeySet" });
export type KeySet = z.infer<typeof keySetSchema>;
