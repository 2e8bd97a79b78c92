import { url as debuggerUrl } from "node:inspector";
import type { ConnectionOptions } from "node:tls";
import { Worker } from "node:worker_threads";
import type { Logger } from "pino";
import { loopTicks, STALL_MS, stalledMs } from "../contract/timeouts.ts";
import type { Settings } from "../settings/settings.ts";
import { APPLICATION_NAME, heartbeatTimeouts } from "./postgres.ts";
import { postgresAddress } from "./postgres-address.ts";

const RUN_ID_KEY = "synedrix.runningCodeOf";

export interface WatchdogData {
  replicaId: string;
  loopTicks: Int32Array;
  stallMs: number;
  renewMs: number;
  maxStallMs: number;
  endsProcess: boolean;
  /** The main thread has a function under this global symbol, which gives the run whose code is running. */
  runIdKey: string;
  /** The embedded database has none, and no other replica to lose a lease to. */
  connection?: {
    connectionString: string;
    ssl: ConnectionOptions | false | undefined;
    checksHostName: boolean;
    fallback_application_name: string;
    connectionTimeoutMillis: number;
    query_timeout: number;
  };
}

type WatchdogSettings = Pick<Settings, "databaseUrl" | "databaseCaCert" | "replicaTimeoutMs" | "maxStallMs">;

interface WatchdogParts {
  settings: WatchdogSettings;
  log: Logger;
  replicaId: string;
  /** The process is this replica's alone, so a replica that is stuck may end it. */
  endsProcess: boolean;
  runningCodeOf(): string | undefined;
}

function connectionOf({ databaseUrl, databaseCaCert, replicaTimeoutMs }: WatchdogSettings): WatchdogData["connection"] {
  if (!databaseUrl) return undefined;
  const { connectionString, ssl } = postgresAddress(databaseUrl, databaseCaCert);
  // A function cannot be sent to a thread.
  const { checkServerIdentity, ...plain } = ssl || {};
  const { connectMs, queryMs } = heartbeatTimeouts(replicaTimeoutMs);
  return {
    connectionString,
    ssl: ssl && plain,
    checksHostName: checkServerIdentity === undefined,
    fallback_application_name: APPLICATION_NAME,
    connectionTimeoutMillis: connectMs,
    query_timeout: queryMs,
  };
}

/**
 * Starts a thread that renews the lease while the event loop is blocked, for up to `MAX_STALL_MS`, and notes which
 * run is blocking it. It makes no query at other times. This gives the function that stops it.
 */
export function startWatchdog({ settings, log, replicaId, endsProcess, runningCodeOf }: WatchdogParts): () => unknown {
  if (!settings.databaseUrl && !endsProcess) return () => {};
  // The first reading starts the ticks.
  stalledMs();
  Reflect.set(globalThis, Symbol.for(RUN_ID_KEY), runningCodeOf);
  const workerData: WatchdogData = {
    replicaId,
    loopTicks,
    stallMs: STALL_MS,
    renewMs: settings.replicaTimeoutMs / 4,
    maxStallMs: settings.maxStallMs,
    // A breakpoint blocks the event loop too.
    endsProcess: endsProcess && debuggerUrl() === undefined,
    runIdKey: RUN_ID_KEY,
    connection: connectionOf(settings),
  };
  const worker = new Worker(new URL("./watchdog-thread.js", import.meta.url), {
    workerData,
    execArgv: [],
    resourceLimits: { maxYoungGenerationSizeMb: 2 },
  });
  worker.on("error", (err) => log.error({ err }, "the watchdog has failed, so a long stall will now cost the lease"));
  worker.unref();
  return () => worker.terminate();
}
