/** @import { Accepted, Envelope } from "../types.d.ts" */
import { useState } from "preact/hooks";
import { api } from "../api/calls.js";
import { titleOf } from "../approvals/kinds.js";
import { cost, count, duration, exactTime, moment } from "../ui/format.js";
import { useLoad, useSubmit } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { hasRole, useIdentity } from "../ui/identity.js";
import { badge, card, chips, facts, folded, loaded, notice, part, refusal } from "../ui/parts.js";
import { linkTo } from "../ui/router.js";
import { block, code, line } from "../ui/text.js";

const MAX_NOTICES = 10;
/** The cure comes last in a failure's message. */
const FAILURE_CHARACTERS = 4000;

/** @param {{ run: Envelope, onCancelled: () => void }} props */
function Cancel({ run, onCancelled }) {
  const [isAsking, setAsking] = useState(false);
  const form = useSubmit(() => api.cancel(run.invocation_id).then(onCancelled));
  if (!hasRole(useIdentity(), "invoker") || run.ended_at) return null;
  return html`<form class="chips" onSubmit=${form.submit}>
    ${refusal(form.error)}
    <button type="button" onClick=${() => setAsking(!isAsking)}>${isAsking ? "Keep it" : "Cancel run"}</button>
    ${isAsking && html`<button class="danger" aria-busy=${form.isBusy}>Cancel for good</button>`}
  </form>`;
}

/** @param {Envelope} run @param {() => void} onCancelled */
export function heading(run, onCancelled) {
  return html`<header class="heading">
    <div>
      <div class="chips"><h1>${line(run.invocation_id)}</h1><span role="status" aria-label="Status">${badge(run.status)}</span></div>
      <p class="muted"><a href=${linkTo("agents", run.source.id)}>${line(run.source.id)}</a> · ${run.deployment_mode} · started ${moment(run.started_at)}</p>
    </div>
    ${h(Cancel, { run, onCancelled })}
  </header>`;
}

/**
 * What a reader should know before anything else.
 * @param {Envelope} run
 */
export function alerts({ approvals, failure, warnings }) {
  const waits = approvals.slice(0, MAX_NOTICES).map((approval) =>
    notice(
      "wait",
      html`<span><b>${line(titleOf(approval))}</b> is waiting: ${line(approval.reason)}</span>
      <a class="button small" href=${linkTo("approvals", approval.approval_id)}>Review</a>`,
    ),
  );
  return [
    waits,
    approvals.length > MAX_NOTICES && notice("wait", `${approvals.length - MAX_NOTICES} more are waiting.`),
    failure && notice("bad", html`<span>${code(failure.code)} ${line(failure.message, FAILURE_CHARACTERS)}</span>`),
    warnings.slice(0, MAX_NOTICES).map((warning) => notice("plain", line(warning))),
  ];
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

/** @param {Envelope} run @param {Accepted | undefined} accepted */
export function exchange(run, accepted) {
  const input = accepted && !accepted.from && part("Input", block(accepted.input));
  const output = run.status === "succeeded" && part("Output", block(run.output));
  return (input || output) && html`<div class="card stack exchange">${input}${output}</div>`;
}

/**
 * Checked when the run's status changes, not at every step: it reads the whole log.
 * @param {{ run: Envelope }} props
 */
function ChainCheck({ run }) {
  const audit = useLoad(() => api.audit(run.invocation_id), { revision: run.status });
  return loaded(audit, ({ valid, first_bad_seq: seq }) =>
    valid
      ? notice("good", "The audit chain is intact.")
      : notice(
          "bad",
          `The audit chain is broken${seq === undefined ? "" : ` at event ${seq}`}: the record has been changed.`,
        ),
  );
}

/** @param {Envelope} run @param {Accepted | undefined} accepted */
export function record(run, accepted) {
  const { trace_url: url, correlation_id, metadata } = run;
  const original = accepted?.from?.invocation_id;
  const hasLink = url !== null && /^https?:\/\//i.test(url);
  return card(
    "Record",
    html`<div class="stack">
    ${h(ChainCheck, { run })}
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
    ${Object.keys(metadata).length > 0 && folded("Metadata", block(metadata))}
  </div>`,
  );
}
