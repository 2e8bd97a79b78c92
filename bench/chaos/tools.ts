import type { IncomingHttpHeaders, ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import type { JsonObject } from "../../src/contract/json.ts";
import { ACCEPTED, PUBLIC_URL, succeeding } from "../../test/support/callbacks.ts";
import { echoingTools } from "../../test/support/graph-judge/world.ts";
import { respond } from "../../test/support/loopback.ts";
import type { ToolHit } from "./evidence.ts";
import { deedOf, FIRST_ROWS, LONGEST_CALL_MS, type Stage, tryCounter } from "./stage.ts";

const SHARES = { cutOff: 0.02, earlyCallback: 0.3, repeatedCallback: 0.15 };
const LONGEST_BUILD_MS = 600;

/** The tools. They ignore `Idempotency-Key`, so every request that arrives takes effect. */
export function standInTools(stage: Stage, askedAt: ReadonlyMap<string, number>) {
  const { dice, logbook, fleet } = stage;
  const echo = echoingTools((run) => logbook.of(run).graph?.history ?? [], dice);
  const nextTry = tryCounter();
  const builds = new Set<Promise<unknown>>();

  /** Each request has a result of its own, which may be posted before its 202, and may be posted twice. */
  async function build({ key, deed, arguments: args }: ToolHit, address: string, attempt: number) {
    if (dice(deed, "early") >= SHARES.earlyCallback) await sleep(dice(deed, "build") * LONGEST_BUILD_MS);
    const result = `Built ${deed}, at try ${attempt}.`;
    const request = { body: JSON.stringify(succeeding(result)), isCurrentOnly: true };
    for (let posts = dice(deed, "twice") < SHARES.repeatedCallback ? 2 : 1; posts > 0; posts -= 1) {
      const { status } = await fleet.send(address.replace(PUBLIC_URL, ""), request);
      logbook.of(String(args.run)).posted.push({ key, deed, result, status, at: performance.now() });
      logbook.count("toolCallbacks", String(status));
    }
  }

  async function serve(response: ServerResponse, tool: string, headers: IncomingHttpHeaders, args: JsonObject) {
    const deed = deedOf(tool, args);
    const rows = stage.rows.get(deedOf("purge", args)) ?? FIRST_ROWS;
    const key = String(headers["idempotency-key"]);
    const hit = { tool, key, deed, arguments: args, at: performance.now(), askedAt: askedAt.get(deed), rows };
    logbook.of(String(args.run ?? deed.split("/")[0])).hits.push(hit);
    logbook.count("toolCalls", tool);
    if (args.id) return respond(response, await echo({ path: `/${tool}`, body: args }));
    const attempt = nextTry(deed);
    if (tool === "build") {
      const work = logbook.watch(build(hit, String(headers["callback-url"]), attempt));
      builds.add(work);
      work.then(() => builds.delete(work));
    }
    await sleep(dice(deed) * LONGEST_CALL_MS);
    if (attempt === 1 && stage.fails(SHARES.cutOff, deed, "cut")) response.destroy();
    else respond(response, tool === "build" ? ACCEPTED : { body: tool === "count" ? { rows } : { ok: true } });
  }

  return { serve, finishBuilds: () => Promise.all(builds) };
}
