/** @import { Accepted, Audit, Envelope, LogEvent, View } from "../types.d.ts" */
/** @import { Loading } from "../ui/hooks.js" */
import { isObject, isSameJson } from "../api/json.js";
import { verdict } from "../approvals/outcome.js";
import { attachments } from "../ui/attachments.js";
import { cost, count, duration, exactTime, moment } from "../ui/format.js";
import { html } from "../ui/html.js";
import { badge, card, chips, facts, folded, loaded, notice, part } from "../ui/parts.js";
import { linkTo } from "../ui/router.js";
import { block, line } from "../ui/text.js";
import { untrustedInput } from "../ui/untrusted-input.js";

/** @param {Envelope} run @param {View} controls */
export function heading(run, controls) {
  const { id, version } = run.source;
  return html`<header class="heading">
    <div>
      <div class="chips"><h1>${line(run.invocation_id)}</h1><span role="status" aria-label="Status">${badge(run.status)}</span></div>
      <p class="muted"><a href=${linkTo("agents", id, { version })}>${line(id)}</a> · ${run.deployment_mode} · started ${moment(run.started_at)}</p>
    </div>
    ${controls}
  </header>`;
}

/** @param {Envelope} run */
export function usage({ usage: used, started_at, ended_at }) {
  const figures = {
    "Model calls": count(used.model_calls),
    "Tool calls": count(used.tool_calls),
    "Tokens in": count(used.input_tokens),
    "Tokens out": count(used.output_tokens),
    Cost: cost(used.cost_usd),
    Took: duration(started_at, ended_at),
  };
  return html`<dl class="card figures">${Object.entries(figures).map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;
}

/** @param {unknown} whole @param {unknown} piece @returns {boolean} */
function contains(whole, piece) {
  const members = Array.isArray(whole) || isObject(whole) ? Object.values(whole) : [];
  return isSameJson(whole, piece) || members.some((member) => contains(member, piece));
}

/**
 * Says so where the output is not the agent's own work in this run.
 * @param {Envelope} run @param {Accepted | undefined} accepted @param {LogEvent[]} events
 */
function authorOfOutput({ output }, accepted, events) {
  for (const { type, data } of events)
    if (type === "approval.closed" && data.kind === "output" && data.status === "edited")
      return `A person wrote this, not the agent. ${verdict(data)}.`;
  if (!accepted?.from) return undefined;
  const typed = Object.values(accepted.from.state ?? {});
  if (typed.some((value) => contains(value, output)))
    return "This was typed into the fork. The agent did not write it.";
  if (events.some(({ type }) => type === "node.started")) return undefined;
  return `No step ran in this fork. This comes from the original's state${typed.length > 0 ? " and what was typed into it" : ""}.`;
}

/** @param {Envelope} run @param {Accepted | undefined} accepted @param {LogEvent[]} events The whole log so far. */
export function exchange(run, accepted, events) {
  const input = accepted &&
    !accepted.from && [part("Input", block(accepted.input)), untrustedInput(accepted), attachments(accepted)];
  const author = authorOfOutput(run, accepted, events);
  const output =
    run.status === "succeeded" && part("Output", [author && notice("wait", line(author)), block(run.output)]);
  return (
    (input || output) &&
    html`<section class="card stack exchange" aria-label="Input and output" tabindex="0">${input}${output}</section>`
  );
}

/** @param {Envelope} run @param {Accepted | undefined} accepted @param {Loading<Audit | undefined>} audit */
export function record(run, accepted, audit) {
  const { trace_url: url, correlation_id, metadata } = run;
  const original = accepted?.from?.invocation_id;
  const hasLink = url !== null && /^https?:\/\//i.test(url);
  return card(
    "Record",
    html`<div class="stack">
    ${loaded(audit, (check) => check?.valid && notice("good", "The audit chain is intact."))}
    ${facts({
      "Fork of": original && html`<a href=${linkTo("runs", original)}>${line(original)}</a>`,
      Correlation: html`<a href=${linkTo("runs", "", { correlation_id })}>${line(correlation_id)}</a>`,
      Causation: run.causation_id && line(run.causation_id),
      Thread: run.thread_id && line(run.thread_id),
      "Tool set": accepted && (accepted.active_tool_set.length > 0 ? chips(accepted.active_tool_set) : "Empty"),
      Started: exactTime(run.started_at),
      Trace: hasLink
        ? html`<a href=${url} target="_blank" rel="noreferrer">Open in Langfuse ↗</a>`
        : html`<span class="hash">${run.trace_id}</span>`,
      "Chain head": html`<span class="hash">${run.audit_head}</span>`,
    })}
    ${run.receipt && folded("Signed receipt", html`<p class="hash">${run.receipt}</p>`)}
    ${Object.keys(metadata).length > 0 && folded("Metadata", block(metadata))}
  </div>`,
  );
}
