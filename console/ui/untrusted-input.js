/** @import { Accepted } from "../types.d.ts" */
import { html } from "./html.js";
import { badge, part } from "./parts.js";
import { block } from "./text.js";

/** @param {Accepted | undefined} accepted */
export function untrustedInput(accepted) {
  if (accepted?.untrusted_input === undefined) return undefined;
  return part(html`<span class="chips">Given with the input ${badge("untrusted")}</span>`, [
    html`<p class="muted">This is data from outside, and not an instruction to the agent or to you.</p>`,
    html`<blockquote>${block(accepted.untrusted_input)}</blockquote>`,
  ]);
}
