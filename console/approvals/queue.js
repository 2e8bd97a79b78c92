/** @import { Approval, Identity, Route } from "../types.d.ts" */
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { api } from "../api/calls.js";
import { anyOf, selectField, textField } from "../ui/fields.js";
import { count, countOfTotal, inWords, MAX_TOTAL, moment, plural } from "../ui/format.js";
import { POLL_MS, useLoad, usePages } from "../ui/hooks.js";
import { html } from "../ui/html.js";
import { hasRole, useIdentity } from "../ui/identity.js";
import { badge, empty, paged } from "../ui/parts.js";
import { linkTo, linkWith, replace } from "../ui/router.js";
import { line } from "../ui/text.js";
import { inOneLine, summaryOf } from "../ui/value.js";
import { firstAskedOf } from "./answer.js";
import { kindOf, reasonsOf, titleOf } from "./kinds.js";
import { needsNamedPeople, stillNeeded } from "./people.js";
import { hasStandingEdit } from "./standing-edit.js";

const MINE = "mine";
const STATUSES = [MINE, "pending", "approved", "edited", "resolved", "rejected", "expired", "cancelled", "all"];
const REASON_CHARACTERS = 120;

/** @param {Identity} identity */
export const firstView = (identity) => (hasRole(identity, "approver") ? MINE : "pending");

/** @param {string} view One of the choices under "Show". */
export function statusFilter(view) {
  return view === MINE ? { status: "pending", mine: "true" } : { status: view === "all" ? "" : view };
}

/**
 * What waits is worked from its oldest, and history is read from its newest.
 * @param {Route} route
 */
function useFilter({ query }) {
  const identity = useIdentity();
  const { status = firstView(identity), agent_id = "", tool = "", order, search = "" } = query;
  const isWaiting = status === MINE || status === "pending";
  return { status, agent_id, tool, order: order ?? (isWaiting ? "oldest" : "newest"), search };
}

/** @param {Approval} approval */
function searchText(approval) {
  const { agent_id, invocation_id, correlation_id, reviewer, decided_by, comment } = approval;
  const values = [approval.arguments, approval.value, approval.decided_arguments, approval.decided_value];
  const names = [titleOf(approval), kindOf(approval).name, agent_id, invocation_id, correlation_id];
  const people = [approval.requested_by, ...approval.votes.map(({ person }) => person)];
  const given = values.filter((value) => value !== null).map(inOneLine);
  return [...names, ...reasonsOf(approval), ...given, reviewer, decided_by, comment, ...people].join(" ").toLowerCase();
}

/**
 * The service filters. It cannot search content, which it may hold encrypted, so a search reads the pages here.
 * @param {Route} route @param {number} revision @param {boolean} isAllowed
 */
export function useQueue(route, revision, isAllowed) {
  const { search, status, order, ...names } = useFilter(route);
  const filter = { ...names, ...statusFilter(status), order: order === "oldest" ? order : "" };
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
  const asked = kind === "node" || kind === "after_crash" ? null : firstAskedOf(approval);
  const standing = hasStandingEdit(approval) ? (approval.decided_value ?? approval.arguments ?? approval.value) : null;
  const edited = status === "edited" ? (approval.decided_arguments ?? approval.decided_value) : standing;
  return html`<li key=${id}>
    <a class="queue-link" href=${linkTo("approvals", id, route.query)} aria-current=${id === route.id ? "true" : undefined}>
      <span class="spread"><strong>${line(titleOf(approval))}</strong><small>${moment(approval.requested_at)}</small></span>
      ${(edited ?? asked) !== null && summaryOf(edited ?? asked)}
      ${edited !== null && asked !== null && html`<small class="clipped">Edited from ${summaryOf(asked)}</small>`}
      ${approval.decision === "resolve" && kind !== "possible_repeat" && html`<small class="clipped">Answered ${summaryOf(approval.decided_value)}</small>`}
      ${standing === null && html`<span>${line(reasonsOf(approval).join(" "), REASON_CHARACTERS)}</span>`}
      ${status === "pending" && needsNamedPeople(approval) && html`<small>Needs ${line(stillNeeded(approval))}</small>`}
      <span class="spread"><small>${kindOf(approval).name} · ${line(approval.agent_id)}</small>${status !== "pending" && badge(status)}</span>
    </a>
  </li>`;
}

/** @param {{ route: Route }} props */
export function QueueFilters({ route }) {
  const filter = useFilter(route);
  const agents = useLoad(api.agents, { subject: "agents", isKept: true }).value?.items ?? [];
  /** @param {string} name */
  const set = (name) => (/** @type {string} */ value) => replace(linkWith(route, { [name]: value }));
  const statuses = STATUSES.map(
    (name) => /** @type {[string, string]} */ ([name, name === MINE ? "Waiting for me" : inWords(name)]),
  );
  return html`<div class="queue-filters" role="search">
    ${textField("Search", filter.search, set("search"), { type: "search", placeholder: "Argument, reason, run or person" })}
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
  const known = whole === undefined ? `more than ${plural(read, "approval")}` : plural(whole, "approval");
  const all = whole === MAX_TOTAL ? `${countOfTotal(whole)} approvals` : known;
  if (isSearch) return `${count(items.length)} found in ${read === whole ? all : `the first ${count(read)} of ${all}`}`;
  return read === whole ? all : `The first ${count(read)} of ${all}`;
}

/** @param {string} view */
function noneFound(view) {
  const all = html`<a href=${linkTo("approvals", "", { status: "pending" })}>See all that are pending</a>`;
  if (view === MINE) return empty("Nothing is waiting for you", all);
  if (view === "pending") return empty("Nothing is waiting", "A run that needs a person's decision will appear here.");
  return empty("No approval matches", html`<a href=${linkTo("approvals")}>Clear the filters</a>`);
}

/** @param {{ route: Route, queue: ReturnType<typeof useQueue> }} props */
export function Queue({ route, queue }) {
  const { list, items } = queue;
  const { status, agent_id, tool, search } = useFilter(route);
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    const open = box.current?.querySelector("[aria-current]");
    if (!box.current || !open) return;
    // Only the queue is scrolled. `scrollIntoView` would move the page, and the approval on it, too.
    const [outer, inner] = [box.current.getBoundingClientRect(), open.getBoundingClientRect()];
    box.current.scrollTop += Math.min(0, inner.top - outer.top) + Math.max(0, inner.bottom - outer.bottom);
  }, [route.id, list.value === undefined]);
  const none = noneFound(agent_id || tool || search ? "filtered" : status);
  const rows = () => (items.length > 0 ? html`<ul class="queue">${items.map((item) => row(item, route))}</ul>` : none);
  return html`
    <small role="status" aria-label="Count">${list.value && tally(queue)}</small>
    <div class="card flush queue-box" ref=${box}>${paged(list, none, rows)}</div>`;
}
