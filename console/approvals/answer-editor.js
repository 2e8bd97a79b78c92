/** @import { Approval } from "../types.d.ts" */
/** @import { Answer, Draft } from "./answer.js" */
/** @import { Choice } from "./kinds.js" */
import { diff } from "../ui/diff.js";
import { areaField, errorLine, radioField, textField } from "../ui/fields.js";
import { html } from "../ui/html.js";
import { notice, part } from "../ui/parts.js";
import { code, pretty } from "../ui/text.js";
import { inOneLine, passesForJson } from "../ui/value.js";
import { ANSWER_TYPES, originalOf, textOf, typeOf } from "./answer.js";

const LOOKS_TYPED =
  "This will be sent as text. A graph that expects true or false takes any text, even “false” or “no”, as true.";

/** @typedef {{ approval: Approval, choice: Choice, draft: Draft, answer: Answer, change: (changes: Draft) => void }} Props */

/** @param {Props} props */
function earlierPicker({ approval: { earlier }, draft, change }) {
  if (!earlier || earlier.length < 2) return undefined;
  /** @type {[string, string][]} */
  const options = earlier.map((call, index) => [
    call.call_id,
    `Earlier call ${index + 1}: ${inOneLine(call.arguments)}`,
  ]);
  return radioField("Which earlier call is it?", draft.earlier, (id) => change({ earlier: id }), options);
}

/**
 * The fields that the chosen decision needs, and what they will send.
 * @param {Props} props
 */
export function answerEditor(props) {
  const { approval, choice, draft, answer, change } = props;
  if (approval.kind === "possible_repeat" && choice.decision === "resolve") return earlierPicker(props);
  const { field, decision } = choice;
  if (!field) return undefined;
  const [type, text] = [typeOf(approval, choice, draft), textOf(approval, choice, draft)];
  const set = (/** @type {string} */ next) => change({ text: next, typedFor: decision });
  const marks = { class: type === "text" ? "" : "mono", "aria-invalid": Boolean(answer.error) };
  const isReady = !answer.error && !answer.isMissing;
  if (decision === "edit") {
    const changes = isReady && approval.kind !== "node" && diff(originalOf(approval), answer.arguments ?? answer.value);
    return [areaField(field, text, set, marks), errorLine(answer.error), changes && part("Changes", changes)];
  }
  const controls = {
    text: () => areaField(field, text, set, marks),
    json: () => areaField(field, text, set, marks),
    number: () => textField(field, text, set, { ...marks, inputmode: "decimal" }),
    boolean: () =>
      radioField(field, text, set, [
        ["true", "True (yes)"],
        ["false", "False (no)"],
      ]),
  };
  const looksTyped = approval.kind === "input" && type === "text" && (passesForJson(text) || /^\s*no\s*$/i.test(text));
  return [
    radioField("Send it as", type, (next) => change({ type: next }), ANSWER_TYPES),
    type && controls[type](),
    errorLine(answer.error),
    looksTyped && notice("wait", LOOKS_TYPED),
    isReady && html`<p class="muted">Will send ${code(pretty(answer.value))}</p>`,
  ];
}
