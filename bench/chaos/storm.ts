import { randomBytes } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { verifyAudit } from "../../src/contract/audit.ts";
import { verifyReceipt } from "../../src/contract/verify-receipt.ts";
import { PUBLIC_URL } from "../../test/support/callbacks.ts";
import { type Cluster, startCluster } from "../../test/support/postgres.ts";
import { inParallel } from "../support/load.ts";
import { findViolations } from "./checker.ts";
import { pick } from "./dice.ts";
import { FAULTS, REPLICA_TIMEOUT_MS, REPLICAS } from "./fleet.ts";
import { CURRENT_KEYS, RELEASED_KEYS } from "./keys.ts";
import { stopAndResume } from "./operator.ts";
import { startFailingPolicyServer } from "./policy.ts";
import { RELEASED_REGISTRY, writeCurrentRegistry } from "./registry.ts";
import { reviewers } from "./reviewers.ts";
import { Stage } from "./stage.ts";
import { runWorkflow } from "./workflow.ts";
import { startWorld } from "./world.ts";

const RUNS_AT_ONCE = 96;
const LONGEST_GAP_MS = 3000;
const HEAP_SAMPLES = 5;
/** A replica is upgraded each time that this share of the runs has begun, but not before this many more faults. */
const UPGRADE_EVERY = { share: 0.1, faults: 2 };

export interface StormPlan {
  seed: number;
  /** It goes on until there have been this many runs and this many faults, and any upgrade is over. */
  runs: number;
  faults: number;
  /** These are Node's arguments for serving. */
  command: string[];
  /** These are the same for the last release, if the run is to begin on it. */
  oldCommand?: string[];
  runsAtOnce?: number;
  /** The time between two faults is at most this. */
  longestGapMs?: number;
}

/** Inflicts faults and upgrades replicas until the plan is met, and gives the samples of the survivor's heap. */
async function sabotage(stage: Stage, plan: StormPlan, cluster: Cluster): Promise<number[]> {
  const { dice, fleet, logbook } = stage;
  const heapMegabytes: number[] = [];
  for (let [turn, upgrades, upgradeTurn] = [0, 0, 0]; !stage.isCalm; ) {
    await sleep(dice("calm", turn) * (plan.longestGapMs ?? LONGEST_GAP_MS));
    const fault = FAULTS[turn] ?? pick([...FAULTS, "kill", "kill", "freeze"] as const, dice("fault", turn));
    await fleet.inflict(fault, turn, cluster);
    logbook.count("faults", fault);
    turn += 1;
    const progress = logbook.runs.size / plan.runs;
    const isSampleDue = progress >= (heapMegabytes.length + 1) / HEAP_SAMPLES && heapMegabytes.length < HEAP_SAMPLES;
    // The survivor is the first to be upgraded, and only its life after that is watched.
    if (isSampleDue && fleet.oldShare < 1) heapMegabytes.push(await fleet.survivor.liveHeapMegabytes());
    const isUpgradeDue = progress >= (upgrades + 1) * UPGRADE_EVERY.share && turn >= upgradeTurn + UPGRADE_EVERY.faults;
    if (fleet.oldShare === 0) stage.isCalm = progress >= 1 && turn >= plan.faults;
    else if (isUpgradeDue) {
      await fleet.upgradeOne();
      [upgrades, upgradeTurn] = [upgrades + 1, turn];
      logbook.count("upgrades", `${upgrades} of ${REPLICAS}, at run ${logbook.runs.size}`);
    }
  }
  return heapMegabytes;
}

async function judge({ fleet, logbook }: Stage): Promise<string[]> {
  const get = async (path: string) => (await fleet.send(path, { method: "GET" })).body;
  const keys = await get("/.well-known/jwks.json");
  const runs = [...logbook.runs];
  const { results } = await inParallel(runs.length, 16, async (index) => {
    const [id, seen] = runs[index];
    const [envelope, chain] = [await get(`/v1/invocations/${id}`), await get(`/v1/invocations/${id}/audit/export`)];
    const audit = chain.events ? verifyAudit(chain) : { valid: false, head: "" };
    const proof = envelope.receipt && (await verifyReceipt(chain, envelope.receipt, keys).catch(String));
    logbook.count("runs", String(envelope.status));
    logbook.count("receipts", typeof proof === "object" ? "verified" : "none or invalid");
    const currentFrom = seen.mayBeOld ? fleet.upgradedAt : 0;
    const evidence = { ...seen, envelope, audit, proof, stops: logbook.stops, currentFrom };
    return [...findViolations(evidence)].map((violation) => `${id}: ${violation}`);
  });
  return results.flat();
}

/** Mixed runs on three replicas under seeded faults, judged afterwards from outside. */
export async function storm(plan: StormPlan) {
  const stage = new Stage(plan.seed);
  const { fleet, logbook } = stage;
  const secret = `whsec_${randomBytes(32).toString("base64")}`;
  const cluster = await startCluster({ fsync: true });
  const folder = await mkdtemp(join(tmpdir(), "synedrix-chaos-"));
  const world = await startWorld(stage, secret, reviewers(stage));
  const policyServer = await startFailingPolicyServer(stage);
  try {
    const graphs = await writeCurrentRegistry(folder, plan.seed);
    const oldEnv = {
      PORT: "0",
      API_KEYS: RELEASED_KEYS,
      DATABASE_URL: cluster.url,
      GRAPHS_DIR: RELEASED_REGISTRY,
      WORLD_URL: world.url,
      HITL_GATEWAY_URL: `${world.url}/gateway`,
      CALLBACK_ALLOWED_ORIGINS: world.url,
      WEBHOOK_SECRET: secret,
      REPLICA_TIMEOUT_MS: String(REPLICA_TIMEOUT_MS),
      MAX_CONCURRENT_RUNS: "12",
    };
    const env = {
      ...oldEnv,
      ...policyServer.env,
      API_KEYS: CURRENT_KEYS,
      GRAPHS_DIR: folder,
      PUBLIC_URL,
      SIGNING_KEYS: `chaos:${randomBytes(32).toString("base64")}`,
    };
    await fleet.start({ command: plan.command, env }, plan.oldCommand && { command: plan.oldCommand, env: oldEnv });
    const workflow = async () => {
      while (!stage.isCalm) await runWorkflow(stage, `run-${logbook.runs.size}`, world.url, graphs);
    };
    const workflows = Array.from({ length: plan.runsAtOnce ?? RUNS_AT_ONCE }, workflow);
    const [heapMegabytes] = await Promise.all([sabotage(stage, plan, cluster), stopAndResume(stage), ...workflows]);
    await world.finishBuilds();
    const violations = [...(await judge(stage)), ...logbook.surprises];
    await fleet.stop();
    const exits = fleet.unaskedExits.map((log) => `a replica stopped by itself:\n${log}`);
    return { counts: logbook.counts, heapMegabytes, violations: [...violations, ...exits] };
  } finally {
    stage.isCalm = true;
    await fleet.stop();
    await Promise.all([world.close(), policyServer.close(), cluster.destroy(), rm(folder, { recursive: true })]);
  }
}
