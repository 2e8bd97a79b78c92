/** @import { Invocation } from "../types.d.ts" */
import { api } from "../api/calls.js";
import { isObject } from "../api/json.js";
import { diff } from "./diff.js";
import { stepName } from "./format.js";
import { useLoad } from "./hooks.js";
import { html } from "./html.js";
import { part } from "./parts.js";
import { linkTo } from "./router.js";
import { block, code, line } from "./text.js";

/**
 * Where a fork left its original, who made it and what they changed. The original may be erased or closed to this key,
 * and then only the update is shown.
 * @param {{ from: NonNullable<Invocation["from"]>, by: string | null }} props
 */
export function ForkOrigin({ from: { invocation_id: original, checkpoint_id: checkpoint, state: update = {} }, by }) {
  const { value: start } = useLoad(() => api.checkpoint(original, checkpoint));
  const changes = Object.entries(update).map(([name, value]) => {
    const before = isObject(start?.state) ? start.state[name] : undefined;
    // A reducer may add a list or an object to the old one, so only a plain value is shown as replacing it.
    const replaces = before !== undefined && before !== null && typeof before !== "object";
    return part(html`Typed into ${code(name)}`, replaces ? diff(before, value) : block(value));
  });
  return html`<section class="notice info stack" aria-label="Fork">
    <p>
      <b>This run is a fork</b> of <a href=${linkTo("runs", original)}>${line(original)}</a>, from${" "}
      <a href=${linkTo("runs", original, { tab: "checkpoints", checkpoint })}>${start ? stepName(start.step).toLowerCase() : "a checkpoint"}</a>${by && html`, made with the key <b>${line(by)}</b>`}.
      ${changes.length === 0 && " Its state was not changed."}
    </p>
    ${changes}
  </section>`;
}
