/** @import { Approval, Json } from "../types.d.ts" */
import { diff } from "../ui/diff.js";
import { fieldsOf } from "../ui/value.js";

/** @param {Approval} approval */
export const hasStandingEdit = ({ status, edited_from: first }) => status === "pending" && first !== undefined;

/** An edit drops the votes before it, so its author's is the first. @param {Approval} approval */
export const editorOf = ({ votes }) => votes[0]?.person ?? "Someone";

/**
 * What an edit that still needs votes has changed. A state update or an answer replaces nothing, so it is shown whole.
 * @param {Approval} approval
 * @param {Json | undefined} before
 */
export function changesOf({ kind, arguments: args, value, decided_value: answer }, before) {
  if (kind === "node") return fieldsOf(value);
  return kind === "input" ? fieldsOf(answer) : diff(before, args ?? value);
}
