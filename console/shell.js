/** @import { Page, Role, Route, StopRecord } from "./types.d.ts" */
/** @import { Loading } from "./ui/hooks.js" */

import { useEffect, useErrorBoundary, useRef, useState } from "preact/hooks";
import { Agent } from "./agents/agent.js";
import { AgentList } from "./agents/list.js";
import { api } from "./api/calls.js";
import { Inbox } from "./approvals/inbox.js";
import { firstView, statusFilter } from "./approvals/queue.js";
import { Actions } from "./reports/actions.js";
import { Spend } from "./reports/spend.js";
import { RunList } from "./runs/list.js";
import { Run } from "./runs/run.js";
import { stopBanner } from "./stops/banner.js";
import { Stops } from "./stops/stops.js";
import { countOfTotal, inWords } from "./ui/format.js";
import { POLL_MS, useLoad } from "./ui/hooks.js";
import { h, html } from "./ui/html.js";
import { hasRole, useIdentity } from "./ui/identity.js";
import { empty, notice, tabs } from "./ui/parts.js";
import { usePlace } from "./ui/place.js";
import { linkTo, useRoute } from "./ui/router.js";
import { line } from "./ui/text.js";

/**
 * The bar offers a section to the roles that can read it, or to all if none is named. The first is the start page.
 * @type {[string, ...Role[]][]}
 */
const SECTIONS = [
  ["approvals", "approver", "auditor"],
  ["runs", "invoker", "auditor"],
  ["actions", "auditor"],
  ["stops"],
  ["spend", "auditor", "admin"],
  ["agents"],
];

/** @param {{ route: Route, revision: number, onChange: () => void, stops: Loading<Page<StopRecord>> }} props */
function Screen({ route, revision, onChange, stops }) {
  const [error] = useErrorBoundary((thrown) => reportError(thrown));
  const { section, id } = route;
  if (error) return notice("bad", "The console could not draw this page. Reload to try again.");
  if (section === "approvals") return h(Inbox, { route, revision, onChange });
  if (section === "runs") return id ? h(Run, { key: id, route }) : h(RunList, { route });
  if (section === "agents") return id ? h(Agent, { key: id, route }) : h(AgentList, null);
  if (section === "actions") return h(Actions, { route });
  if (section === "stops") return h(Stops, { inForce: stops });
  if (section === "spend") return h(Spend, { route });
  return empty("There is no such page", "Choose one from the bar above.");
}

/** @param {{ signOut: () => void }} props */
export function Shell({ signOut }) {
  const identity = useIdentity();
  const seesInbox = hasRole(identity, "approver", "auditor");
  const asked = useRoute();
  const offered = SECTIONS.flatMap(([name, ...roles]) =>
    roles.length === 0 || hasRole(identity, ...roles) ? name : [],
  );
  const route = { ...asked, section: asked.section || (offered[0] ?? "") };
  const stops = useLoad(() => api.stops(), { pollMs: POLL_MS });
  const [revision, setRevision] = useState(0);
  const { value: pending } = useLoad(
    async () => (seesInbox ? api.approvals({ ...statusFilter(firstView(identity)), limit: 1 }) : undefined),
    {
      revision: `${revision}/${route.section}`,
      pollMs: POLL_MS,
    },
  );
  const waiting = pending?.total ? countOfTotal(pending.total) : "";
  const main = useRef(/** @type {HTMLElement | null} */ (null));
  useEffect(() => {
    document.title = `${waiting && `(${waiting}) `}${inWords(route.section)} · Synedrix console`;
  }, [waiting, route.section]);
  usePlace(route);
  const sections = offered.map((section) => ({
    name: [inWords(section), section === "approvals" && waiting && html`<span class="count">${waiting}</span>`],
    link: linkTo(section),
    isCurrent: section === route.section,
  }));
  const key =
    identity.key !== null &&
    html`
    <span title="Tenant ${identity.tenant}. Roles: ${identity.roles.join(", ")}.">${line(identity.key)}</span>
    <button type="button" class="small" onClick=${signOut}>${identity.person ? "Sign out" : "Change key"}</button>`;
  return html`
    <button type="button" class="skip" onClick=${() => main.current?.focus()}>Skip to content</button>
    <header class="bar">
      <a class="brand" href="#/"><img src="icon.svg" alt="" width="24" height="24" />Synedrix</a>
      ${tabs("Sections", sections)}
      <div class="who">${key || "No key needed"}</div>
    </header>
    ${stopBanner(stops.value?.items ?? [])}
    <main ref=${main} tabindex="-1">${h(Screen, { key: route.section, route, revision, stops, onChange: () => setRevision((last) => last + 1) })}</main>`;
}
