/** @import { StopRecord } from "../types.d.ts" */
import { api } from "../api/calls.js";
import { ApiError, asApiError } from "../api/request.js";
import { ConfirmedButton } from "../ui/confirm.js";
import { anyOf, selectField, textField } from "../ui/fields.js";
import { useDraft, useLoad } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { line } from "../ui/text.js";
import { scopeOf } from "./scope.js";

const MAX_REASON_LENGTH = 2000;
const BLANK = { tool: "", agent_id: "", reason: "" };
const UNANSWERED = "No reply came, and the stop could not be found in force. Try again.";

/**
 * A stop that is sent twice must be lifted twice, so after a lost reply the console looks for the first.
 * @param {{ tool: string | null, agent_id: string | null, reason: string }} wanted
 */
async function setStop(wanted) {
  try {
    return await api.stop(wanted);
  } catch (thrown) {
    if (!asApiError(thrown).isUnanswered) throw thrown;
    const inForce = await api.stops().catch(() => undefined);
    const isWanted = (/** @type {StopRecord} */ { tool, agent_id, reason }) =>
      tool === wanted.tool && agent_id === wanted.agent_id && reason === wanted.reason;
    if (!inForce?.items.some(isWanted)) throw new ApiError("unreachable", UNANSWERED);
  }
}

/** @param {{ onSet: (scope: string) => void }} props */
export function StopForm({ onSet }) {
  const [{ tool, agent_id, reason }, change] = useDraft("stop", BLANK);
  const agents = useLoad(api.agents).value?.items ?? [];
  const scope = scopeOf({ tool, agent_id });
  return html`<div class="stack">
    <div class="filters">
      ${selectField("Tool", tool, (next) => change({ tool: next }), anyOf([...agents.flatMap(({ tools }) => tools), tool], "Every tool"))}
      ${selectField("Agent", agent_id, (next) => change({ agent_id: next }), anyOf([...agents.map((agent) => agent.agent_id), agent_id], "Every agent"))}
    </div>
    ${textField("Reason", reason, (next) => change({ reason: next }), { maxlength: MAX_REASON_LENGTH, placeholder: "Required, and shown to everyone", spellcheck: true })}
    ${h(ConfirmedButton, {
      label: "Set the stop",
      isDisabled: reason.trim() === "",
      question: `Stop ${scope}?`,
      content: html`<p>No action of ${line(scope)} will start, approved or not. One that has been sent is not called back. Runs wait, and go on when the stop is lifted.</p>`,
      keep: "Not now",
      confirm: "Stop now",
      act: () => setStop({ tool: tool || null, agent_id: agent_id || null, reason: reason.trim() }),
      onDone() {
        change(BLANK);
        onSet(scope);
      },
    })}
  </div>`;
}
