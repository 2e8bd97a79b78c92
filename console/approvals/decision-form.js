/** @import { Approval, Decision, Identity } from "../types.d.ts" */
/** @import { Draft } from "./answer.js" */
/** @import { Choice } from "./kinds.js" */
import { announcement } from "../ui/announcement.js";
import { ignoreEnter, textField } from "../ui/fields.js";
import { useDraft, useSubmit } from "../ui/hooks.js";
import { html } from "../ui/html.js";
import { useIdentity } from "../ui/identity.js";
import { refusal } from "../ui/parts.js";
import { readAnswer, strandedIn } from "./answer.js";
import { answerEditor } from "./answer-editor.js";
import { choicesOf } from "./kinds.js";
import { groupsAsked, needsNamedPeople } from "./people.js";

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
 * A person who has signed in is known. A key may add a name as a label, and a gateway says whom it speaks for.
 * @param {Approval} approval @param {Identity} identity
 */
function useReviewer(approval, { person, gateway }) {
  const [{ name, groups }, change] = useDraft("reviewer", { name: "", groups: "" });
  const required = Boolean(gateway) && (approval.requested_by !== null || needsNamedPeople(approval));
  const asked = gateway ? groupsAsked(approval) : [];
  const given = groups.split(",").flatMap((group) => group.trim() || []);
  return {
    fields: [
      !person &&
        textField("Your name", name, (next) => change({ name: next }), {
          placeholder: required ? "Required" : "For the record",
          autocomplete: "off",
          required,
        }),
      asked.length > 0 &&
        textField("Your groups, with commas between", groups, (next) => change({ groups: next }), {
          placeholder: `This asks for ${asked.join(", ")}`,
          autocomplete: "off",
        }),
    ],
    reviewer: (!person && name.trim()) || undefined,
    reviewer_groups: asked.length > 0 ? given : undefined,
  };
}

/**
 * Nothing is chosen at first, and only the button decides, so that no stray key approves anything.
 * @param {{ approval: Approval, draft: Draft, hasVoted: boolean, change: (changes: Draft) => void, send: (decision: Decision) => Promise<void> }} props
 */
export function DecisionForm({ approval, draft, hasVoted, change, send }) {
  const choices = choicesOf(approval).filter(
    ({ decision }) => !(hasVoted && draft.isChanging && decision === "approve"),
  );
  const choice = choices.find(({ decision }) => decision === draft.decision);
  const stranded = choices.find(({ decision }) => decision === strandedIn(approval, draft));
  const { fields, ...reviewer } = useReviewer(approval, useIdentity());
  const answer = choice ? readAnswer(approval, choice, draft) : {};
  const { error, isMissing, ...given } = answer;
  const isReady = choice && !stranded && !error && !isMissing;
  const form = useSubmit(async () => {
    if (!isReady) return;
    await send({ decision: choice.decision, ...given, comment: draft.comment?.trim() || undefined, ...reviewer });
  });
  return html`<form class="card stack" onSubmit=${form.submit} onKeyDown=${ignoreEnter}>
    ${choiceList(choices, choice, ({ decision }) => change({ decision }))}
    ${choice && (stranded ? strandedWarning(choice, stranded, change) : answerEditor({ approval, choice, draft, answer, change }))}
    <div class="pair">
      ${fields}
      ${textField("Comment", draft.comment ?? "", (comment) => change({ comment }), { placeholder: "Optional", maxlength: MAX_COMMENT_LENGTH, spellcheck: true })}
    </div>
    ${needsNamedPeople(approval) && html`<p class="muted">An approval or an edit is one vote, and takes effect once there are enough. Any other decision is final.</p>`}
    ${refusal(form.error)}
    <button class=${choice?.decision === "reject" ? "danger" : "primary"} disabled=${!isReady} aria-busy=${form.isBusy}>${choice?.verb ?? "Choose a decision"}</button>
  </form>`;
}
