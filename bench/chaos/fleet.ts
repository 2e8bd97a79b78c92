import { setTimeout as sleep } from "node:timers/promises";
import type { Cluster } from "../../test/support/postgres.ts";
import { call } from "../support/load.ts";
import { type Server, startServer, WITH_HEAP_PROBE } from "../support/processes.ts";
import { type Dice, pick } from "./dice.ts";

export const REPLICA_TIMEOUT_MS = 3000;
const REPLICAS = 3;
const RETRY_MS = 100;
const REQUEST_PATIENCE_MS = 180_000;
const START_TRIES = 3;

export const FAULTS = ["kill", "freeze", "database restart", "terminate", "database crash"] as const;
export type Fault = (typeof FAULTS)[number];

export type Fleet = Awaited<ReturnType<typeof startFleet>>;

/** Three replicas on one database. The first is frozen like the others but never ended, so its memory can be watched. */
export async function startFleet(command: string[], env: Record<string, string>, cluster: Cluster, dice: Dice) {
  const start = (tries = START_TRIES): Promise<Server> =>
    startServer([...WITH_HEAP_PROBE, ...command], env).catch((error) =>
      tries > 1 ? start(tries - 1) : Promise.reject(error),
    );
  const replicas = await Promise.all(Array.from({ length: REPLICAS }, () => start()));
  const unaskedExits: string[] = [];
  const noteIfGone = ({ child, complaints }: Server) => {
    if (child.exitCode !== null || child.signalCode !== null) unaskedExits.push(complaints.slice(-15).join("\n"));
  };
  let requests = 0;

  async function replace(index: number, signal: NodeJS.Signals) {
    noteIfGone(replicas[index]);
    await replicas[index].stop(signal);
    replicas[index] = await start();
  }

  return {
    unaskedExits,
    survivor: replicas[0],
    async inflict(fault: Fault, turn: number) {
      const victim = 1 + Math.floor(dice("victim", turn) * (REPLICAS - 1));
      if (fault === "kill" || fault === "terminate") return replace(victim, fault === "kill" ? "SIGKILL" : "SIGTERM");
      if (fault !== "freeze") return cluster.restart(fault === "database crash" ? "immediate" : "fast");
      const { child } = pick(replicas, dice("frozen", turn));
      child.kill("SIGSTOP");
      await sleep(REPLICA_TIMEOUT_MS * (1 + dice("frozen for", turn)));
      child.kill("SIGCONT");
    },
    /** Sends a request as a careful caller does: again, to another replica, after no answer or a 429 or 503. */
    async send(path: string, options: Parameters<typeof call>[2]) {
      for (
        const giveUpAt = performance.now() + REQUEST_PATIENCE_MS;
        performance.now() < giveUpAt;
        await sleep(RETRY_MS)
      ) {
        const reply = await call(replicas[requests++ % REPLICAS], path, { prefer: "respond-async", ...options }).catch(
          () => undefined,
        );
        if (reply && reply.status !== 503 && reply.status !== 429) return reply;
      }
      throw new Error(`no replica answered ${path}`);
    },
    async stop() {
      replicas.forEach(noteIfGone);
      await Promise.all(replicas.map((replica) => replica.stop()));
    },
  };
}
