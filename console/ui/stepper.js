import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { count, countOfTotal } from "./format.js";
import { html } from "./html.js";
import { go } from "./router.js";

/** @typedef {{ previous?: string, next?: string, position?: number }} Steps */

const TYPING = "textarea, select, input:not([type=radio], [type=checkbox]), dialog *";

/**
 * The links on either side of the open item. One that has left the list, by being decided, keeps its place in it.
 * @param {string[]} links
 * @param {string} current
 * @param {(() => void) | undefined} more Asks for the list's next page, if it has one.
 * @returns {Steps}
 */
export function useSteps(links, current, more) {
  const seen = useRef({ current, before: new Set(/** @type {string[]} */ ([])) });
  const index = links.indexOf(current);
  if (index >= 0 || seen.current.current !== current)
    seen.current = { current, before: new Set(links.slice(0, Math.max(0, index))) };
  const { before } = seen.current;
  const isNearEnd = index >= 0 && index >= links.length - 2;
  useEffect(() => void (isNearEnd && more?.()), [isNearEnd, links.length]);
  return {
    previous: links.findLast((link) => before.has(link)),
    next: links.find((link) => link !== current && !before.has(link)),
    position: index >= 0 ? index + 1 : undefined,
  };
}

/**
 * The way back to a list and through it, by link or by the keys `u`, `k` and `j`.
 * @param {Steps & { list: string, name: string, total?: number }} props
 */
export function Stepper({ list, name, previous, next, position, total }) {
  useLayoutEffect(() => {
    const links = new Map(Object.entries({ u: list, k: previous, j: next }));
    /** @param {KeyboardEvent} event */
    const onKey = ({ key, target, ctrlKey, metaKey, altKey }) => {
      const link = links.get(key);
      const isTyping = target instanceof Element && target.matches(TYPING);
      if (link && !(isTyping || ctrlKey || metaKey || altKey)) go(link);
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [list, previous, next]);
  /** @param {string} label @param {string} key @param {string | undefined} link */
  const step = (label, key, link) =>
    link &&
    html`<a class="button small" href=${link} aria-keyshortcuts=${key}>${label} <kbd aria-hidden="true">${key}</kbd></a>`;
  return html`<nav class="stepper" aria-label="Through the list">
    <a class="back" href=${list} aria-keyshortcuts="u">← ${name} <kbd aria-hidden="true">u</kbd></a>
    ${position && total && html`<small>${count(position)} of ${countOfTotal(total)}</small>`}
    ${step("Previous", "k", previous)}${step("Next", "j", next)}
  </nav>`;
}
