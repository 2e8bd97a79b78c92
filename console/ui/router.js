/** @import { Query, Route } from "../types.d.ts" */
import { useEffect, useState } from "preact/hooks";
import { queryString } from "../api/request.js";

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @returns {Route} */
function currentRoute() {
  const [, section = "", id = "", query = ""] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { section, id: decoded(id), query: Object.fromEntries(new URLSearchParams(query)) };
}

export function useRoute() {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const update = () => setRoute(currentRoute());
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  return route;
}

/** @param {string} section @param {string} id @param {Query} query */
export function linkTo(section, id = "", query = {}) {
  return `#/${section}${id && `/${encodeURIComponent(id.replace(/\p{Cs}/gu, "\ufffd"))}`}${queryString(query)}`;
}

/**
 * The same page with some of its query changed.
 * @param {Route} route
 * @param {Query} changes
 */
export function linkWith({ section, id, query }, changes) {
  return linkTo(section, id, { ...query, ...changes });
}

/** @param {string} link */
export function go(link) {
  location.hash = link;
}

/**
 * Changes the address without adding to the history, as typing in a filter should. The page follows at once, since a
 * field that waited for `hashchange` would lose keys.
 * @param {string} link
 */
export function replace(link) {
  history.replaceState(null, "", link);
  dispatchEvent(new Event("hashchange"));
}
