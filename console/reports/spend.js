/** @import { BudgetStatus, Route, Usage } from "../types.d.ts" */
import { api } from "../api/calls.js";
import { selectField } from "../ui/fields.js";
import { cost, count, period } from "../ui/format.js";
import { POLL_MS, usePages } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { lacking, useIdentity } from "../ui/identity.js";
import { badge, chips, empty, paged, table } from "../ui/parts.js";
import { linkWith, replace } from "../ui/router.js";
import { line } from "../ui/text.js";
import { daysAgo, periodFields, periodOf } from "./period.js";

/** Sums are dearer to read than lists, and change slowly. */
const SUM_POLL_MS = 6 * POLL_MS;
const FIRST_DAYS = 30;
const NEARLY_SPENT = 0.8;

/** @type {["agent_id" | "model" | "day", string][]} */
const GROUPS = [
  ["agent_id", "Agent"],
  ["model", "Model"],
  ["day", "Day"],
];

/** @param {string} name @param {number | null} spent @param {number} limit @param {(amount: number) => string} show */
function gauge(name, spent, limit, show) {
  if (spent === null)
    return html`<p class="field-error">The cost is not known, because a model has no price. Runs under this budget of ${show(limit)} fail.</p>`;
  return html`<div class="gauge">
    <span class="chips">${show(spent)} of ${show(limit)}${spent >= limit && badge("spent")}</span>
    <meter aria-label="Spent of ${name}" value=${spent} max=${limit} low=${limit * NEARLY_SPENT} high=${limit * 0.999} optimum="0"></meter>
  </div>`;
}

function Budgets() {
  const list = usePages((cursor) => api.budgets({ cursor }), { pollMs: SUM_POLL_MS });
  /** @param {BudgetStatus} budget */
  const gauges = ({ name, spent, max_cost_usd: usd, max_tokens: tokens }) => [
    usd !== null && gauge(name, spent.cost_usd, usd, cost),
    tokens !== null && gauge(name, spent.tokens, tokens, (amount) => `${count(amount)} tokens`),
  ];
  return paged(list, empty("No budgets", "The registry defines none."), (budgets) =>
    table(budgets, {
      Budget: ({ name }) => html`<strong>${line(name)}</strong>`,
      Agents: ({ agents }) => (agents ? chips(agents) : "All"),
      Window: ({ window_ms: ms }) => period(ms),
      Spent: gauges,
    }),
  );
}

/** @param {{ route: Route }} props */
function UsageTable({ route }) {
  const [group, heading] = GROUPS.find(([name]) => name === route.query.group_by) ?? ["agent_id", "Agent"];
  const days = { from: route.query.from ?? daysAgo(FIRST_DAYS - 1), to: route.query.to };
  const query = { group_by: group, ...periodOf(days) };
  const list = usePages((cursor) => api.usage({ ...query, cursor }), {
    subject: JSON.stringify(query),
    pollMs: SUM_POLL_MS,
  });
  /** @param {number | null} sum @param {(sum: number) => string} show */
  const known = (sum, show) => (sum === null ? html`<span class="muted">Not known</span>` : show(sum));
  /** @param {Usage[]} items */
  const rows = (items) =>
    table(items, {
      [heading]: (item) => html`<strong>${line(item[group] ?? "")}</strong>`,
      "Model calls": (item) => count(item.model_calls),
      "Tokens in": (item) => known(item.input_tokens, count),
      "Tokens out": (item) => known(item.output_tokens, count),
      Cost: (item) => known(item.cost_usd, cost),
    });
  return html`
    <div class="filters" role="search">
      ${selectField("Group by", group, (next) => replace(linkWith(route, { group_by: next })), GROUPS)}
      ${periodFields(route, days)}
    </div>
    <div class="card flush">${paged(list, empty("No usage", "No model answered in these days."), rows)}</div>`;
}

/** @param {{ route: Route }} props */
export function Spend({ route }) {
  const identity = useIdentity();
  return html`<div class="stack">
    <h1>Spend</h1>
    <h2>Budgets</h2>
    ${lacking(identity, "read budgets", "auditor", "admin") ?? html`<div class="card flush">${h(Budgets, null)}</div>`}
    <h2>Usage</h2>
    ${lacking(identity, "read usage", "auditor") ?? h(UsageTable, { route })}
  </div>`;
}
