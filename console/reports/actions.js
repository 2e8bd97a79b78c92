/** @import { Action, Route } from "../types.d.ts" */
import { api } from "../api/calls.js";
import { anyOf, selectField, textField } from "../ui/fields.js";
import { inWords, moment, plural } from "../ui/format.js";
import { POLL_MS, useLoad, usePages } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { lacking, useIdentity } from "../ui/identity.js";
import { badge, empty, paged, table } from "../ui/parts.js";
import { linkTo, linkWith, replace } from "../ui/router.js";
import { line } from "../ui/text.js";
import { summaryOf } from "../ui/value.js";
import { periodFields, periodOf } from "./period.js";

const STATUSES = ["", "pending", "succeeded", "failed", "rejected", "unknown"];
const ID_CHARACTERS = 44;

/** @param {{ route: Route }} props */
function Filters({ route }) {
  const { tool = "", status = "", agent_id: agent = "", subject_id: subject = "" } = route.query;
  const agents = useLoad(api.agents).value?.items ?? [];
  /** @param {string} name */
  const set = (name) => (/** @type {string} */ value) => replace(linkWith(route, { [name]: value }));
  return html`<div class="filters" role="search">
    ${selectField("Tool", tool, set("tool"), anyOf([...agents.flatMap(({ tools }) => tools), tool]))}
    ${selectField(
      "Status",
      status,
      set("status"),
      STATUSES.map((name) => [name, inWords(name) || "Any"]),
    )}
    ${selectField("Agent", agent, set("agent_id"), anyOf([...agents.map(({ agent_id }) => agent_id), agent]))}
    ${textField("Subject id", subject, set("subject_id"), { placeholder: "The whole id" })}
    ${periodFields(route, route.query)}
  </div>`;
}

/** @param {Action[]} actions */
function actionTable(actions) {
  const linkOf = (/** @type {Action} */ action) => linkTo("runs", action.invocation_id, { tool_call: action.call_id });
  return table(
    actions,
    {
      Tool: (action) => html`<a class="row-link" href=${linkOf(action)}>${line(action.tool)}</a>`,
      Status: (action) => badge(action.status),
      Arguments: (action) => (action.unreadable ? badge("unreadable") : summaryOf(action.arguments)),
      "Approved by": ({ approved_by: names, unreadable }) =>
        names.length > 0
          ? line(names.join(", "))
          : html`<span class="muted">${unreadable ? "Not known" : "Nobody"}</span>`,
      Agent: (action) => line(action.agent_id),
      Run: (action) => line(action.invocation_id, ID_CHARACTERS),
      Asked: (action) => moment(action.requested_at),
    },
    linkOf,
  );
}

/** @param {{ route: Route }} props */
function Results({ route }) {
  const { tool, status, agent_id, subject_id } = route.query;
  const filter = { tool, status, agent_id, subject_id: subject_id?.trim(), ...periodOf(route.query) };
  const list = usePages((cursor) => api.actions({ ...filter, cursor }), {
    subject: `actions/${JSON.stringify(filter)}`,
    isKept: true,
    pollMs: POLL_MS,
  });
  const { items = [], next_cursor: hasMore } = list.value ?? {};
  const none = Object.values(filter).some(Boolean)
    ? empty("No action matches", html`<a href=${linkTo("actions")}>Clear the filters</a>`)
    : empty("No actions yet", "Every call of a tool that is not a read will appear here.");
  return html`<small role="status" aria-label="Count">${list.value && `${hasMore ? "The newest " : ""}${plural(items.length, "action")}`}</small>
    <div class="card flush">${paged(list, none, actionTable)}</div>`;
}

/** @param {{ route: Route }} props */
export function Actions({ route }) {
  const barred = lacking(useIdentity(), "list actions", "auditor");
  return html`<div class="stack"><h1>Actions</h1>${barred ?? [h(Filters, { route }), h(Results, { route })]}</div>`;
}
