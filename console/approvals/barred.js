/** @import { Approval, Identity } from "../types.d.ts" */
import { html } from "../ui/html.js";
import { lacking } from "../ui/identity.js";
import { notice } from "../ui/parts.js";
import { line } from "../ui/text.js";
import { fitsSomeNeed, groupsAsked, isSameName } from "./people.js";

/**
 * Says why the caller cannot decide an approval, or gives nothing if they can.
 * @param {Approval} approval @param {Identity} identity @param {string | null | undefined} invokedBy
 */
export function whyBarred(approval, identity, invokedBy) {
  const { key, person, gateway, groups = [] } = identity;
  const noRole = lacking(identity, "decide approvals", "approver");
  if (noRole || key === null) return noRole;
  const [who, it] = person ? ["You", "you"] : [html`The key <b>${line(key)}</b>`, "it"];
  const remedy = person ? "Someone else must." : "Ask another reviewer, or change key.";
  const deed = isSameName(key, invokedBy)
    ? "started"
    : !gateway && isSameName(key, approval.requested_by) && "asked for";
  if (deed) return notice("info", html`${who} ${deed} this run, so ${it} cannot decide its approvals. ${remedy}`);
  if (gateway || fitsSomeNeed(approval, groups)) return undefined;
  const own = groups.length > 0 ? line(groups.join(", ")) : "no group";
  const asked = line(groupsAsked(approval).join(" or "));
  return notice("info", html`Only a member of ${asked} can decide this. ${who} ${person ? "are" : "is"} in ${own}.`);
}
