/** @import { AgentSummary } from "../types.d.ts" */
import { useState } from "preact/hooks";
import { api } from "../api/calls.js";
import { textField } from "../ui/fields.js";
import { plural } from "../ui/format.js";
import { useLoad } from "../ui/hooks.js";
import { html } from "../ui/html.js";
import { empty, loaded } from "../ui/parts.js";
import { linkTo } from "../ui/router.js";
import { line } from "../ui/text.js";

const DESCRIPTION_CHARACTERS = 160;

/** @param {AgentSummary} agent */
function tile({ agent_id: id, description, execution_pattern: pattern, tools }) {
  return html`<li key=${id}><a class="card" href=${linkTo("agents", id)}>
    <strong>${line(id)}</strong>
    <p class="muted">${line(description || "No description.", DESCRIPTION_CHARACTERS)}</p>
    <span class="spread"><span class="badge plain">${pattern}</span><small>${plural(tools.length, "tool")}</small></span>
  </a></li>`;
}

export function AgentList() {
  const [search, setSearch] = useState("");
  const agents = useLoad(api.agents, { subject: "agents", isKept: true });
  /** @param {AgentSummary} agent */
  const matches = ({ agent_id, description, tools }) =>
    [agent_id, description, ...tools].join(" ").toLowerCase().includes(search.trim().toLowerCase());
  const tiles = loaded(agents, ({ items }) => {
    const found = items.filter(matches);
    if (found.length > 0) return html`<ul class="tiles">${found.map(tile)}</ul>`;
    return search ? empty("No agent matches", "Try fewer letters.") : empty("No agents", "Define one in the registry.");
  });
  return html`<div class="stack">
    <h1>Agents</h1>
    <div class="filters" role="search">${textField("Search", search, setSearch, { type: "search", placeholder: "Name, description or tool" })}</div>
    ${tiles}
  </div>`;
}
