/** @import { Approval, Route } from "../types.d.ts" */
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { api } from "../api/calls.js";
import { anyOf, selectField, textField } from "../ui/fields.js";
import { count, inWords, moment, plural } from "../ui/format.js";
import { POLL_MS, useLoad, usePages } from "../ui/hooks.js";
import { html } from "../ui/html.js";
import { badge, empty, paged } from "../ui/parts.js";
import { linkTo, linkWith, replace } from "../ui/router.js";
import { line } from "../ui/text.js";
import { inOneLine, summaryOf } from "../ui/value.js";
import { originalOf } from "./answer.js";
import { kindOf, reasonsOf, titleOf } from "./kinds.js";

const STATUSES = ["pending", "approved", "edited", "resolved", "rejected", "expired", "cancelled", "all"];
const REASON_CHARACTERS = 120;

/**
 * What waits is worked from its oldest, and history is read from its newest.
 * @param {Route["query"]} query
 */
function filterOf({ status = "pending", agent_id = "", tool = "", order, search = "" }) {
  return { status, agent_id, tool, order: order ?? (status === "pending" ? "oldest" : "newest"), search };
}

/** @param {Approval} approval */
function searchText(approval) {
  const { agent_id, invocation_id, correlation_id, reviewer, decided_by, comment } = approval;
  const values = [approval.arguments, approval.value, approval.decided_arguments, approval.decided_value];
  const names = [titleOf(approval), kindOf(approval).name, agent_id, invocation_id, correlation_id];
  const given = values.filter((value) => value !== null).map(inOneLine);
  return [...names, ...reasonsOf(approval), ...given, reviewer, decided_by, comment].join(" ").toLowerCase();
}

/**
 * The service filters. It cannot search content, which it may hold encrypted, so a search reads the pages here.
 * @param {Route} route @param {number} revision @param {boolean} isAllowed
 */
export function useQueue(route, revision, isAllowed) {
  const { search, status, order, ...names } = filterOf(route.query);
  const filter = { ...names, status: status === "all" ? "" : status, order: order === "oldest" ? order : "" };
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const list = usePages(
    async (cursor) => (isAllowed ? api.approvals({ ...filter, cursor }) : { items: [], next_cursor: null }),
    {
      subject: `approvals/${JSON.stringify(filter)}`,
      isKept: true,
      wantsAll: words.length > 0,
      revision,
      pollMs: POLL_MS,
    },
  );
  const items = useMemo(() => {
    const all = list.value?.items ?? [];
    if (words.length === 0) return all;
    return all.filter((approval) => {
      const text = searchText(approval);
      return words.every((word) => text.includes(word));
    });
  }, [list.value, search]);
  const whole = list.value?.next_cursor ? list.value.total : list.value?.items.length;
  return { list, items, isSearch: words.length > 0, whole, total: words.length > 0 ? items.length : whole };
}

/** @param {Approval} approval @param {Route} route */
function row(approval, route) {
  const { approval_id: id, status, kind } = approval;
  const asked = kind === "node" ? null : originalOf(approval);
  const edited = status === "edited" ? (approval.decided_arguments ?? approval.decided_value) : null;
  return html`<li key=${id}>
    <a class="queue-link" href=${linkTo("approvals", id, route.query)} aria-current=${id === route.id ? "true" : undefined}>
      <span class="spread"><strong>${line(titleOf(approval))}</strong><small>${moment(approval.requested_at)}</small></span>
      ${(edited ?? asked) !== null && summaryOf(edited ?? asked)}
      ${edited !== null && asked !== null && html`<small class="clipped">Edited from ${summaryOf(asked)}</small>`}
      ${status === "resolved" && kind !== "possible_repeat" && html`<small class="clipped">Answered ${summaryOf(approval.decided_value)}</small>`}
      <span>${line(reasonsOf(approval).join(" "), REASON_CHARACTERS)}</span>
      <span class="spread"><small>${kindOf(approval).name} · ${line(approval.agent_id)}</small>${status !== "pending" && badge(status)}</span>
    </a>
  </li>`;
}

/** @param {{ route: Route }} props */
export function QueueFilters({ route }) {
  const filter = filterOf(route.query);
  const agents = useLoad(api.agents, { subject: "agents", isKept: true }).value?.items ?? [];
  /** @param {string} name */
  const set = (name) => (/** @type {string} */ value) => replace(linkWith(route, { [name]: value }));
  const statuses = STATUSES.map((name) => /** @type {[string, string]} */ ([name, inWords(name)]));
  return html`<div class="queue-filters" role="search">
    ${textField("Search", filter.search, set("search"), { type: "search", placeholder: "Argument, reason, run or reviewer" })}
    ${selectField("Show", filter.status, set("status"), statuses)}
    ${selectField("Order", filter.order, set("order"), [
      ["oldest", "Oldest first"],
      ["newest", "Newest first"],
    ])}
    ${selectField("Agent", filter.agent_id, set("agent_id"), anyOf([...agents.map(({ agent_id }) => agent_id), filter.agent_id]))}
    ${selectField("Tool", filter.tool, set("tool"), anyOf([...agents.flatMap(({ tools }) => tools), filter.tool]))}
  </div>`;
}

/** @param {ReturnType<typeof useQueue>} queue */
function tally({ list, items, isSearch, whole }) {
  const read = list.value?.items.length ?? 0;
  const all = whole === undefined ? `more than ${plural(read, "approval")}` : plural(whole, "approval");
  if (isSearch) return `${count(items.length)} found in ${read === whole ? all : `the first ${count(read)} of ${all}`}`;
  return read === whole ? all : `The first ${count(read)} of ${all}`;
}

/** @param {{ route: Route, queue: ReturnType<typeof useQueue> }} props */
export function Queue({ route, queue }) {
  const { list, items } = queue;
  const { status, agent_id, tool, search } = filterOf(route.query);
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    const open = box.current?.querySelector("[aria-current]");
    if (!box.current || !open) return;
    // Only the queue is scrolled. `scrollIntoView` would move the page, and the approval on it, too.
    const [outer, inner] = [box.current.getBoundingClientRect(), open.getBoundingClientRect()];
    box.current.scrollTop += Math.min(0, inner.top - outer.top) + Math.max(0, inner.bottom - outer.bottom);
  }, [route.id, list.value === undefined]);
  const none =
    status === "pending" && !(agent_id || tool || search)
      ? empty("Nothing is waiting", "A run that needs a person's decision will appear here.")
      : empty("No approval matches", html`<a href=${linkTo("approvals")}>Clear the filters</a>`);
  const rows = () => (items.length > 0 ? html`<ul class="queue">${items.map((item) => row(item, route))}</ul>` : none);
  return html`
    <small role="status" aria-label="Count">${list.value && tally(queue)}</small>
    <div class="card flush queue-box" ref=${box}>${paged(list, none, rows)}</div>`;
}
