/** @import { Approval, Decision, FieldEvent } from "../types.d.ts" */
/** @import { Choice } from "./kinds.js" */
import { useRef, useState } from "preact/hooks";
import { api } from "../api/calls.js";
import { asApiError } from "../api/request.js";
import { diff } from "../ui/diff.js";
import { areaField, faultLine, readJson, readObject, textField } from "../ui/fields.js";
import { useSubmit } from "../ui/hooks.js";
import { html } from "../ui/html.js";
import { part, refusal } from "../ui/parts.js";
import { escaped, pretty } from "../ui/text.js";
import { KINDS } from "./kinds.js";

const REVIEWER_ITEM = "synedrix.reviewer";
const MAX_COMMENT_LENGTH = 10_000;
const CLOSED = ["already_decided", "approval_closed", "not_found", "erased"];

/** @param {Approval} approval */
function firstDraft({ kind, arguments: args, value }) {
  if (kind === "tool_call") return escaped(pretty(args));
  if (kind === "output") return typeof value === "string" ? value : escaped(pretty(value));
  return kind === "node" ? "{}" : "";
}

/**
 * @param {Approval} approval
 * @param {string} draft
 * @param {boolean} isJson
 * @returns {Pick<Decision, "arguments" | "value"> & { fault?: string }}
 */
function readDraft({ kind }, draft, isJson) {
  if (kind === "node") return readObject(draft);
  if (kind !== "tool_call") return isJson ? readJson(draft) : { value: draft };
  const { value, fault } = readObject(draft);
  return { arguments: value, fault };
}

/** @param {Choice[]} choices @param {Choice | undefined} chosen @param {(choice: Choice) => void} choose */
function choiceList(choices, chosen, choose) {
  const options = choices.map(
    (choice) => html`<label class="choice">
    <input type="radio" name="decision" required checked=${choice === chosen} onChange=${() => choose(choice)} />
    <strong>${choice.name}</strong><small>${choice.meaning}</small>
  </label>`,
  );
  return html`<fieldset><legend>Your decision</legend><div class="choices">${options}</div></fieldset>`;
}

/**
 * Nothing is chosen at first, so that no stray key approves anything.
 * @param {{ approval: Approval, onClosed: (isLate: boolean) => Promise<void> }} props
 */
export function DecisionForm({ approval, onClosed }) {
  const { kind, digest } = approval;
  const [choice, setChoice] = useState(/** @type {Choice | undefined} */ (undefined));
  const [draft, setDraft] = useState(() => firstDraft(approval));
  const [isJson, setJson] = useState(
    kind === "output" ? typeof approval.value !== "string" : kind === "tool_call" || kind === "node",
  );
  const [comment, setComment] = useState("");
  const [reviewer, setReviewer] = useState(sessionStorage.getItem(REVIEWER_ITEM) ?? "");
  const { fault, ...given } = choice?.field ? readDraft(approval, draft, isJson) : {};
  const wasSent = useRef(false);
  const form = useSubmit(async () => {
    if (!choice || fault) return;
    sessionStorage.setItem(REVIEWER_ITEM, reviewer);
    const note = { comment: comment.trim() || undefined, reviewer: reviewer.trim() || undefined };
    try {
      // The service takes the same decision again as a repeat, and would drop this name and comment without a word.
      if ((await api.approval(approval.approval_id)).status !== "pending" && !wasSent.current) return onClosed(true);
      wasSent.current = true;
      await api.decide(approval.approval_id, { decision: choice.decision, digest, ...given, ...note });
    } catch (error) {
      // Only where the answer was lost can a decision on record be this form's own.
      wasSent.current &&= asApiError(error).isPassing;
      if (!CLOSED.includes(asApiError(error).code)) throw error;
      return onClosed(true);
    }
    return onClosed(false);
  });
  const showsDiff = choice?.decision === "edit" && kind !== "node" && !fault;
  const editor =
    choice?.field &&
    html`
    ${areaField(choice.field, draft, setDraft, { class: isJson ? "mono" : "", required: true, "aria-invalid": Boolean(fault) })}
    ${choice.decision === "resolve" && html`<label class="check"><input type="checkbox" checked=${isJson} onChange=${(/** @type {FieldEvent} */ event) => setJson(event.currentTarget.checked)} />Read this as JSON</label>`}
    ${faultLine(fault)}
    ${showsDiff && part("Changes", diff(approval.arguments ?? approval.value, given.arguments ?? given.value))}`;
  return html`<form class="card stack" onSubmit=${form.submit}>
    ${choiceList(KINDS[kind].choices, choice, setChoice)}
    ${editor}
    <div class="pair">
      ${textField("Your name", reviewer, setReviewer, { placeholder: "For the record", autocomplete: "name" })}
      ${textField("Comment", comment, setComment, { placeholder: "Optional", maxlength: MAX_COMMENT_LENGTH, spellcheck: true })}
    </div>
    ${refusal(form.error)}
    <button class=${choice?.decision === "reject" ? "danger" : "primary"} disabled=${!choice || Boolean(fault)} aria-busy=${form.isBusy}>${choice?.verb ?? "Choose a decision"}</button>
  </form>`;
}
