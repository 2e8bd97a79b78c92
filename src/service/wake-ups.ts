import type pg from "pg";
import type { Sweeper } from "../replica/sweeper.ts";
import type { Runtime } from "../runs/runtime.ts";

const HOUR_MS = 3_600_000;

/**
 * Has other replicas' commits, timers and the hour wake this one, and gives the function that stops that. A lone
 * process on the embedded database hears of its own commits already, and needs only the hour.
 */
export async function startWakeUps(
  runtime: Runtime,
  sweeper: Sweeper,
  pool: pg.Pool | undefined,
): Promise<() => unknown> {
  const { log, replica, deliverer } = runtime;
  const tidy = () => sweeper.tidy().catch((error: unknown) => log.warn({ err: error }, "the hourly tidying failed"));
  void tidy();
  if (!pool) {
    const timer = setInterval(tidy, HOUR_MS);
    return () => clearInterval(timer);
  }
  const wakers = { run: replica.pull, delivery: () => deliverer.wake(), expiry: sweeper.expire };
  const { startJobs } = await import("../store/jobs.ts");
  const jobs = await startJobs({ pool, log, onWake: (kind) => wakers[kind](), onHourly: tidy });
  return () => jobs.stop();
}
