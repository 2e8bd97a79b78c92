/** @import { Approval, Decision } from "../types.d.ts" */
/** @import { Draft } from "./answer.js" */
/** @import { Choice } from "./kinds.js" */
import { announcement } from "../ui/announcement.js";
import { ignoreEnter, textField } from "../ui/fields.js";
import { useDraft, useSubmit } from "../ui/hooks.js";
import { html } from "../ui/html.js";
import { refusal } from "../ui/parts.js";
import { readAnswer, strandedIn } from "./answer.js";
import { answerEditor } from "./answer-editor.js";
import { choicesOf } from "./kinds.js";

const MAX_COMMENT_LENGTH = 10_000;

/** @param {Choice[]} choices @param {Choice | undefined} chosen @param {(choice: Choice) => void} choose */
function choiceList(choices, chosen, choose) {
  const options = choices.map(
    (choice) => html`<label class="choice">
    <input type="radio" name="decision" checked=${choice === chosen} onChange=${() => choose(choice)} />
    <strong>${choice.name}</strong><small>${choice.meaning}</small>
  </label>`,
  );
  return html`<fieldset><legend>Your decision</legend><div class="choices">${options}</div></fieldset>`;
}

/** @param {Choice} choice @param {Choice} typedFor @param {(changes: Draft) => void} change */
function strandedWarning(choice, typedFor, change) {
  const content = html`<p><b>“${choice.name}” would not use what you typed under “${typedFor.name}”.</b></p>
    <p class="chips">
      <button type="button" class="small" onClick=${() => change({ decision: typedFor.decision })}>Go back to it</button>
      <button type="button" class="small" onClick=${() => change({ text: undefined, typedFor: undefined })}>Discard it</button>
    </p>`;
  return announcement("wait", content, choice);
}

/**
 * Nothing is chosen at first, and only the button decides, so that no stray key approves anything.
 * @param {{ approval: Approval, draft: Draft, change: (changes: Draft) => void, send: (decision: Decision) => Promise<void> }} props
 */
export function DecisionForm({ approval, draft, change, send }) {
  const choices = choicesOf(approval);
  const choice = choices.find(({ decision }) => decision === draft.decision);
  const stranded = choices.find(({ decision }) => decision === strandedIn(approval, draft));
  const [{ name }, changeReviewer] = useDraft("reviewer", { name: "" });
  const answer = choice ? readAnswer(approval, choice, draft) : {};
  const { error, isMissing, ...given } = answer;
  const isReady = choice && !stranded && !error && !isMissing;
  const form = useSubmit(async () => {
    if (!isReady) return;
    const note = { comment: draft.comment?.trim() || undefined, reviewer: name.trim() || undefined };
    await send({ decision: choice.decision, digest: approval.digest, ...given, ...note });
  });
  return html`<form class="card stack" onSubmit=${form.submit} onKeyDown=${ignoreEnter}>
    ${choiceList(choices, choice, ({ decision }) => change({ decision }))}
    ${choice && (stranded ? strandedWarning(choice, stranded, change) : answerEditor({ approval, choice, draft, answer, change }))}
    <div class="pair">
      ${textField("Your name", name, (next) => changeReviewer({ name: next }), { placeholder: "For the record", autocomplete: "off" })}
      ${textField("Comment", draft.comment ?? "", (comment) => change({ comment }), { placeholder: "Optional", maxlength: MAX_COMMENT_LENGTH, spellcheck: true })}
    </div>
    ${refusal(form.error)}
    <button class=${choice?.decision === "reject" ? "danger" : "primary"} disabled=${!isReady} aria-busy=${form.isBusy}>${choice?.verb ?? "Choose a decision"}</button>
  </form>`;
}
