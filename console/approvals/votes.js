/** @import { Approval, Escalation, Vote } from "../types.d.ts" */
import { exactTime, listed, moment } from "../ui/format.js";
import { html } from "../ui/html.js";
import { badge, facts } from "../ui/parts.js";
import { block, line } from "../ui/text.js";
import { needsNamedPeople, peopleOf, stillNeeded } from "./people.js";

export const VOTED = { approve: "approved", edit: "edited", reject: "rejected", resolve: "resolved" };

/** @param {Vote} vote */
const voteRow = ({ person, decision, comment, time }) => html`<li>
  <span class="chips"><b>${line(person ?? "Someone")}</b>${badge(VOTED[decision])}<small>${moment(time)}</small></span>
  ${comment && block(comment)}
</li>`;

/** @param {Escalation} escalation */
function escalationRow({ approvers, to, at, escalated }) {
  const who = line(`${peopleOf(to, to.quorum)} can ${escalated ? "now" : "then"} decide in place of ${approvers}.`);
  return html`<li>${escalated ? "Escalated" : "Escalates"} ${moment(at)} (${exactTime(at)}): ${who}</li>`;
}

/**
 * Who asked, who has voted and who is still needed. An approval that any one approver can decide for nobody in
 * particular has nothing to show here.
 * @param {Approval} approval
 */
export function people(approval) {
  const { requested_by: requester, needs, votes, escalations = [], status } = approval;
  if (!requester && !needsNamedPeople(approval)) return undefined;
  const isPending = status === "pending";
  const steps = escalations.filter(({ escalated }) => escalated || isPending);
  return html`<section class="card people" aria-label="People">
    ${facts({
      "Asked by": requester && line(requester),
      Needs: line(listed(needs.map((need) => peopleOf(need, need.quorum)))),
      Votes: votes.length > 0 ? html`<ul>${votes.map(voteRow)}</ul>` : "None",
      "Still needed": isPending && votes.length > 0 && html`<b>${line(stillNeeded(approval))}</b>`,
      Escalation: steps.length > 0 && html`<ul>${steps.map(escalationRow)}</ul>`,
    })}
  </section>`;
}
