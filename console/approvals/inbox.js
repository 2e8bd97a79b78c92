/** @import { Route } from "../types.d.ts" */
import { useEffect } from "preact/hooks";
import { h, html } from "../ui/html.js";
import { lacking, useIdentity } from "../ui/identity.js";
import { empty } from "../ui/parts.js";
import { linkTo } from "../ui/router.js";
import { Stepper, useSteps } from "../ui/stepper.js";
import { ApprovalView } from "./approval.js";
import { Queue, QueueFilters, useQueue } from "./queue.js";

/** @param {{ route: Route, revision: number, onChange: () => void }} props */
export function Inbox({ route, revision, onChange }) {
  const barred = lacking(useIdentity(), "list approvals", "approver", "auditor");
  const queue = useQueue(route, revision, !barred);
  const linkOf = (/** @type {string} */ id) => linkTo("approvals", id, route.query);
  const links = queue.items.map(({ approval_id }) => linkOf(approval_id));
  const steps = useSteps(links, linkOf(route.id), queue.list.more);
  // A link may lead to an approval that is newer than the queue and its count.
  useEffect(() => void (route.id && queue.list.value && !steps.position && onChange()), [route.id]);
  // The open approval takes the focus, so that the queue does not lie between the keyboard and the decision.
  const chosen = route.id
    ? html`<div class="stack">
      ${h(Stepper, { ...steps, list: linkOf(""), name: "Approvals", total: queue.total })}
      <section class="stack" aria-label="Approval" tabindex="-1" data-start>
        ${h(ApprovalView, { key: route.id, id: route.id, next: steps.next, onChange })}
      </section>
    </div>`
    : html`<div class="stack">${!barred && empty("Choose an approval", "Then j and k go to the next and the previous, and u back to the list.")}</div>`;
  return html`<div class="inbox ${route.id ? "has-choice" : ""}">
    <div class="stack"><h1>Approvals</h1>${barred ?? [h(QueueFilters, { route }), h(Queue, { route, queue })]}</div>
    ${chosen}
  </div>`;
}
