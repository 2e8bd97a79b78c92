import type { FieldError } from "./errors.ts";
import { type Decision, decisionSchema } from "./invocation.ts";
import * as read from "./read-fields.ts";
import { unknownKeyMessage } from "./schema-errors.ts";

const { optional } = read;

const READERS: Record<keyof Decision, read.FieldReader> = {
  decision: (value) => (typeof value === "string" ? value.trim().toLowerCase() : value),
  arguments: optional(read.structure),
  value: (value) => (value === "" ? undefined : value),
  comment: optional((value) => (typeof value === "number" ? String(value) : value)),
  reviewer: optional(read.name),
  reviewer_groups: optional(read.names),
  digest: optional(read.name),
};

/** Takes a decision in any form that has one meaning. Anything doubtful is a `Refusal`, and so never an approval. */
export function readDecision(body: unknown): Decision {
  const given = read.fieldsOf(body);
  const errors: FieldError[] = [];
  for (const key of Object.keys(given)) {
    if (!Object.hasOwn(READERS, key)) read.report(errors, [key], unknownKeyMessage(key, Object.keys(READERS)));
  }
  const decision = read.checked(decisionSchema, read.readMembers(given, READERS, [], errors), errors);
  // Forms send null for a field left empty, so it is a value only where the decision has nothing else to carry.
  const needsValue = decision.decision === "resolve" || (decision.decision === "edit" && !decision.arguments);
  if (decision.value === null && !needsValue) delete decision.value;
  const error = mismatchIn(decision);
  if (error) throw read.refusalOf([error]);
  return decision;
}

function mismatchIn({ decision, arguments: args, value }: Decision): FieldError | undefined {
  const hasValue = value !== undefined;
  if (decision === "edit") {
    if (args && hasValue) return { path: "value", message: "cannot go with arguments: send only one of them" };
    if (args || hasValue) return undefined;
    return { path: "arguments", message: 'is required to "edit" a tool call, as value is for a node or an output' };
  }
  if (args) return { path: "arguments", message: `cannot go with "${decision}": leave it out, or decide "edit"` };
  // Whether `resolve` needs a value depends on the approval.
  if (decision === "resolve" || !hasValue) return undefined;
  return { path: "value", message: `cannot go with "${decision}": leave it out, or decide "edit" or "resolve"` };
}
