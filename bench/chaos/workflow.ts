import { setTimeout as sleep } from "node:timers/promises";
import type { AuditExport } from "../../src/contract/records.ts";
import type { DeliveryItem } from "../../src/store/deliveries.ts";
import type { Plan } from "../../test/support/graph-judge/plan.ts";
import { invocationBody } from "../support/load.ts";
import { pick } from "./dice.ts";
import { Sightings } from "./evidence.ts";
import { REQUESTER } from "./keys.ts";
import type { Stage } from "./stage.ts";

const RELEASED = {
  agents: ["solo", "solo", "own", "drafts", "panel", "boss"],
  tools: ["look", "note", "send", "pay"],
};
/** `graph` stands for one of the random graph files. */
const CURRENT = {
  agents: [...RELEASED.agents, "desk", "desk", "own_desk", "graph", "graph", "graph"],
  tools: [...RELEASED.tools, "refund", "purge", "build", "due"],
};
const PATTERNS: Record<string, string> = { drafts: "reflect-and-revise", panel: "consensus", boss: "hierarchical" };
const CANCEL_SHARE = 0.08;
/** A run that takes longer than this to call back is stuck. */
const RUN_PATIENCE_MS = 300_000;
/** One that takes longer than this is described, so that a near miss shows where the time went. */
const SLOW_RUN_MS = RUN_PATIENCE_MS / 3;
const LONG_GAP_MS = 10_000;

/** Gives the long gaps in a run's log, and the deliveries that were tried more than twice or are still due. */
async function describeDelay({ fleet }: Stage, id: string): Promise<string> {
  const get = async (what: string) => (await fleet.send(`/v1/invocations/${id}/${what}`, { method: "GET" })).body;
  const { events = [] }: Partial<AuditExport> = await get("audit/export");
  const { items = [] }: { items?: DeliveryItem[] } = await get("deliveries");
  const gaps = events.flatMap(({ type, time }, index) => {
    const next = events[index + 1] ?? { type: "now", time: Date.now() };
    const ms = next.time - time;
    return ms > LONG_GAP_MS ? `${Math.round(ms / 1000)} s from ${type} to ${next.type}` : [];
  });
  const deliveries = items
    .filter(({ attempts, status }) => attempts > 2 || status !== "delivered")
    .map(({ type, status, attempts }) => `${type} ${status} after ${attempts} tries`);
  return [...gaps, ...deliveries].join("; ");
}

/** Starts one run as a workflow does, perhaps cancels it, and waits until its webhooks say that it is over. */
export async function runWorkflow(stage: Stage, id: string, worldUrl: string, graphs: ReadonlyMap<string, Plan>) {
  const { dice, fleet, logbook } = stage;
  const seen = new Sightings();
  logbook.runs.set(id, seen);
  seen.mayBeOld = dice(id, "release") < fleet.oldShare;
  const { agents, tools } = seen.mayBeOld ? RELEASED : CURRENT;
  const kind = pick(agents, dice(id, "agent"));
  const agent_id = kind === "graph" ? pick([...graphs.keys()], dice(id, "graph")) : kind;
  const plan = graphs.get(agent_id);
  if (plan) seen.graph = { plan, history: [] };
  logbook.count("agents", kind);
  const body = invocationBody({
    invocation_id: id,
    input: id,
    agent_id,
    execution_pattern: PATTERNS[agent_id] ?? "iterative",
    active_tool_set: tools,
    callback_url: `${worldUrl}/callback?signature=secret`,
    requested_by: seen.mayBeOld ? undefined : REQUESTER,
  });
  const { status } = await fleet.send("/v1/invocations", { body, isCurrentOnly: !seen.mayBeOld });
  if (status >= 300) return void logbook.surprises.push(`${id}: the invocation got ${status}`);
  if (dice(id, "cancel") < CANCEL_SHARE) {
    await sleep(dice(id, "cancel after") * 1000);
    seen.cancelledAs = "nothing yet";
    seen.cancelledAs = String((await fleet.send(`/v1/invocations/${id}/cancel`, {})).body.status);
  }
  const isHeardOf = () =>
    seen.callbacks.length > 0 && seen.said.every(({ approval }) => seen.closedApprovals.has(approval.approval_id));
  const startedAt = performance.now();
  const waitedMs = () => performance.now() - startedAt;
  while (!isHeardOf() && waitedMs() <= RUN_PATIENCE_MS) await sleep(50);
  if (!isHeardOf()) logbook.surprises.push(`${id}: the run or a delivery was stuck: ${await describeDelay(stage, id)}`);
  else if (waitedMs() > SLOW_RUN_MS)
    console.log(`${id} (${kind}) took ${Math.round(waitedMs() / 1000)} s: ${await describeDelay(stage, id)}`);
}
