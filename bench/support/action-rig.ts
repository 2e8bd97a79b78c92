import { randomInt, randomUUID } from "node:crypto";
import { availableParallelism, loadavg } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { createDeployment, iterativeAgent } from "../../test/support/deployment.ts";
import { doing, obedient } from "../../test/support/obedient.ts";
import type { ToolHandler } from "../../test/support/tool-server.ts";
import { costOf } from "./costs.ts";
import { demand, report, round } from "./figures.ts";
import { KEYS, type Lab } from "./lab.ts";
import { call, inParallel, invocationBody } from "./load.ts";
import { WITH_HEAP_PROBE } from "./processes.ts";

export const REPLICAS = 3;
const GIVE_UP_MS = 180_000;

/** The command line's sizes, which are whole numbers in the order of `names`. */
export function readSizes(...names: string[]): number[] {
  const sizes = process.argv.slice(2).map(Number);
  if (sizes.length <= names.length && sizes.every((size) => Number.isInteger(size) && size > 0)) return sizes;
  console.error(`Give up to ${names.length} whole numbers above 0: ${names.join(", ")}.`);
  process.exit(2);
}

export async function until(what: string, isSo: () => boolean | Promise<boolean>, pollMs = 5): Promise<void> {
  const deadline = performance.now() + GIVE_UP_MS;
  while (!(await isSo())) {
    if (performance.now() > deadline) throw new Error(`gave up waiting until ${what}`);
    await sleep(pollMs);
  }
}

type RigOptions = { act: object; env?: Record<string, string>; answer?: ToolHandler };

/** Several built replicas on one database, whose runs call the tool `act` and can be made to wait. */
export async function openActionRig(lab: Lab, { act, env: moreEnv, answer }: RigOptions) {
  console.log(`Node ${process.version}, ${availableParallelism()} cores, load ${loadavg()[0]?.toFixed(1)}`);
  process.env.TEST_DATABASE_URL = lab.cluster.url;
  const keys = [{ name: "bench", secret: KEYS.invoker, roles: ["invoker", "admin"] }];
  const { model, tools, env, close } = await createDeployment({
    registry: { tools: { act }, agents: { agent: iterativeAgent(["act"]) } },
    env: { API_KEYS: JSON.stringify(keys), ...moreEnv },
  });
  /** The tool keeps only what tells one action from another. */
  const received: string[] = [];
  tools.handle((request) => {
    received.push(request.raw);
    tools.requests.length = 0;
    return answer?.(request);
  });
  model.script((request) => {
    model.requests.length = 0;
    return obedient(request);
  });
  const database = new pg.Client(env.DATABASE_URL);
  await database.connect();
  const closeAll = async () => {
    await database.end();
    await lab.stopServers();
    await close();
    await lab.close();
  };
  const starts = Array.from({ length: REPLICAS }, () => lab.product(env, WITH_HEAP_PROBE));
  const replicas = await Promise.all(starts).catch((error) => closeAll().then(() => Promise.reject(error)));
  const anyReplica = () => replicas[randomInt(REPLICAS)];

  async function countRuns(where: string): Promise<number> {
    return (await database.query(`select count(*)::int from synedrix.runs where ${where}`)).rows[0].count;
  }

  async function startRun(actions: number, prefer?: string): Promise<void> {
    const run = randomUUID();
    const input = doing(...Array.from({ length: actions }, (_, step): [string, object][] => [["act", { run, step }]]));
    const { status, body } = await call(anyReplica(), "/v1/invocations", { body: invocationBody({ input }), prefer });
    if (status >= 300) throw new Error(`a run was refused: ${JSON.stringify(body)}`);
  }

  async function idleWith(count: number, seconds: number) {
    const held = () => countRuns("status = 'running' and owner is null");
    await inParallel(count - (await held()), 64, () => startRun(1, "respond-async"));
    await until(`${count} runs are held`, async () => (await held()) === count, 250);
    // A run can be claimed before its wake-up leaves the queue, and the replicas are not idle until all of those have.
    const due = "select from synedrix_jobs.jobs where run_at <= now()";
    await until("the queue is empty", async () => (await database.query(due)).rowCount === 0, 250);
    // Otherwise the replicas' idle queries would step over the index entries of every state that a run has left.
    await database.query("vacuum analyze synedrix.runs");
    const { statements, pages } = await costOf(lab, replicas[0], () => sleep(seconds * 1000));
    const heaps = await Promise.all(replicas.map((replica) => replica.liveHeapMegabytes()));
    return { statements: statements / seconds, pages: pages / seconds, heap: Math.max(...heaps) };
  }

  return {
    database,
    received,
    anyReplica,
    countRuns,
    startRun,
    /** Lets one run wait and then `count`, and demands that the idle replicas cost no more for it. */
    async compareIdle(count: number, seconds: number): Promise<void> {
      const [few, many] = [await idleWith(1, seconds), await idleWith(count, seconds)];
      const both = (what: string, figure: keyof typeof few) =>
        report(what, `${round(few[figure])} and ${round(many[figure])}`);
      both("idle statements a second, all replicas", "statements");
      both("the largest idle live heap, MB", "heap");
      const ratio = Math.max(many.statements / few.statements, many.heap / few.heap);
      demand("the greater ratio of those", ratio, { atMost: 1.25 });
      both("idle pages read a second, all replicas", "pages");
      demand("the second of those, for each replica", many.pages / REPLICAS, { atMost: 500 });
    },
    /** Waits for every run to end, and demands that each of the `actions` was sent once. */
    async demandEachActionOnce(actions: number): Promise<void> {
      await until("every run has ended", async () => (await countRuns("ended_at is null")) === 0, 250);
      const distinct = new Set(received).size;
      demand("runs that did not succeed", await countRuns("status <> 'succeeded'"), { atMost: 0 });
      demand("actions sent twice", received.length - distinct, { atMost: 0 });
      demand(`actions never sent, of ${actions}`, actions - distinct, { atMost: 0 });
    },
    /** Closes the lab too. */
    close: closeAll,
  };
}
