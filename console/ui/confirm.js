/** @import { View } from "../types.d.ts" */
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useSubmit } from "./hooks.js";
import { h, html } from "./html.js";
import { refusal } from "./parts.js";

/** @typedef {{ question: string, content: View, keep: string, confirm: string, act: () => Promise<unknown>, onDone: () => void }} Question */

/** @param {Question & { onClose: () => void }} props */
function ConfirmDialog({ question, content, keep, confirm, act, onDone, onClose }) {
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = () => dialog.current?.close();
  const form = useSubmit(async () => {
    await act();
    close();
    onDone();
  });
  /**
   * The second click of a double click lands on whatever the first has opened, and is not an answer.
   * @param {(event: Event) => unknown} answer
   */
  const single = (answer) => (/** @type {MouseEvent} */ event) => event.detail > 1 || answer(event);
  return html`<dialog ref=${dialog} class="confirm" aria-label=${question} onClose=${onClose}>
    <div class="stack">
      <h2>${question}</h2>
      ${content}${refusal(form.error)}
      <div class="chips">
        <button type="button" autofocus onClick=${single(close)}>${keep}</button>
        <button type="button" class="danger" aria-busy=${form.isBusy} onClick=${single(form.submit)}>${confirm}</button>
      </div>
    </div>
  </dialog>`;
}

/**
 * A button for what cannot be undone, which asks first.
 * @param {Question & { label: string, isDisabled?: boolean }} props
 */
export function ConfirmedButton({ label, isDisabled, ...question }) {
  const [isAsking, setAsking] = useState(false);
  return [
    html`<button type="button" disabled=${isDisabled} onClick=${() => setAsking(true)}>${label}</button>`,
    isAsking && h(ConfirmDialog, { ...question, onClose: () => setAsking(false) }),
  ];
}
