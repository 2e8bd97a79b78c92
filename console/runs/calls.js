/** @import { ModelCallDetail, Route, RunProps, ToolCallDetail } from "../types.d.ts" */
import { api } from "../api/calls.js";
import { outcome } from "../approvals/outcome.js";
import { conversation } from "../ui/conversation.js";
import { cost, count, exactTime, plural } from "../ui/format.js";
import { useLoad } from "../ui/hooks.js";
import { html } from "../ui/html.js";
import { badge, facts, folded, loaded, notice, part } from "../ui/parts.js";
import { linkTo, linkWith } from "../ui/router.js";
import { block, code, line } from "../ui/text.js";

const DEFECTS = new Map([
  ["empty", "The reply was empty."],
  ["cut_off", "The reply was cut off before its end."],
  ["filtered", "The model server's content filter stopped the reply."],
  ["call_as_text", "The model wrote a tool call as text, so nothing ran."],
]);

/** @param {ToolCallDetail} call @param {Route} route */
function toolCall(call, route) {
  /** @param {string | undefined} id @param {string} text */
  const callLink = (id, text) => id && html`<a href=${linkWith(route, { tool_call: id })}>${text}</a>`;
  const approvals = call.approvals.map((approval) =>
    approval.status === "pending"
      ? notice("wait", html`<a href=${linkTo("approvals", approval.approval_id)}>Waiting for a decision</a>`)
      : outcome(approval),
  );
  return [
    facts({
      Tool: code(call.tool),
      Status: badge(call.status),
      Agent: line(call.agent_id),
      "Not sent because": call.reason && line(call.reason),
      "Same as": callLink(call.same_as, "An earlier call, whose status this is"),
      "Preview of": callLink(call.preview_of, "The call that it was read for"),
      Effect: call.effect,
      Attempts: call.attempts,
      Asked: exactTime(call.requested_at),
      "Call id": html`<span class="hash">${call.call_id}</span>`,
    }),
    part("Arguments", block(call.arguments ?? "They were not a valid JSON object.")),
    approvals,
    call.result !== null && part("What the model was told", block(call.result)),
    part("What the model had been sent", conversation(call.context.messages)),
  ];
}

/** @param {ModelCallDetail} call */
function modelCall({ binding, usage, reply, failure, tools, ...call }) {
  const offered = tools.map(({ name, description, parameters }) =>
    folded(code(name), [block(description), block(parameters)]),
  );
  return [
    facts({
      Model: line(binding ? `${binding.model} (${call.model})` : call.model),
      Status: badge(call.status),
      Agent: line(call.agent_id),
      "Served by": binding && line(`${binding.origin}, ${binding.locality}`),
      Tokens: usage && `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`,
      Cost: usage && cost(usage.cost_usd),
      Asked: exactTime(call.requested_at),
      "Finish reason": reply?.finish_reason && line(reply.finish_reason),
    }),
    failure && notice("bad", line(`${failure.code}: ${failure.message}`)),
    reply?.defect && notice("wait", DEFECTS.get(reply.defect) ?? line(reply.defect)),
    reply &&
      (reply.reasoning || reply.content || reply.calls.length > 0) &&
      part("Reply", [
        reply.reasoning && folded("Reasoning", block(reply.reasoning)),
        reply.content && block(reply.content),
        reply.calls.map(({ name, arguments: args, fault }) => [
          html`<p class="muted">Calls ${code(name)}</p>`,
          block(fault ?? args),
        ]),
      ]),
    part("What the model had been sent", conversation(call.messages)),
    part(`${plural(tools.length, "tool")} offered`, offered),
  ];
}

/** @param {RunProps & { id: string }} props */
export function ToolCall({ run, route, id, revision }) {
  return loaded(
    useLoad(() => api.toolCall(run.invocation_id, id), { revision }),
    (call) => toolCall(call, route),
  );
}

/** @param {RunProps & { id: string }} props */
export function ModelCall({ run, id, revision }) {
  return loaded(
    useLoad(() => api.modelCall(run.invocation_id, id), { revision }),
    modelCall,
  );
}
