/** How long a killed replica's runs take to go on elsewhere. Run: npm run bench:takeover */
import { randomInt } from "node:crypto";
import { availableParallelism, loadavg } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { ASYNC } from "../test/support/api.ts";
import { createDeployment, iterativeAgent } from "../test/support/deployment.ts";
import { latch, silence } from "../test/support/latch.ts";
import { startCluster } from "../test/support/postgres.ts";

const RUNS = 100;
const ROUNDS = 3;
const REPLICA_TIMEOUT_MS = 10_000;
const TARGET_MS = REPLICA_TIMEOUT_MS + 5000;
const GIVE_UP_MS = 120_000;

const cluster = process.env.TEST_DATABASE_URL ? undefined : await startCluster({ fsync: true });
process.env.TEST_DATABASE_URL ||= cluster?.url;
const service = await createDeployment({
  registry: { agents: { agent: iterativeAgent() } },
  env: { REPLICA_TIMEOUT_MS: String(REPLICA_TIMEOUT_MS) },
});
type Process = Awaited<ReturnType<typeof service.spawn>>;

/** When each run's next model call arrives. All are left unanswered, or all answered. */
function modelCalls(answer: () => string | Promise<never>): Promise<number[]> {
  const times: number[] = [];
  const all = latch();
  service.model.script(() => {
    if (times.push(performance.now()) === RUNS) all.open();
    return answer();
  });
  const late = sleep(GIVE_UP_MS, undefined, { ref: false }).then(() => {
    throw new Error(`only ${times.length} of ${RUNS} runs called the model`);
  });
  return Promise.race([all.opened.then(() => times), late]);
}

async function measure(victim: Process, survivor: Process) {
  const started = modelCalls(silence);
  const runs = await Promise.all(Array.from({ length: RUNS }, async () => (await victim.invoke({}, ASYNC)).body));
  await started;
  // So that the kill falls anywhere between two heartbeats and two sweeps.
  await sleep(randomInt(1000));
  const resumed = modelCalls(() => "ok");
  const killedAt = performance.now();
  await victim.kill();
  const delays = (await resumed).map((time) => Math.round(time - killedAt));
  const envelopes = await Promise.all(runs.map(survivor.rested));
  const succeeded = envelopes.filter(({ status }) => status === "succeeded").length;
  return { first_ms: Math.min(...delays), last_ms: Math.max(...delays), succeeded };
}

try {
  const survivor = await service.spawn();
  const rounds = [];
  for (let round = 0; round < ROUNDS; round += 1) rounds.push(await measure(await service.spawn(), survivor));
  console.log(`From SIGKILL to each of ${RUNS} runs' next model call, with REPLICA_TIMEOUT_MS=${REPLICA_TIMEOUT_MS}`);
  console.log(`Node ${process.version}, ${availableParallelism()} cores, load ${loadavg()[0]?.toFixed(1)}`);
  console.table(rounds);
  const isMet = rounds.every(({ last_ms, succeeded }) => last_ms <= TARGET_MS && succeeded === RUNS);
  console.log(`The target of ${TARGET_MS} ms was ${isMet ? "met" : "missed"}.`);
  process.exitCode = isMet ? 0 : 1;
} finally {
  await service.close();
  await cluster?.destroy();
}
