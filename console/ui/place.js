/** @import { Route } from "../types.d.ts" */
import { useLayoutEffect, useRef } from "preact/hooks";
import { sessionMemory } from "../api/session.js";
import { linkTo } from "./router.js";

/** @typedef {{ top: number, link?: string, index: number }} Place */

const places = sessionMemory(/** @type {[string, Place][]} */ ([]));
const ROWS = "main :is(.row-link, .queue-link, .tiles a)";

/** @param {string | null} link */
const withoutQuery = (link) => link?.split("?", 1)[0];
const rowLinks = () => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(ROWS)]);

/**
 * The row to go back to: the one that was open last, or else the one that has taken its place in the list.
 * @param {Place} place
 * @param {string} cameFrom
 */
function rowAt({ link, index }, cameFrom) {
  const rows = rowLinks();
  const left = rows.find((row) => row.getAttribute("href") === link);
  if (left && withoutQuery(link ?? null) === cameFrom) return left;
  const lastOpen = rows.find((row) => withoutQuery(row.getAttribute("href")) === cameFrom);
  return lastOpen ?? left ?? rows[Math.min(index, rows.length - 1)];
}

/**
 * Opens a new page at its top, and a list that was left at the same scroll position with the same row in focus.
 * @param {Route} route
 */
export function usePlace({ section, id, query }) {
  const page = linkTo(section, id);
  const here = useRef({ page, address: "" });
  here.current.address = linkTo(section, id, query);
  useLayoutEffect(() => {
    history.scrollRestoration = "manual";
    /** @param {Event} event */
    const remember = ({ target }) => {
      const followed = target instanceof Element ? target.closest("a") : null;
      if (!followed) return;
      const [link, index] = [followed.getAttribute("href") ?? undefined, rowLinks().indexOf(followed)];
      places.set(here.current.address, { top: scrollY, link, index });
    };
    addEventListener("click", remember, true);
    return () => removeEventListener("click", remember, true);
  }, []);
  useLayoutEffect(() => {
    const cameFrom = here.current.page;
    here.current.page = page;
    const place = id ? undefined : (places.get(here.current.address) ?? { top: 0, index: -1 });
    const row = place && rowAt(place, cameFrom);
    scrollTo(0, row ? place.top : 0);
    row?.scrollIntoView({ block: "nearest" });
    const start = document.querySelector("[data-start]") ?? document.querySelector("main");
    // A link that is still there, such as one in the bar, keeps the focus, unless the page says where to start.
    const target = row ?? (document.activeElement === document.body || start?.matches("[data-start]") ? start : null);
    if (target instanceof HTMLElement) target.focus({ preventScroll: true });
  }, [page]);
}
