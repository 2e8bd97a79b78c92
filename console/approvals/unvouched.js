/** @import { Approval, Unvouched } from "../types.d.ts" */
import { html } from "../ui/html.js";
import { part } from "../ui/parts.js";
import { linkTo } from "../ui/router.js";
import { block, code, pretty } from "../ui/text.js";

/** @param {Unvouched["first_seen"]} source @param {string} run */
function origin(source, run) {
  if (source === null)
    return "It is in no text that this run has read. Unless the run is a fork or has attachments, the model made it up.";
  if (source === "untrusted_input") return "It first appeared in the run's untrusted input:";
  if (source === "input") return "It first appeared in the run's input, which does not vouch for it:";
  return html`It first appeared in <a href=${linkTo("runs", run, { tool_call: source })}>a tool's result</a>:`;
}

/**
 * Where each value that nobody vouched for came from. The list is of what was first asked, whatever an edit has changed.
 * @param {Approval} approval
 */
export function unvouchedValues({ unvouched = [], invocation_id: run, edited_from, decided_arguments }) {
  if (unvouched.length === 0) return undefined;
  const rows = unvouched.map(
    ({ argument, value, first_seen: source, passage }) => html`<li class="notice wait part">
      <p>${code(argument)} has ${code(typeof value === "string" ? value : pretty(value))}. ${origin(source, run)}</p>
      ${passage && html`<blockquote>${block(passage)}</blockquote>`}
    </li>`,
  );
  const title = `Values that nobody vouched for${edited_from || decided_arguments ? ", before the edit" : ""}`;
  return part(title, html`<ul class="part">${rows}</ul>`);
}
