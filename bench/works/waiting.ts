import { setTimeout as sleep } from "node:timers/promises";
import { queryOnce } from "../../test/support/postgres.ts";
import { costOf } from "../support/costs.ts";
import { alternate, demand, median, report, round, withSpread } from "../support/figures.ts";
import { KEYS, type Lab, type Side } from "../support/lab.ts";
import { call, inParallel, invocationBody } from "../support/load.ts";
import { WITH_HEAP_PROBE } from "../support/processes.ts";

const FEW = 100;
const MANY = 100_000;
const ROUNDS = 5;
const CALLS_A_ROUND = 60;
const WARM_UP_CALLS = 1500;
const IDLE_SECONDS = 15;

async function pause(side: Side): Promise<string> {
  const { body } = await call(side, "/v1/invocations", {
    body: invocationBody({ approval_requirements: [{ tool: "act" }] }),
  });
  if (body.status !== "awaiting_approval") throw new Error(`a run did not pause: ${JSON.stringify(body)}`);
  return body.approvals[0].approval_id;
}

/** Decides the oldest that waits, and pauses another run in its place. */
async function decide(side: Side & { waiting: string[] }): Promise<number> {
  const path = `/v1/approvals/${side.waiting.shift()}/decision`;
  const { body, ms } = await call(side, path, { key: KEYS.approver, body: '{"decision":"approve"}' });
  if (body.status !== "succeeded") throw new Error(`a decision went wrong: ${JSON.stringify(body)}`);
  side.waiting.push(await pause(side));
  return ms;
}

async function list(side: Side): Promise<number> {
  const approvals = await call(side, "/v1/approvals?status=pending", { method: "GET", key: KEYS.approver });
  const runs = await call(side, "/v1/invocations?status=awaiting_approval", { method: "GET" });
  if (approvals.body.items.length !== 50 || runs.body.items.length !== 50) throw new Error("a list came back short");
  return approvals.ms + runs.ms;
}

/** Every waiting run is a real one, paused through the API by the very process that is then measured. */
export async function waiting(lab: Lab): Promise<void> {
  const fill = async (count: number) => {
    const side = await lab.product({}, WITH_HEAP_PROBE);
    const filled = { ...side, waiting: (await inParallel(count, 64, () => pause(side))).results };
    await inParallel(WARM_UP_CALLS, 16, () => decide(filled));
    await inParallel(CALLS_A_ROUND, 1, () => list(filled));
    await queryOnce(side.databaseUrl, "checkpoint");
    return filled;
  };
  const sides = { many: await fill(MANY), few: await fill(FEW) };
  for (const [what, work] of Object.entries({
    "deciding, to the run's end": decide,
    "listing 50 approvals and 50 runs": list,
  })) {
    const times = await alternate(sides, ROUNDS, async (side) =>
      median((await inParallel(CALLS_A_ROUND, 1, () => work(side))).results),
    );
    report(`${what}, ms: ${FEW} waiting`, withSpread(times.few));
    report(`${what}, ms: ${MANY} waiting`, withSpread(times.many));
    demand("the second over the first", median(times.many) / median(times.few), { atMost: 1.5 });
  }
  const idle = async (side: Side) => {
    const { statements, pages } = await costOf(lab, side, () => sleep(IDLE_SECONDS * 1000));
    const heap = await side.liveHeapMegabytes();
    return {
      statements: statements / IDLE_SECONDS,
      pages: pages / IDLE_SECONDS,
      heap,
      resident: side.residentMegabytes(),
    };
  };
  const [few, many] = [await idle(sides.few), await idle(sides.many)];
  const both = (what: string, figure: keyof typeof few) =>
    report(`${what}: ${FEW} and ${MANY} waiting`, `${round(few[figure])} and ${round(many[figure])}`);
  both("idle statements a second", "statements");
  both("idle live heap, MB", "heap");
  demand("the greater ratio of those", Math.max(many.statements / few.statements, many.heap / few.heap), {
    atMost: 1.25,
  });
  both("idle resident MB", "resident");
  both("idle pages read a second", "pages");
  // One scan of the waiting runs would read thousands.
  demand("the second of those", many.pages, { atMost: 500 });
}
