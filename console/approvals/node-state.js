/** @import { Approval } from "../types.d.ts" */
import { api } from "../api/calls.js";
import { useLoad } from "../ui/hooks.js";
import { html } from "../ui/html.js";
import { loaded, part } from "../ui/parts.js";
import { linkTo } from "../ui/router.js";
import { fieldsOf } from "../ui/value.js";

/**
 * A run that waits is at its newest checkpoint. Afterwards the checkpoint is known only if no other led to the node.
 * @param {Approval} approval
 */
async function loadState({ invocation_id: run, node, status }) {
  const { items, next_cursor: more } = await api.checkpoints(run);
  const before = items.filter(({ next }) => next.includes(node ?? ""));
  const found = status === "pending" ? items[0] : before.length === 1 && !more && before[0];
  if (!found) return null;
  return { isOwn: before.includes(found), state: (await api.checkpoint(run, found.checkpoint_id)).state };
}

/**
 * The state on which a `node` approval lets the node run.
 * @param {{ approval: Approval }} props
 */
export function NodeState({ approval }) {
  const link = linkTo("runs", approval.invocation_id, { tab: "checkpoints" });
  return loaded(
    useLoad(() => loadState(approval)),
    (found) => {
      if (!found) return html`<p class="muted">The state is among <a href=${link}>the run's checkpoints</a>.</p>`;
      const title = found.isOwn
        ? "The state before this step"
        : "The state of the outer graph. The step is in an inner one";
      return part(title, fieldsOf(found.state));
    },
  );
}
