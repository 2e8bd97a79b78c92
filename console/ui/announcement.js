/** @import { View } from "../types.d.ts" */
import { useLayoutEffect, useRef } from "preact/hooks";
import { h, html } from "./html.js";

/** @param {{ tone: string, content: View, occasion: unknown }} props */
function Announcement({ tone, content, occasion }) {
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    box.current?.focus({ preventScroll: true });
    box.current?.scrollIntoView({ block: "center" });
  }, [occasion]);
  return html`<div ref=${box} class="notice announcement ${tone}" role=${tone === "bad" ? "alert" : "status"} tabindex="-1">${content}</div>`;
}

/**
 * The outcome of something that the reader did or was about to do. It is scrolled into view and takes the focus when
 * it appears, and again whenever `occasion` changes.
 * @param {string} tone
 * @param {View} content
 * @param {unknown} occasion
 */
export const announcement = (tone, content, occasion = tone) => h(Announcement, { tone, content, occasion });
