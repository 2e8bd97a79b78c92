/** @import { LogEvent } from "../types.d.ts" */
/** @import { ApiError } from "../api/request.js" */
import { useEffect, useRef, useState } from "preact/hooks";
import { followRun } from "../api/follow.js";
import { useIsVisible } from "../ui/hooks.js";

const REDRAW_MS = 120;
const REFRESH_MS = 2000;
const MAX_EVENTS = 200_000;

/**
 * A run's events, live. `revision` asks for the rest of the page to be read again: at once when the run's status
 * changes, and only now and then while it merely makes progress.
 * @param {string} id @param {boolean} isWanted
 */
export function useLog(id, isWanted) {
  const events = useRef(/** @type {LogEvent[]} */ ([])).current;
  const [, setLength] = useState(0);
  const [revision, setRevision] = useState(0);
  const [trouble, onTrouble] = useState(/** @type {ApiError | undefined} */ (undefined));
  // A browser has about six connections to one host, which the streams of hidden tabs would use up.
  const isVisible = useIsVisible();
  useEffect(() => {
    if (!isWanted || !isVisible || events.at(-1)?.type === "invocation.ended") return;
    const stop = new AbortController();
    const redraw = later(REDRAW_MS, () => setLength(events.length));
    const refresh = () => setRevision(events.at(-1)?.seq ?? 0);
    const [refreshNow, refreshSoon] = [later(REDRAW_MS, refresh), later(REFRESH_MS, refresh)];
    /** @param {LogEvent} event */
    const onEvent = (event) => {
      if (events.length >= MAX_EVENTS) return stop.abort();
      events.push(event);
      redraw();
      (/^(invocation|approval)\./.test(event.type) ? refreshNow : refreshSoon)();
    };
    followRun(id, { afterSeq: events.at(-1)?.seq ?? 0, signal: stop.signal, onEvent, onTrouble });
    return () => stop.abort();
  }, [id, isWanted, isVisible]);
  return { events, revision, trouble, isCut: events.length >= MAX_EVENTS };
}

/**
 * Whether the log has once caught up with the envelope. Until then, an event that is absent may just not have come.
 * @param {LogEvent[]} events
 * @param {string | undefined} head
 */
export function useHasReached(events, head) {
  const hasReached = useRef(false);
  hasReached.current ||= events.some(({ hash, type }) => hash === head || type === "invocation.ended");
  return hasReached.current;
}

/**
 * Any number of calls within `ms` become one, at the end of it.
 * @param {number} ms
 * @param {() => void} act
 */
function later(ms, act) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    setTimeout(() => {
      isDue = false;
      act();
    }, ms);
  };
}
