/** @import { CheckpointDetail, Envelope, Invocation, JsonObject, RunProps } from "../types.d.ts" */
import { useState } from "preact/hooks";
import { api, newId } from "../api/calls.js";
import { ApiError } from "../api/request.js";
import { areaField, errorLine, readObject } from "../ui/fields.js";
import { useDraft, useLoad, useSubmit } from "../ui/hooks.js";
import { h, html } from "../ui/html.js";
import { lacking, useIdentity } from "../ui/identity.js";
import { chips, facts, loaded, notice, part, refusal } from "../ui/parts.js";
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

/**
 * The ways in which a fork does not do what it seems to.
 * @param {CheckpointDetail} checkpoint
 * @param {JsonObject} update
 */
function forkWarnings({ step, next }, update) {
  return [
    next.length === 0 &&
      "No step is left after this checkpoint. The fork will end at once with the old answer, or with one that you type here. Choose an earlier checkpoint to have the agent work again.",
    "input" in update &&
      step >= 0 &&
      "The input has already been read by this step, so a new one may change nothing. Fork from the checkpoint “Input”, or add to the messages.",
    "output" in update &&
      "An output that you type may become the fork's answer. It will be marked as typed, not as the agent's.",
  ].map((warning) => warning && notice("wait", warning));
}

/** @param {{ run: Envelope, checkpoint: CheckpointDetail }} props */
function ForkForm({ run, checkpoint }) {
  // The id is made once, so that sending again after a lost answer joins the same fork.
  const [id] = useState(() => newId("fork"));
  const [{ text }, change, forget] = useDraft(`fork/${checkpoint.checkpoint_id}`, { text: "{}" });
  const { value: state = {}, error } = readObject(text.trim() || "{}");
  const form = useSubmit(async () => {
    await api.invoke(await forkOf(run, id, checkpoint.checkpoint_id, state));
    forget();
    go(linkTo("runs", id));
  });
  return html`<form class="card stack" onSubmit=${form.submit}>
    <p class="muted">A fork is a new run that starts from this state. The original is untouched, and every call that is not a read needs approval.</p>
    ${areaField("State update, put through the graph's reducers", text, (next) => change({ text: next }), { class: "mono", "aria-invalid": Boolean(error) })}
    ${errorLine(error)}${forkWarnings(checkpoint, state)}${refusal(form.error)}
    <button class="primary" disabled=${Boolean(error)} aria-busy=${form.isBusy}>Fork from here</button>
  </form>`;
}

/** @param {RunProps & { id: string }} props */
export function Checkpoint({ run, id }) {
  const barred = lacking(useIdentity(), "fork a run", "invoker");
  const checkpoint = useLoad(() => api.checkpoint(run.invocation_id, id));
  return loaded(checkpoint, (found) => [
    facts({
      Step: found.step,
      Next: found.next.length > 0 ? chips(found.next) : "Nothing",
      Id: html`<span class="hash">${id}</span>`,
    }),
    barred ?? h(ForkForm, { run, checkpoint: found }),
    part("State", block(found.state)),
  ]);
}
