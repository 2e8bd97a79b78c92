import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { verifyAudit } from "../../src/contract/audit.ts";
import type { Approval } from "../../src/contract/envelope.ts";
import { startCluster } from "../../test/support/postgres.ts";
import { API_KEYS, KEYS } from "../support/lab.ts";
import { inParallel, invocationBody } from "../support/load.ts";
import { inBench } from "../support/processes.ts";
import { findViolations, type Said } from "./checker.ts";
import { type Dice, pick, seededDice } from "./dice.ts";
import { FAULTS, type Fleet, REPLICA_TIMEOUT_MS, startFleet } from "./fleet.ts";
import { startWorld, type World } from "./world.ts";

const AGENTS = [
  ["solo", "iterative"],
  ["solo", "iterative"],
  ["own", "iterative"],
  ["drafts", "reflect-and-revise"],
  ["panel", "consensus"],
  ["boss", "hierarchical"],
];
const RUNS_AT_ONCE = 48;
const CANCEL_SHARE = 0.08;
const LONGEST_CALM_MS = 3000;
/** A run that takes longer than this to call back is stuck. */
const RUN_PATIENCE_MS = 180_000;
const HEAP_SAMPLES = 5;

export interface StormPlan {
  seed: number;
  /** It goes on until there have been this many runs and this many faults. */
  runs: number;
  faults: number;
  /** Node's arguments for serving. */
  command: string[];
}

/** The people and workflows that use the service. They hear of approvals and endings only through its webhooks. */
class Callers {
  readonly said = new Map<string, Said[]>();
  /** The status that each request to cancel was answered with. */
  readonly cancelled = new Map<string, string>();
  readonly surprises: string[] = [];
  fleet!: Fleet;
  world!: World;
  readonly #dice: Dice;
  readonly #decided = new Set<string>();

  constructor(dice: Dice) {
    this.#dice = dice;
  }

  async review(approval: Approval): Promise<void> {
    const { approval_id, invocation_id, kind, agent_id, tool, digest } = approval;
    if (this.#decided.has(approval_id)) return;
    this.#decided.add(approval_id);
    const choices = kind === "tool_call" ? ["approve", "approve", "edit", "reject"] : ["approve", "resolve", "reject"];
    const said = this.said.get(invocation_id) ?? [];
    const decision = pick(choices, this.#dice(invocation_id, agent_id, tool, kind));
    const amount = decision === "edit" ? 7 : 10;
    this.said.set(invocation_id, [...said, { approval, decision, amount, at: performance.now() }]);
    const more = { edit: { arguments: { ...approval.arguments, amount } }, resolve: { value: "It went through." } }[
      decision
    ];
    const body = JSON.stringify({ decision, digest, ...more });
    const { status } = await this.fleet.send(`/v1/approvals/${approval_id}/decision`, { key: KEYS.approver, body });
    if (status >= 300 && !(status === 409 && this.cancelled.has(invocation_id)))
      this.surprises.push(`${invocation_id}: a decision got ${status}`);
  }

  async run(id: string): Promise<void> {
    const [agent_id, execution_pattern] = pick(AGENTS, this.#dice(id, "agent"));
    const active_tool_set = ["look", "note", "send", "pay"];
    const callback_url = `${this.world.url}/callback?signature=secret`;
    const body = invocationBody({
      invocation_id: id,
      input: id,
      agent_id,
      execution_pattern,
      active_tool_set,
      callback_url,
    });
    const { status } = await this.fleet.send("/v1/invocations", { body });
    if (status >= 300) return void this.surprises.push(`${id}: the invocation got ${status}`);
    if (this.#dice(id, "cancel") < CANCEL_SHARE) {
      await sleep(this.#dice(id, "cancel after") * 1000);
      this.cancelled.set(id, "nothing yet");
      const { body: answer } = await this.fleet.send(`/v1/invocations/${id}/cancel`, {});
      this.cancelled.set(id, String(answer.status));
    }
    const { callbacks, closedApprovals } = this.world.seen;
    const isHeardOf = () =>
      callbacks.has(id) && (this.said.get(id) ?? []).every(({ approval }) => closedApprovals.has(approval.approval_id));
    for (const giveUpAt = performance.now() + RUN_PATIENCE_MS; !isHeardOf(); await sleep(50))
      if (performance.now() > giveUpAt) return void this.surprises.push(`${id}: the run or a delivery was stuck`);
  }
}

async function judge({ fleet, world, said, cancelled }: Callers, ids: string[]) {
  const hitsByRun = new Map<string, World["seen"]["hits"]>();
  for (const hit of world.seen.hits)
    hitsByRun.set(hit.arguments.run, [...(hitsByRun.get(hit.arguments.run) ?? []), hit]);
  const { results } = await inParallel(ids.length, 16, async (index) => {
    const id = ids[index];
    const read = async (rest: string) => (await fleet.send(`/v1/invocations/${id}${rest}`, { method: "GET" })).body;
    const [envelope, chain] = [await read(""), await read("/audit/export")];
    const audit = chain.events ? verifyAudit(chain) : { valid: false, head: "" };
    const seen = {
      hits: hitsByRun.get(id) ?? [],
      said: said.get(id) ?? [],
      callbacks: world.seen.callbacks.get(id) ?? [],
      closedApprovals: world.seen.closedApprovals,
    };
    const violations = [...findViolations({ envelope, audit, ...seen, cancelledAs: cancelled.get(id) })];
    return { status: String(envelope.status), violations: violations.map((violation) => `${id}: ${violation}`) };
  });
  return { statuses: results.map(({ status }) => status), violations: results.flatMap(({ violations }) => violations) };
}

function countEach(names: string[]): Record<string, number> {
  return Object.fromEntries(
    [...new Set(names)].sort().map((name) => [name, names.filter((other) => other === name).length]),
  );
}

async function rage(plan: StormPlan, dice: Dice, callers: Callers) {
  const ids: string[] = [];
  const faults: string[] = [];
  const heapMegabytes: number[] = [];
  const isOver = () => ids.length >= plan.runs && faults.length >= plan.faults;
  const workflow = async () => {
    while (!isOver()) await callers.run(ids[ids.push(`run-${ids.length}`) - 1]);
  };
  const saboteur = async () => {
    for (let turn = 0; !isOver(); turn += 1) {
      await sleep(dice("calm", turn) * LONGEST_CALM_MS);
      const fault = FAULTS[turn] ?? pick([...FAULTS, "kill", "kill", "freeze"] as const, dice("fault", turn));
      await callers.fleet.inflict(fault, turn);
      faults.push(fault);
      const isSampleDue = ids.length >= ((heapMegabytes.length + 1) * plan.runs) / HEAP_SAMPLES;
      if (isSampleDue && heapMegabytes.length < HEAP_SAMPLES)
        heapMegabytes.push(await callers.fleet.survivor.liveHeapMegabytes());
    }
  };
  await Promise.all([saboteur(), ...Array.from({ length: RUNS_AT_ONCE }, workflow)]);
  return { ids, faults, heapMegabytes };
}

/** Mixed runs on three replicas under seeded faults, judged afterwards from outside. */
export async function storm(plan: StormPlan) {
  const dice = seededDice(plan.seed);
  const secret = `whsec_${randomBytes(32).toString("base64")}`;
  const callers = new Callers(dice);
  const cluster = await startCluster({ fsync: true });
  try {
    const review = (approval: Approval) =>
      callers.review(approval).catch((error) => callers.surprises.push(String(error)));
    const world = await startWorld(dice, secret, review);
    callers.world = world;
    const env = {
      PORT: "0",
      API_KEYS,
      DATABASE_URL: cluster.url,
      GRAPHS_DIR: inBench("chaos/registry"),
      WORLD_URL: world.url,
      HITL_GATEWAY_URL: `${world.url}/gateway`,
      CALLBACK_ALLOWED_ORIGINS: world.url,
      WEBHOOK_SECRET: secret,
      REPLICA_TIMEOUT_MS: String(REPLICA_TIMEOUT_MS),
      MAX_CONCURRENT_RUNS: "12",
    };
    callers.fleet = await startFleet(plan.command, env, cluster, dice);
    const { ids, faults, heapMegabytes } = await rage(plan, dice, callers);
    const { statuses, violations } = await judge(callers, ids);
    await callers.fleet.stop();
    const exits = callers.fleet.unaskedExits.map((log) => `a replica stopped by itself:\n${log}`);
    const forged = world.seen.badSignatures > 0 ? [`${world.seen.badSignatures} deliveries had a bad signature`] : [];
    return {
      runs: countEach(statuses),
      faults: countEach(faults),
      toolCalls: countEach(world.seen.hits.map(({ tool }) => tool)),
      decisions: countEach(
        [...callers.said.values()].flat().map(({ approval, decision }) => `${approval.kind} ${decision}`),
      ),
      heapMegabytes,
      violations: [...violations, ...callers.surprises, ...exits, ...forged],
    };
  } finally {
    await callers.fleet?.stop();
    await callers.world?.close();
    await cluster.destroy();
  }
}
