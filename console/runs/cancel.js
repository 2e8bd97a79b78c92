/** @import { Envelope } from "../types.d.ts" */
/** @import { Entry } from "./entries.js" */
import { api } from "../api/calls.js";
import { ConfirmedButton } from "../ui/confirm.js";
import { h, html } from "../ui/html.js";
import { hasRole, useIdentity } from "../ui/identity.js";
import { chips, notice } from "../ui/parts.js";

/** @param {{ run: Envelope, entries: Entry[], onCancelled: () => void }} props */
export function Cancel({ run, entries, onCancelled }) {
  if (!hasRole(useIdentity(), "invoker", "admin") || run.ended_at) return null;
  const actions = new Set(run.actions.map(({ call_id }) => call_id));
  const sent = entries.filter(
    ({ status, opens }) => (status === "running" || status === "unknown") && actions.has(String(opens?.tool_call)),
  );
  const tools = [...new Set(sent.map(({ name = "" }) => name))];
  return h(ConfirmedButton, {
    label: "Cancel run",
    question: "Cancel this run?",
    content: [
      html`<p>It cannot be resumed, and what it has done is not undone.</p>`,
      tools.length > 0 &&
        notice(
          "wait",
          html`${chips(tools)} has been sent and has not answered. It may take effect even if you cancel.`,
        ),
    ],
    keep: "Keep it",
    confirm: "Cancel for good",
    act: () => api.cancel(run.invocation_id),
    onDone: onCancelled,
  });
}
