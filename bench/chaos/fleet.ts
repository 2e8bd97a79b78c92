import { setTimeout as sleep } from "node:timers/promises";
import type { Cluster } from "../../test/support/postgres.ts";
import { call } from "../support/load.ts";
import { type Server, startServer, WITH_HEAP_PROBE } from "../support/processes.ts";
import { type Dice, pick } from "./dice.ts";

export const REPLICA_TIMEOUT_MS = 3000;
export const REPLICAS = 3;
const RETRY_MS = 100;
const REQUEST_PATIENCE_MS = 180_000;
const START_TRIES = 3;

export const FAULTS = ["kill", "freeze", "database restart", "terminate", "database crash"] as const;
export type Fault = (typeof FAULTS)[number];

export interface Release {
  /** These are Node's arguments for serving. */
  command: string[];
  env: Record<string, string>;
}

/** `isCurrentOnly` is for a request that the last release does not know. */
type Request = Parameters<typeof call>[2] & { isCurrentOnly?: boolean };

function startReplica(release: Release, tries = START_TRIES): Promise<Server> {
  return startServer([...WITH_HEAP_PROBE, ...release.command], release.env).catch((error) =>
    tries > 1 ? startReplica(release, tries - 1) : Promise.reject(error),
  );
}

/** Three replicas on one database. The first is frozen like the others but never killed, so its memory can be watched. */
export class Fleet {
  readonly unaskedExits: string[] = [];
  /** This is when the last old replica had been replaced. */
  upgradedAt = 0;
  readonly #dice: Dice;
  readonly #replicas: Server[] = [];
  #releases!: { current: Release; old?: Release };
  /** The replicas before this index run the current release. */
  #upgraded = REPLICAS;
  #requests = 0;
  #isStopped = false;

  constructor(dice: Dice) {
    this.#dice = dice;
  }

  get survivor(): Server {
    return this.#replicas[0];
  }

  /** The share of replicas that still run the last release. */
  get oldShare(): number {
    return 1 - this.#upgraded / REPLICAS;
  }

  async start(current: Release, old?: Release): Promise<void> {
    this.#releases = { current, old };
    this.#upgraded = old ? 0 : REPLICAS;
    const starts = Array.from({ length: REPLICAS }, async (_, index) => {
      this.#replicas[index] = await startReplica(old ?? current);
    });
    // Every start is awaited, so that `stop` finds the replicas that did come up.
    await Promise.allSettled(starts);
    await Promise.all(starts);
  }

  async upgradeOne(): Promise<void> {
    await this.#replace(this.#upgraded, "SIGTERM", this.#releases.current);
    this.#upgraded += 1;
    this.upgradedAt = performance.now();
  }

  async inflict(fault: Fault, turn: number, cluster: Cluster): Promise<void> {
    if (fault === "kill" || fault === "terminate") {
      const victim = 1 + Math.floor(this.#dice("victim", turn) * (REPLICAS - 1));
      const { current, old = current } = this.#releases;
      return this.#replace(victim, fault === "kill" ? "SIGKILL" : "SIGTERM", victim < this.#upgraded ? current : old);
    }
    if (fault !== "freeze") return cluster.restart(fault === "database crash" ? "immediate" : "fast");
    const { child } = pick(this.#replicas, this.#dice("frozen", turn));
    child.kill("SIGSTOP");
    await sleep(REPLICA_TIMEOUT_MS * (1 + this.#dice("frozen for", turn)));
    child.kill("SIGCONT");
  }

  /** Sends a request as a careful caller does: again, to another replica, after no answer or a 429 or 503. */
  async send(path: string, { isCurrentOnly, ...request }: Request) {
    const giveUpAt = performance.now() + REQUEST_PATIENCE_MS;
    let needsCurrent = isCurrentOnly;
    for (; performance.now() < giveUpAt && !this.#isStopped; await sleep(RETRY_MS)) {
      const index = this.#requests++ % (needsCurrent ? this.#upgraded : REPLICAS);
      const isOld = index >= this.#upgraded;
      const reply = await call(this.#replicas[index], path, { prefer: "respond-async", ...request }).catch(() => {});
      if (!reply) continue;
      // The last release does not know a `possible_repeat`, nor the digest that an edit gives a pending approval.
      const isUnknownToIt = isOld && (reply.status === 500 || reply.body.code === "digest_mismatch");
      if (!isUnknownToIt && ![429, 503].includes(reply.status)) return reply;
      // It takes many seconds to give up on a decision, so the manual has callers go on to a newer replica.
      needsCurrent ||= isOld && this.#upgraded > 0;
    }
    throw new Error(`no replica answered ${path}`);
  }

  async stop(): Promise<void> {
    if (this.#isStopped) return;
    this.#isStopped = true;
    await Promise.all(this.#replicas.map((replica) => this.#end(replica, "SIGKILL")));
  }

  async #replace(index: number, signal: NodeJS.Signals, release: Release): Promise<void> {
    await this.#end(this.#replicas[index], signal);
    this.#replicas[index] = await startReplica(release);
  }

  #end(replica: Server, signal: NodeJS.Signals): Promise<void> {
    const { child, complaints } = replica;
    if (child.exitCode !== null || child.signalCode !== null) this.unaskedExits.push(complaints.slice(-15).join("\n"));
    return replica.stop(signal);
  }
}
