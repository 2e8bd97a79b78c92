/** @import { Route } from "./types.d.ts" */
import { useEffect, useErrorBoundary, useRef, useState } from "preact/hooks";
import { Agent } from "./agents/agent.js";
import { AgentList } from "./agents/list.js";
import { api } from "./api/calls.js";
import { Inbox } from "./approvals/inbox.js";
import { RunList } from "./runs/list.js";
import { Run } from "./runs/run.js";
import { inWords } from "./ui/format.js";
import { POLL_MS, useLoad } from "./ui/hooks.js";
import { h, html } from "./ui/html.js";
import { hasRole, useIdentity } from "./ui/identity.js";
import { empty, notice, tabs } from "./ui/parts.js";
import { linkTo, useRoute } from "./ui/router.js";
import { line } from "./ui/text.js";

const SECTIONS = ["approvals", "runs", "agents"];

/** @param {{ route: Route, onDecided: () => void }} props */
function Screen({ route, onDecided }) {
  const [fault] = useErrorBoundary((error) => reportError(error));
  const { section, id } = route;
  if (fault) return notice("bad", "The console could not draw this page. Reload to try again.");
  if (section === "approvals") return h(Inbox, { route, onDecided });
  if (section === "runs") return id ? h(Run, { key: id, route }) : h(RunList, { route });
  if (section === "agents") return id ? h(Agent, { key: id, route }) : h(AgentList, null);
  return empty("There is no such page", "Choose one from the bar above.");
}

/** @param {{ signOut: () => void }} props */
export function Shell({ signOut }) {
  const identity = useIdentity();
  const seesInbox = hasRole(identity, "approver", "auditor");
  const asked = useRoute();
  const route = { ...asked, section: asked.section || (seesInbox ? "approvals" : "runs") };
  const [decisions, setDecisions] = useState(0);
  const { value: pending } = useLoad(async () => (seesInbox ? api.approvals({ status: "pending" }) : undefined), {
    revision: `${decisions}/${route.section}`,
    pollMs: POLL_MS,
  });
  const waiting = pending?.items.length ? `${pending.items.length}${pending.next_cursor ? "+" : ""}` : "";
  const main = useRef(/** @type {HTMLElement | null} */ (null));
  useEffect(() => {
    document.title = `${waiting && `(${waiting}) `}${inWords(route.section)} · Synedrix console`;
  }, [waiting, route.section]);
  useEffect(() => {
    scrollTo(0, 0);
    // The link that was followed is gone, and focus with it.
    if (document.activeElement === document.body) main.current?.focus({ preventScroll: true });
  }, [route.section, route.id]);
  const sections = SECTIONS.map((section) => ({
    name: [inWords(section), section === "approvals" && waiting && html`<span class="count">${waiting}</span>`],
    link: linkTo(section),
    isCurrent: section === route.section,
  }));
  const key =
    identity.key !== null &&
    html`
    <span title="Tenant ${identity.tenant}. Roles: ${identity.roles.join(", ")}.">${line(identity.key)}</span>
    <button type="button" class="small" onClick=${signOut}>Change key</button>`;
  return html`
    <button type="button" class="skip" onClick=${() => main.current?.focus()}>Skip to content</button>
    <header class="bar">
      <a class="brand" href="#/"><img src="icon.svg" alt="" width="24" height="24" />Synedrix</a>
      ${tabs("Sections", sections)}
      <div class="who">${key || "No key needed"}</div>
    </header>
    <main ref=${main} tabindex="-1">${h(Screen, { key: route.section, route, onDecided: () => setDecisions(decisions + 1) })}</main>`;
}
