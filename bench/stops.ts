/**
 * Whether a stop holds against three replicas that send actions flat out, and what stopped runs cost while idle.
 * Run: npm run build && npx tsx bench/stops.ts [rounds] [stopped runs] [idle seconds]
 */
import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { httpTool } from "../test/support/deployment.ts";
import { queryOnce } from "../test/support/postgres.ts";
import { openActionRig, REPLICAS, readSizes, until } from "./support/action-rig.ts";
import { demand } from "./support/figures.ts";
import { openLab } from "./support/lab.ts";
import { call, inParallel } from "./support/load.ts";

const [ROUNDS = 100, STOPPED_RUNS = 10_000, IDLE_SECONDS = 10] = readSizes("rounds", "stopped runs", "idle seconds");
const CALLERS = 24;
const ACTIONS_A_RUN = 5;
/** A stop stays on for at least this long, so that an intent that slipped past it has time to be committed. */
const HOLD_MS = 100;

const lab = await openLab();
await queryOnce(lab.cluster.url, "alter system set track_commit_timestamp = on");
await lab.cluster.restart();
const rig = await openActionRig(lab, { act: httpTool("act") });
const { database, received, anyReplica, countRuns, startRun } = rig;

/** When the last change to the stop was committed, by the database's own record. */
async function committedAt(stopId: string): Promise<string> {
  const sql = "select pg_xact_commit_timestamp(xmin)::text as at from synedrix.stops where id = $1";
  return (await database.query(sql, [stopId])).rows[0].at;
}

async function whileStopped(work: () => Promise<unknown>) {
  const made = await call(anyReplica(), "/v1/stops", { body: '{"tool":"act","reason":"A benchmark."}' });
  if (made.status !== 201) throw new Error(`the stop was refused: ${JSON.stringify(made.body)}`);
  const { stop_id } = made.body;
  const made_at = await committedAt(stop_id);
  await work();
  const requests = received.length;
  await call(anyReplica(), `/v1/stops/${stop_id}`, { method: "DELETE" });
  return { made_at, lifted_at: await committedAt(stop_id), requests };
}

async function judge(stops: Awaited<ReturnType<typeof whileStopped>>[], actions: number): Promise<void> {
  await rig.demandEachActionOnce(actions);
  const { rows } = await database.query<{ during: number; before: number; requests: number }>(
    `with intents as materialized (
       select pg_xact_commit_timestamp(xmin) as at from synedrix.journal, regexp_matches(links, 'tool\\.started ', 'g'))
     select requests, (select count(*)::int from intents where at between made_at and lifted_at) as during,
       (select count(*)::int from intents where at < made_at) as before
     from json_to_recordset($1) as (made_at timestamptz, lifted_at timestamptz, requests int)`,
    [JSON.stringify(stops)],
  );
  const total = (of: (row: (typeof rows)[number]) => number) => rows.reduce((sum, row) => sum + of(row), 0);
  const none = { atMost: 0 };
  demand(
    "intents committed under a stop",
    total(({ during }) => during),
    none,
  );
  demand(
    "requests with no intent from before the stop",
    total(({ requests, before }) => Math.max(0, requests - before)),
    none,
  );
}

/** Gives the number of actions that it asked for. */
async function race(): Promise<number> {
  console.log(`${ROUNDS} stops against ${REPLICAS} replicas and ${CALLERS} callers`);
  let [runs, isOver] = [0, false];
  const load = inParallel(CALLERS, CALLERS, async () => {
    for (; !isOver; runs += 1) await startRun(ACTIONS_A_RUN);
  });
  const stops = [];
  while (stops.length < ROUNDS) {
    // Each stop comes while actions are flowing, and stays until it has caught a run.
    const flowing = received.length + CALLERS + randomInt(CALLERS);
    await Promise.race([load, until("actions flow", () => received.length >= flowing)]);
    const caught = () => until("a run is held", async () => (await countRuns("stop_ids is not null")) > 0, 20);
    stops.push(await whileStopped(() => Promise.all([sleep(HOLD_MS), caught()])));
  }
  isOver = true;
  await load;
  await judge(stops, runs * ACTIONS_A_RUN);
  return runs * ACTIONS_A_RUN;
}

async function idle(earlierActions: number): Promise<void> {
  console.log(`1 and ${STOPPED_RUNS} stopped runs`);
  const stop = await whileStopped(() => rig.compareIdle(STOPPED_RUNS, IDLE_SECONDS));
  await judge([stop], earlierActions + STOPPED_RUNS);
}

try {
  await idle(await race());
  console.log(`It took ${Math.round(performance.now() / 1000)} s.`);
} finally {
  await rig.close();
}
