/** @import { Page } from "../types.d.ts" */
/** @import { ApiError } from "../api/request.js" */
import { useEffect, useMemo, useState } from "preact/hooks";
import { asApiError } from "../api/request.js";

export const POLL_MS = 5000;
export const MAX_PAGES = 20;

/** @template Value @typedef {{ value?: Value, error?: ApiError, reload: () => void }} Loading */

/**
 * Loads afresh when `subject` changes. When `revision` does, or on each poll, what is shown stays until the answer
 * comes. One request is in flight at a time, so a slow service is not asked more often than it answers.
 * @template Value
 * @param {() => Promise<Value>} load
 * @param {{ subject?: string, revision?: unknown, pollMs?: number }} when
 * @returns {Loading<Value>}
 */
export function useLoad(load, { subject, revision, pollMs } = {}) {
  const [, setRenders] = useState(0);
  const loader = useMemo(() => {
    const state = { load, isBusy: false, isStale: false, result: /** @type {Partial<Loading<Value>>} */ ({}) };
    const reload = async () => {
      state.isStale = true;
      if (state.isBusy) return;
      state.isBusy = true;
      while (state.isStale) {
        state.isStale = false;
        try {
          state.result = { value: await state.load() };
        } catch (thrown) {
          const error = asApiError(thrown);
          state.result = { value: error.isPassing ? state.result.value : undefined, error };
        }
        setRenders((count) => count + 1);
      }
      state.isBusy = false;
    };
    return { state, reload };
  }, [subject]);
  loader.state.load = load;
  useEffect(() => void loader.reload(), [loader, revision]);
  useEffect(() => {
    if (!pollMs) return;
    const timer = setInterval(() => document.hidden || loader.reload(), pollMs);
    return () => clearInterval(timer);
  }, [loader, pollMs]);
  return { ...loader.state.result, reload: loader.reload };
}

/**
 * A list that can be made longer. Every page is read again on a refresh, so that no row is stale or doubled.
 * @template Item
 * @param {(cursor: string | undefined) => Promise<Page<Item>>} loadPage
 * @param {{ subject?: string, revision?: unknown, pollMs?: number }} when
 * @returns {Loading<Page<Item>> & { more?: () => void }}
 */
export function usePages(loadPage, when = {}) {
  const [wanted, setWanted] = useState({ subject: when.subject, pages: 1 });
  const pages = wanted.subject === when.subject ? wanted.pages : 1;
  const loadAll = async () => {
    const all = await loadPage(undefined);
    for (let count = 1; count < pages && all.next_cursor; count += 1) {
      const { items, next_cursor } = await loadPage(all.next_cursor);
      Object.assign(all, { items: all.items.concat(items), next_cursor });
    }
    return all;
  };
  const list = useLoad(loadAll, { ...when, revision: `${when.revision}/${pages}` });
  const more = () => setWanted({ subject: when.subject, pages: pages + 1 });
  return { ...list, more: pages < MAX_PAGES ? more : undefined };
}

/**
 * A form's submission: one at a time, with its refusal kept to be shown.
 * @param {() => Promise<unknown>} act
 */
export function useSubmit(act) {
  const [state, setState] = useState(/** @type {{ isBusy?: boolean, error?: ApiError }} */ ({}));
  /** @param {Event} event */
  const submit = async (event) => {
    event.preventDefault();
    if (state.isBusy) return;
    setState({ isBusy: true });
    try {
      await act();
      setState({});
    } catch (thrown) {
      setState({ error: asApiError(thrown) });
    }
  };
  return { ...state, submit };
}

export function useIsVisible() {
  const [isVisible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const update = () => setVisible(!document.hidden);
    document.addEventListener("visibilitychange", update);
    return () => document.removeEventListener("visibilitychange", update);
  }, []);
  return isVisible;
}
