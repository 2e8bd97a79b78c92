/**
 * Whether a stop holds against three replicas that send actions flat out, and what stopped runs cost while idle.
 * Run: npm run build && npx tsx bench/stops.ts [rounds] [stopped runs] [idle seconds]
 */
import { randomInt, randomUUID } from "node:crypto";
import { availableParallelism, loadavg } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { createDeployment, httpTool, iterativeAgent } from "../test/support/deployment.ts";
import { doing, obedient } from "../test/support/obedient.ts";
import { queryOnce } from "../test/support/postgres.ts";
import { costOf } from "./support/costs.ts";
import { demand, report, round } from "./support/figures.ts";
import { KEYS, openLab } from "./support/lab.ts";
import { call, inParallel, invocationBody } from "./support/load.ts";
import { WITH_HEAP_PROBE } from "./support/processes.ts";

const sizes = process.argv.slice(2).map(Number);
if (sizes.length > 3 || !sizes.every((size) => Number.isInteger(size) && size > 0)) {
  console.error("Give up to three whole numbers above 0: rounds, stopped runs and idle seconds.");
  process.exit(2);
}
const [ROUNDS = 100, STOPPED_RUNS = 10_000, IDLE_SECONDS = 10] = sizes;
const REPLICAS = 3;
const CALLERS = 24;
const ACTIONS_A_RUN = 5;
/** A stop stays on for at least this long, so that an intent that slipped past it has time to be committed. */
const HOLD_MS = 100;
const GIVE_UP_MS = 180_000;

const lab = await openLab();
await queryOnce(lab.cluster.url, "alter system set track_commit_timestamp = on");
await lab.cluster.restart();
process.env.TEST_DATABASE_URL = lab.cluster.url;
const { model, tools, env, close } = await createDeployment({
  registry: { tools: { act: httpTool("act") }, agents: { agent: iterativeAgent(["act"]) } },
  env: { API_KEYS: JSON.stringify([{ name: "bench", secret: KEYS.invoker, roles: ["invoker", "admin"] }]) },
});
const database = new pg.Client(env.DATABASE_URL);
const replicas: Awaited<ReturnType<typeof lab.product>>[] = [];
const anyReplica = () => replicas[randomInt(REPLICAS)];

/** The tool keeps only what tells one action from another. */
const received: string[] = [];
tools.handle(({ raw }) => {
  received.push(raw);
  tools.requests.length = 0;
  return undefined;
});
model.script((request) => {
  model.requests.length = 0;
  return obedient(request);
});

async function countRuns(where: string): Promise<number> {
  return (await database.query(`select count(*)::int from synedrix.runs where ${where}`)).rows[0].count;
}

async function until(what: string, isSo: () => boolean | Promise<boolean>, pollMs = 5): Promise<void> {
  const deadline = performance.now() + GIVE_UP_MS;
  while (!(await isSo())) {
    if (performance.now() > deadline) throw new Error(`gave up waiting until ${what}`);
    await sleep(pollMs);
  }
}

async function startRun(actions: number, prefer?: string): Promise<void> {
  const run = randomUUID();
  const input = doing(...Array.from({ length: actions }, (_, step): [string, object][] => [["act", { run, step }]]));
  const { status, body } = await call(anyReplica(), "/v1/invocations", { body: invocationBody({ input }), prefer });
  if (status >= 300) throw new Error(`a run was refused: ${JSON.stringify(body)}`);
}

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
  await until("every run has ended", async () => (await countRuns("ended_at is null")) === 0, 250);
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
  const distinct = new Set(received).size;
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
  demand("runs that did not succeed", await countRuns("status <> 'succeeded'"), none);
  demand("actions sent twice", received.length - distinct, none);
  demand(`actions never sent, of ${actions}`, actions - distinct, none);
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

async function idleWith(count: number) {
  const held = () => countRuns("stop_ids is not null");
  await inParallel(count - (await held()), 64, () => startRun(1, "respond-async"));
  await until(`${count} runs are held`, async () => (await held()) === count, 250);
  // Otherwise the replicas' idle queries would step over the index entries of every state that a run has left.
  await database.query("vacuum analyze synedrix.runs");
  const { statements, pages } = await costOf(lab, replicas[0], () => sleep(IDLE_SECONDS * 1000));
  const heaps = await Promise.all(replicas.map((replica) => replica.liveHeapMegabytes()));
  return { statements: statements / IDLE_SECONDS, pages: pages / IDLE_SECONDS, heap: Math.max(...heaps) };
}

async function idle(earlierActions: number): Promise<void> {
  console.log(`1 and ${STOPPED_RUNS} stopped runs`);
  const stop = await whileStopped(async () => {
    const [few, many] = [await idleWith(1), await idleWith(STOPPED_RUNS)];
    const both = (what: string, figure: keyof typeof few) =>
      report(what, `${round(few[figure])} and ${round(many[figure])}`);
    both("idle statements a second, all replicas", "statements");
    both("the largest idle live heap, MB", "heap");
    demand("the greater ratio of those", Math.max(many.statements / few.statements, many.heap / few.heap), {
      atMost: 1.25,
    });
    both("idle pages read a second, all replicas", "pages");
    demand("the second of those, for each replica", many.pages / REPLICAS, { atMost: 500 });
  });
  await judge([stop], earlierActions + STOPPED_RUNS);
}

try {
  console.log(`Node ${process.version}, ${availableParallelism()} cores, load ${loadavg()[0]?.toFixed(1)}`);
  await database.connect();
  replicas.push(...(await Promise.all(Array.from({ length: REPLICAS }, () => lab.product(env, WITH_HEAP_PROBE)))));
  await idle(await race());
  console.log(`It took ${Math.round(performance.now() / 1000)} s.`);
} finally {
  await database.end();
  await lab.stopServers();
  await close();
  await lab.close();
}
