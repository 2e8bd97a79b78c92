/** @import { Approval, Decision, Json } from "../types.d.ts" */
/** @import { Choice } from "./kinds.js" */
import { holdsRounded, isNumber, isObject } from "../api/json.js";
import { readJson, readObject } from "../ui/fields.js";
import { escaped, pretty } from "../ui/text.js";
import { actionRequestsOf } from "./kinds.js";

/** @typedef {"text" | "boolean" | "number" | "json"} AnswerType */
/** @typedef {Pick<Decision, "arguments" | "value"> & { error?: string, isMissing?: boolean }} Answer */

/**
 * A form's state. `text` is there once the reviewer has typed, and belongs to the choice `typedFor`. `sent` is the
 * last decision that left this tab and may have been recorded. `digest` is that of the version which the reviewer
 * has seen, and `isChanging` says that they have asked for the form again after voting.
 * @typedef {{ decision?: Decision["decision"], text?: string, typedFor?: Decision["decision"], type?: AnswerType,
 *   earlier?: string, comment?: string, sent?: Decision, wasAccepted?: boolean, digest?: string, isChanging?: boolean }} Draft
 */

/** @type {[AnswerType, string][]} */
export const ANSWER_TYPES = [
  ["text", "Text"],
  ["boolean", "True or false"],
  ["number", "Number"],
  ["json", "JSON"],
];

const ROUNDED =
  "This browser cannot keep every digit of a long number here, so it cannot edit this safely. Use a current browser.";

/**
 * What an edit starts from.
 * @param {Approval} approval
 * @returns {Json}
 */
export function originalOf(approval) {
  if (approval.kind === "node") return {};
  return actionRequestsOf(approval)?.[0]?.args ?? approval.arguments ?? approval.value;
}

/**
 * What was asked before any edit.
 * @param {Approval} approval
 */
export const firstAskedOf = (approval) =>
  ["tool_call", "output"].includes(approval.kind)
    ? (approval.edited_from ?? originalOf(approval))
    : originalOf(approval);

/** @param {Approval} approval @param {Decision["decision"] | undefined} decision */
function firstText(approval, decision) {
  if (decision !== "edit") return "";
  const original = originalOf(approval);
  return typeof original === "string" ? original : escaped(pretty(original));
}

/**
 * A graph's question has no type until the reviewer chooses one: the text "false" would take its yes branch.
 * @param {Approval} approval @param {Choice} choice @param {Draft} draft @returns {AnswerType | undefined}
 */
export function typeOf(approval, { decision }, { type }) {
  if (decision === "edit") return typeof originalOf(approval) === "string" ? "text" : "json";
  return type ?? (approval.kind === "input" ? undefined : "text");
}

/** @param {Approval} approval @param {Choice} choice @param {Draft} draft */
export function textOf(approval, { decision }, { text, typedFor }) {
  return typedFor === decision && text !== undefined ? text : firstText(approval, decision);
}

/**
 * The choice that holds typing which the current choice would drop. A rejection drops it on purpose.
 * @param {Approval} approval
 * @param {Draft} draft
 */
export function strandedIn(approval, { decision, text, typedFor }) {
  const isChanged = text !== undefined && text !== firstText(approval, typedFor);
  return isChanged && decision !== typedFor && decision !== "reject" ? typedFor : undefined;
}

/** @param {AnswerType | undefined} type @param {string} text @returns {Answer} */
function readTyped(type, text) {
  if (!type || text.trim() === "") return { isMissing: true };
  if (type === "text") return { value: text };
  if (type === "boolean") return ["true", "false"].includes(text) ? { value: text === "true" } : { isMissing: true };
  const reading = readJson(text);
  if (type === "json" || isNumber(reading.value)) return reading;
  return { error: "This is not a number that can be sent exactly. Write it as 1200 or 19.99, with no separators." };
}

/**
 * What the form adds to the chosen decision, or why it cannot be sent yet.
 * @param {Approval} approval @param {Choice} choice @param {Draft} draft @returns {Answer}
 */
export function readAnswer(approval, choice, draft) {
  if (approval.kind === "possible_repeat" && choice.decision === "resolve") {
    const [only, second] = approval.earlier ?? [];
    const value = second ? draft.earlier : only?.call_id;
    return value ? { value } : { isMissing: true };
  }
  if (!choice.field) return {};
  const text = textOf(approval, choice, draft);
  if (choice.decision !== "edit") return readTyped(typeOf(approval, choice, draft), text);
  const original = originalOf(approval);
  if (holdsRounded(original)) return { error: ROUNDED };
  if (approval.kind === "output" || !isObject(original)) return readTyped(typeOf(approval, choice, draft), text);
  const { value, error } = readObject(text);
  return approval.kind === "node" ? { value, error } : { arguments: value, error };
}
