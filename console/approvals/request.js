/** @import { Approval } from "../types.d.ts" */
import { holdsRounded } from "../api/json.js";
import { diff } from "../ui/diff.js";
import { moment, plural, sentence } from "../ui/format.js";
import { h, html } from "../ui/html.js";
import { badge, facts, notice, part } from "../ui/parts.js";
import { linkTo } from "../ui/router.js";
import { block, code, countHidden, line } from "../ui/text.js";
import { fieldsOf } from "../ui/value.js";
import { actionRequestsOf, kindOf, reasonsOf } from "./kinds.js";
import { NodeState } from "./node-state.js";
import { changesOf, editorOf, hasStandingEdit } from "./standing-edit.js";
import { unvouchedValues } from "./unvouched.js";

const UNKNOWN_OUTCOME =
  "This call was sent, but nothing that came back shows whether it took effect. Check in the tool's own system before you choose.";
const ROUNDED = "This holds a long number, and this browser may show its last digits wrongly. Use a current browser.";
const NO_PREVIEW = "The preview failed, so what this call would do is not known.";
const EDITED_PREVIEW = "The edited call has no preview yet. One is read, and judged, before the call is sent.";
const WARNING_CHARACTERS = 2000;

/** @param {Approval} approval */
function warnings(approval) {
  const shown = [
    approval.arguments,
    approval.value,
    approval.decided_value,
    approval.fixed_arguments,
    approval.preview,
  ];
  const hidden = countHidden(shown);
  return [
    ...(approval.warnings ?? []).map((warning) => line(sentence(warning), WARNING_CHARACTERS)),
    approval.kind === "unknown_outcome" && UNKNOWN_OUTCOME,
    hidden > 0 &&
      `This holds ${plural(hidden, "invisible or direction-changing character")}, shown below by code. It may not mean what it seems to.`,
    holdsRounded(shown) && ROUNDED,
  ].map((warning) => warning && notice("wait", warning));
}

/** @param {Approval} approval */
function subject(approval) {
  const { kind, decided_arguments: edited, decided_value: value, status } = approval;
  if (kind === "node") return h(NodeState, { approval });
  if (kind === "after_crash") return null;
  if (edited) return part("Arguments, as edited and approved", fieldsOf(edited));
  if (kind === "output" && status === "edited") return part("The answer, as edited and released", fieldsOf(value));
  const actions = actionRequestsOf(approval);
  if (!actions) return part(kindOf(approval).subject, fieldsOf(approval.arguments ?? approval.value));
  return actions.map(({ name, args }) => part(html`The graph asks to call ${code(name)}`, fieldsOf(args)));
}

/** @param {Approval} approval */
function earlierCalls({ earlier, arguments: args }) {
  return earlier?.map((call, index) =>
    part(
      html`<span class="chips">From earlier call ${earlier.length > 1 ? index + 1 : ""} (−) to this one (+). The earlier call: ${badge(call.status)}</span>`,
      diff(call.arguments, args),
    ),
  );
}

/**
 * What an approval asks, and why.
 * @param {Approval} approval
 */
export function request(approval) {
  const { kind, fixed_arguments: fixed, invocation_id: runId, expires_at: expiry, preview } = approval;
  const isEdited = hasStandingEdit(approval);
  return html`<section class="card stack" aria-label="Request">
    ${warnings(approval)}
    ${part(isEdited ? "Why it needed a person, before the edit" : "Why it needs a person", reasonsOf(approval).map(block))}
    ${unvouchedValues(approval)}
    ${earlierCalls(approval)}
    ${subject(approval)}
    ${isEdited && part(html`Edited by ${line(editorOf(approval))}. A vote is for the edited version`, changesOf(approval, approval.edited_from))}
    ${fixed && Object.keys(fixed).length > 0 && part("Added by the registry, and not editable", fieldsOf(fixed))}
    ${preview !== undefined && part("Preview of what it would do", preview === null ? notice("wait", approval.edited_from === undefined ? NO_PREVIEW : EDITED_PREVIEW) : fieldsOf(preview))}
    ${facts({
      Run: html`<a href=${linkTo("runs", runId)}>${line(runId)}</a>`,
      Correlation: line(approval.correlation_id),
      "Call id": kind === "unknown_outcome" && approval.call_id && code(approval.call_id),
      "Escalation path": approval.escalation_path && line(approval.escalation_path),
      Expires: approval.status === "pending" && expiry && moment(expiry),
      Digest: html`<span class="hash">${approval.digest}</span>`,
    })}
  </section>`;
}
