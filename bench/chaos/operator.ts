import { setTimeout as sleep } from "node:timers/promises";
import { pick } from "./dice.ts";
import { SECRETS } from "./keys.ts";
import type { Stage } from "./stage.ts";

const SCOPES = [
  {},
  { tool: "send" },
  { tool: "build" },
  { tool: "refund" },
  { agent_id: "boss" },
  { agent_id: "desk" },
  { agent_id: "solo", tool: "note" },
];
const LONGEST_GAP_MS = 2000;
const HOLD_MS = { least: 200, most: 1000 };

/** Makes stops of every kind and lifts them, one after another, until the calm. */
export async function stopAndResume(stage: Stage): Promise<void> {
  const { dice, fleet, logbook } = stage;
  async function send(method: string, path: string, wanted: number, body?: object) {
    const request = { method, body: JSON.stringify(body), key: SECRETS.admin, isCurrentOnly: true };
    const reply = await fleet.send(`/v1/stops${path}`, request);
    if (reply.status !== wanted) throw new Error(`${method} /v1/stops${path} got ${reply.status}`);
    return reply.body;
  }
  for (let turn = 0; !stage.isCalm; turn += 1) {
    await sleep(dice("stop after", turn) * LONGEST_GAP_MS);
    // The last release has no stops.
    if (fleet.oldShare === 1) continue;
    const scope = pick(SCOPES, dice("stop", turn));
    await send("POST", "", 201, { ...scope, reason: "Chaos." });
    const from = performance.now();
    await sleep(HOLD_MS.least + dice("stop for", turn) * (HOLD_MS.most - HOLD_MS.least));
    // A request whose answer was lost has made a stop too.
    const { items } = await send("GET", "", 200);
    logbook.stops.push({ ...scope, from, until: performance.now() });
    logbook.count("stops", Object.keys(scope).join(" and ") || "tenant");
    for (const { stop_id } of items) await send("DELETE", `/${stop_id}`, 200);
  }
}
