/** @import { AgentDetail, JsonObject, Route } from "../types.d.ts" */
import { api } from "../api/calls.js";
import { isObject } from "../api/json.js";
import { period } from "../ui/format.js";
import { GraphPicture } from "../ui/graph.js";
import { useLoad } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { lacking, useIdentity } from "../ui/identity.js";
import { badge, card, chips, empty, facts, folded, loaded, notice, table } from "../ui/parts.js";
import { linkTo } from "../ui/router.js";
import { block, code, line } from "../ui/text.js";
import { TryForm } from "./try-form.js";

/** @param {JsonObject} rule One of `rules`, or an `approval` with a condition. */
function ruleInWords({ when, count, over, window_ms: ms, per, deny }) {
  const span = typeof ms === "number" ? `within ${period(ms)}` : "in one run";
  const total =
    count && html`${code(String(count))} totals over ${over} ${span}${per && html` for one ${code(String(per))}`}`;
  return html`<p>${deny ? "Denied when" : "When"} ${when && code(String(when))}${when && total && " and "}${total}</p>`;
}

/** @param {AgentDetail} agent */
function gates({ gates: all }) {
  if (all.length === 0) return empty("No tools", "Neither this agent nor any below it may call one.");
  return table(all, {
    Tool: ({ tool }) => html`<strong>${line(tool)}</strong>`,
    Effect: ({ effect, untrusted }) =>
      html`<span class="chips">${badge(effect)}${untrusted && badge("untrusted")}</span>`,
    "Needs approval": (gate) => {
      const rules = [gate.approval, ...("rules" in gate && Array.isArray(gate.rules) ? gate.rules : [])].filter(
        isObject,
      );
      if (gate.approval !== "always" && rules.length === 0) return html`<span class="muted">No approval setting</span>`;
      return [gate.approval === "always" && html`<p>Always</p>`, rules.map(ruleInWords)];
    },
  });
}

/** @param {AgentDetail} agent */
function unavailableTools({ gates: all }) {
  const tools = all.filter((gate) => "available" in gate && gate.available === false).map(({ tool }) => tool);
  return (
    tools.length > 0 &&
    notice(
      "wait",
      html`<b>Unavailable in this deployment:</b> ${chips(tools)}. Every call is refused until the tool's URL or command is set.`,
    )
  );
}

/** @param {AgentDetail} agent */
function definition({ definition: defined, sub_agents: below, version }) {
  const { model, escalation_path: escalation, limits, prompt } = defined;
  const links = Object.keys(below).map((id) => html`<a href=${linkTo("agents", id)}>${line(id)}</a>`);
  const bounds = Object.entries(isObject(limits) ? limits : {}).map(([name, value]) => code(`${name} ${value}`));
  return html`<div class="stack">
    ${facts({
      Model: line(String(model)),
      "Sub-agents": links.length > 0 && html`<span class="chips">${links}</span>`,
      Escalation: escalation && line(String(escalation)),
      Limits: bounds.length > 0 ? html`<span class="chips">${bounds}</span>` : "The defaults",
      Version: html`<span class="hash">${version}</span>`,
    })}
    <div>${prompt && folded("Prompt", block(prompt))}${folded("Whole definition", block(defined))}</div>
  </div>`;
}

/** @param {{ route: Route }} props */
export function Agent({ route }) {
  const barred = lacking(useIdentity(), "start a run", "invoker");
  const { version } = route.query;
  const detail = useLoad(() => api.agent(route.id, version), { subject: version });
  const agents = useLoad(api.agents).value;
  const today = agents?.items.find(({ agent_id }) => agent_id === route.id);
  const isCurrent = !version || today?.version === version;
  const earlier = notice("wait", [
    html`<span><b>This is an earlier version,</b> as a run used it. The agent has since been ${today ? "changed" : "removed"}.</span>`,
    today && html`<a class="button small" href=${linkTo("agents", route.id)}>See today's</a>`,
  ]);
  /** @param {AgentDetail} agent */
  const show = (agent) => html`
    <header class="heading">
      <div>
        <div class="chips"><h1>${line(agent.agent_id)}</h1><span class="badge plain">${agent.execution_pattern}</span></div>
        <p class="muted">${line(agent.description)}</p>
      </div>
      <a class="button" href=${linkTo("runs", "", { agent_id: agent.agent_id })}>Its runs</a>
    </header>
    ${agents && !isCurrent && earlier}${isCurrent && unavailableTools(agent)}
    <div class="columns">
      <div class="stack">
        <section class="card flush"><h2>Tools and gates</h2>${gates(agent)}</section>
        ${isCurrent && card("Try it", barred ?? h(TryForm, { agent }))}
      </div>
      <div class="stack">${card("Topology", h(GraphPicture, { topology: agent.graph }))}${card("Definition", definition(agent))}</div>
    </div>`;
  const gone =
    detail.error?.code === "agent_not_found" &&
    empty("This agent is not here", "Check its id. It may have been taken out of the registry.");
  return html`<div class="stack"><a class="back" href=${linkTo("agents")}>← Agents</a>${gone || loaded(detail, show)}</div>`;
}
