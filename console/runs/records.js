/** @import { Delivery, RunProps } from "../types.d.ts" */
import { api } from "../api/calls.js";
import { cost, count, duration, exactTime, moment, plural, stepName, UNKNOWN } from "../ui/format.js";
import { POLL_MS, usePages } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { badge, chips, empty, folded, paged, table } from "../ui/parts.js";
import { linkWith } from "../ui/router.js";
import { code, line } from "../ui/text.js";
import { summaryOf } from "../ui/value.js";
import { RetryDelivery } from "./retry-delivery.js";

/** @param {RunProps} props */
export function ToolCalls({ run, route, revision }) {
  const list = usePages((cursor) => api.toolCalls(run.invocation_id, cursor), { revision });
  return paged(list, empty("No tool calls", "This run has asked for no tool."), (calls) =>
    table(calls, {
      Tool: (call) =>
        html`<a class="row-link" href=${linkWith(route, { tool_call: call.call_id })}>${line(call.tool)}</a>`,
      Status: (call) => badge(call.status),
      Arguments: (call) => summaryOf(call.arguments),
      Attempts: (call) => call.attempts,
    }),
  );
}

/** @param {RunProps} props */
export function ModelCalls({ run, route, revision }) {
  const list = usePages((cursor) => api.modelCalls(run.invocation_id, cursor), { revision });
  return paged(list, empty("No model calls", "This run has asked no model."), (calls) =>
    table(calls, {
      Model: (call) =>
        html`<a class="row-link" href=${linkWith(route, { model_call: call.id })}>${line(call.binding?.model ?? call.model)}</a>`,
      Status: (call) => badge(call.status),
      Asked: (call) => `+${duration(run.started_at, call.requested_at)}`,
      Agent: (call) => line(call.agent_id),
      "Tokens in": (call) => count(call.usage?.input_tokens),
      "Tokens out": (call) => count(call.usage?.output_tokens),
      Cost: (call) => cost(call.usage?.cost_usd),
    }),
  );
}

/** @param {RunProps} props */
export function Checkpoints({ run, route, revision }) {
  const list = usePages((cursor) => api.checkpoints(run.invocation_id, cursor), { revision });
  return paged(list, empty("No checkpoints", "None has been stored for this run yet."), (checkpoints) =>
    table(checkpoints, {
      Checkpoint: ({ checkpoint_id, step }) =>
        html`<a class="row-link" href=${linkWith(route, { checkpoint: checkpoint_id })}>${stepName(step)}</a>`,
      Next: ({ next }) => (next.length > 0 ? chips(next) : html`<span class="muted">Nothing</span>`),
      Id: ({ checkpoint_id }) => html`<span class="hash">${checkpoint_id}</span>`,
    }),
  );
}

/** @param {Delivery["last_answer"]} answer */
const answerOf = (answer) => (answer ? line(answer.error ?? `HTTP ${answer.status}`) : UNKNOWN);

/** @param {Delivery} delivery */
function attemptsOf({ attempts, history, next_attempt_at: next }) {
  const tries = history.map((answer) => html`<p><small>${exactTime(answer.at)}: ${answerOf(answer)}</small></p>`);
  return [
    tries.length > 0 ? folded(plural(attempts, "attempt"), tries) : "None yet",
    next && html`<p><small>Next ${moment(next)}</small></p>`,
  ];
}

/**
 * Polled, since deliveries go on after the log has ended.
 * @param {RunProps} props
 */
export function Deliveries({ run, revision }) {
  const list = usePages((cursor) => api.deliveries(run.invocation_id, cursor), { revision, pollMs: POLL_MS });
  return paged(list, empty("No deliveries", "This run has sent no callback or webhook."), (deliveries) =>
    table(deliveries, {
      Event: ({ type }) => code(type),
      Status: (delivery) =>
        html`<div class="chips">${badge(delivery.status)}${h(RetryDelivery, { invocationId: run.invocation_id, delivery, onRetried: list.reload })}</div>`,
      To: ({ target }) => line(target),
      "Last answer": ({ last_answer }) => answerOf(last_answer),
      Attempts: attemptsOf,
    }),
  );
}
