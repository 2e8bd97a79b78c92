/** @import { View } from "../types.d.ts" */
import { useLayoutEffect, useRef } from "preact/hooks";
import { html } from "./html.js";

/**
 * A modal dialog, so the browser traps focus, closes it on Escape and gives focus back.
 * @param {{ title: string, onClose: () => void, content: View }} props
 */
export function Drawer({ title, onClose, content }) {
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = () => dialog.current?.close();
  /** @param {MouseEvent} event */
  const closeOnBackdrop = (event) => event.target === dialog.current && close();
  return html`<dialog ref=${dialog} aria-label=${title} onClose=${onClose} onMouseDown=${closeOnBackdrop}>
    <div class="drawer">
      <header><h2>${title}</h2><button type="button" class="small" onClick=${close}>Close</button></header>
      <div class="stack">${content}</div>
    </div>
  </dialog>`;
}
