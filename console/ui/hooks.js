/** @import { Page } from "../types.d.ts" */
/** @import { ApiError } from "../api/request.js" */
import { useEffect, useMemo, useState } from "preact/hooks";
import { asApiError } from "../api/request.js";
import { drafts, sessionMemory } from "../api/session.js";

export const POLL_MS = 5000;
const MAX_PAGES = 20;

/** @template Value @typedef {{ value?: Value, error?: ApiError }} Result */
/** @template Value @typedef {Result<Value> & { reload: () => Promise<Result<Value>> }} Loading */
/** @typedef {{ subject?: string, revision?: unknown, pollMs?: number, isKept?: boolean }} When */

const keptValues = sessionMemory(/** @type {[string, unknown][]} */ ([]));
const keptLengths = sessionMemory(/** @type {[string, number][]} */ ([]));

/**
 * Loads afresh when `subject` changes. When `revision` does, or on each poll, what is shown stays until the answer
 * comes. One request is in flight at a time, so a slow service is not asked more often than it answers.
 * With `isKept`, the subject's last value is shown at once on coming back, so that the reader's place can be restored.
 * @template Value
 * @param {() => Promise<Value>} load
 * @param {When} when
 * @returns {Loading<Value>}
 */
export function useLoad(load, { subject = "", revision, pollMs, isKept } = {}) {
  const [, setRenders] = useState(0);
  const loader = useMemo(() => {
    const kept = /** @type {Value | undefined} */ (isKept ? keptValues.get(subject) : undefined);
    const state = { load, isStale: false, isGone: false, result: /** @type {Result<Value>} */ ({ value: kept }) };
    /** @type {Promise<Result<Value>> | undefined} */
    let running;
    const loadUntilFresh = async () => {
      while (state.isStale && !state.isGone) {
        state.isStale = false;
        state.result = await state.load().then(
          (value) => ({ value }),
          (thrown) => {
            const error = asApiError(thrown);
            return { value: error.isPassing ? state.result.value : undefined, error };
          },
        );
        if (isKept && !state.isGone) keptValues.set(subject, state.result.value);
        setRenders((count) => count + 1);
      }
      running = undefined;
      return state.result;
    };
    const reload = async () => {
      state.isStale = true;
      running ??= loadUntilFresh();
      return running;
    };
    return { state, reload };
  }, [subject]);
  loader.state.load = load;
  useEffect(() => () => Object.assign(loader.state, { isGone: true }), [loader]);
  useEffect(() => void loader.reload(), [loader, revision]);
  useEffect(() => {
    if (!pollMs) return;
    const poll = () => document.hidden || loader.reload();
    const timer = setInterval(poll, pollMs);
    document.addEventListener("visibilitychange", poll);
    return () => {
      clearInterval(timer);
      document.removeEventListener("visibilitychange", poll);
    };
  }, [loader, pollMs]);
  return { ...loader.state.result, reload: loader.reload };
}

/**
 * A list that can be made longer. Every page is read again on a refresh, so that no row is stale or doubled.
 * @template Item
 * @param {(cursor: string | undefined) => Promise<Page<Item>>} loadPage
 * @param {When & { wantsAll?: boolean }} when
 * @returns {Loading<Page<Item>> & { more?: () => void }}
 */
export function usePages(loadPage, when = {}) {
  const { subject = "", isKept, wantsAll } = when;
  const [wanted, setWanted] = useState(/** @type {{ subject: string, pages: number } | undefined} */ (undefined));
  const asked = wanted?.subject === subject ? wanted.pages : (isKept && keptLengths.get(subject)) || 1;
  const pages = wantsAll ? MAX_PAGES : asked;
  const loadAll = async () => {
    const all = await loadPage(undefined);
    for (let count = 1; count < pages && all.next_cursor; count += 1) {
      const { items, next_cursor, warnings = [] } = await loadPage(all.next_cursor);
      Object.assign(all, {
        items: all.items.concat(items),
        next_cursor,
        warnings: [...new Set([...(all.warnings ?? []), ...warnings])],
      });
    }
    return all;
  };
  const list = useLoad(loadAll, { ...when, revision: `${when.revision}/${pages}` });
  const more = () => {
    if (isKept) keptLengths.set(subject, pages + 1);
    setWanted({ subject, pages: pages + 1 });
  };
  return { ...list, more: pages < MAX_PAGES && list.value?.next_cursor ? more : undefined };
}

/**
 * A form's fields, which are kept under `name` until they are forgotten. The name must not change while it is shown.
 * @template {object} Fields
 * @param {string} name
 * @param {Fields} first
 * @returns {[Fields, (changes: Partial<Fields>) => void, () => void]}
 */
export function useDraft(name, first) {
  const [, setRenders] = useState(0);
  const [fields] = useState(() => ({ ...first, .../** @type {Partial<Fields>} */ (drafts.get(name)) }));
  /** @param {Partial<Fields>} changes */
  const change = (changes) => {
    drafts.set(name, { ...Object.assign(fields, changes) });
    setRenders((count) => count + 1);
  };
  return [{ ...fields }, change, () => drafts.set(name, undefined)];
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
