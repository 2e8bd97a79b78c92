/** @import { Envelope, Invocation, JsonObject, RunProps } from "../types.d.ts" */
import { useState } from "preact/hooks";
import { api, newId } from "../api/calls.js";
import { ApiError } from "../api/request.js";
import { areaField, faultLine, readObject } from "../ui/fields.js";
import { useLoad, useSubmit } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { lacking, useIdentity } from "../ui/identity.js";
import { chips, facts, loaded, part, refusal } from "../ui/parts.js";
import { go, linkTo } from "../ui/router.js";
import { block } from "../ui/text.js";

/**
 * Repeats what the original was allowed, and nothing more. It joins no thread, and its gates carry over by themselves.
 * @param {Envelope} run @param {string} id @param {string} checkpointId @param {JsonObject} state @returns {Promise<Invocation>}
 */
async function forkOf({ invocation_id: original }, id, checkpointId, state) {
  const accepted = await api.accepted(original);
  if (!accepted?.agent_id) throw new ApiError("erased", "This run has been erased, so it cannot be forked.");
  const { correlation_id, agent_id, execution_pattern, deployment_mode, active_tool_set, input } = accepted;
  const { agent_roles, limits, metadata } = accepted;
  return {
    invocation_id: id,
    causation_id: original,
    ...{ correlation_id, agent_id, execution_pattern, deployment_mode, active_tool_set, input },
    ...{ agent_roles, limits, metadata },
    from: { invocation_id: original, checkpoint_id: checkpointId, state },
  };
}

/** @param {{ run: Envelope, checkpointId: string }} props */
function ForkForm({ run, checkpointId }) {
  // Made once, so that sending again after a lost answer joins the same fork.
  const [id] = useState(() => newId("fork"));
  const [draft, setDraft] = useState("{}");
  const { value: state = {}, fault } = readObject(draft.trim() || "{}");
  const form = useSubmit(async () => {
    await api.invoke(await forkOf(run, id, checkpointId, state));
    go(linkTo("runs", id));
  });
  return html`<form class="card stack" onSubmit=${form.submit}>
    <p class="muted">A fork is a new run that starts from this state. The original is untouched, and every call that is not a read needs approval.</p>
    ${areaField("State update, put through the graph's reducers", draft, setDraft, { class: "mono", "aria-invalid": Boolean(fault) })}
    ${faultLine(fault)}${refusal(form.error)}
    <button class="primary" disabled=${Boolean(fault)} aria-busy=${form.isBusy}>Fork from here</button>
  </form>`;
}

/** @param {RunProps & { id: string }} props */
export function Checkpoint({ run, id }) {
  const barred = lacking(useIdentity(), "fork a run", "invoker");
  const checkpoint = useLoad(() => api.checkpoint(run.invocation_id, id));
  return loaded(checkpoint, ({ step, next, state }) => [
    facts({ Step: step, Next: next.length > 0 ? chips(next) : "Nothing", Id: html`<span class="hash">${id}</span>` }),
    barred ?? h(ForkForm, { run, checkpointId: id }),
    part("State", block(state)),
  ]);
}
