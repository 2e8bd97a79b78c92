// This file is JavaScript so that a worker thread can load it from the source too, with no TypeScript loader.
import { writeSync } from "node:fs";
import { Session } from "node:inspector/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { workerData } from "node:worker_threads";

const TICK_MS = 100;
/** Native code cannot be interrupted, so the main thread may not say whose code it is in. */
const SAMPLE_WAIT_MS = 100;
const KILLED_STATUS = 137;

/** @type {import("./watchdog.ts").WatchdogData} */
const { replicaId, loopTicks, stallMs, renewMs, maxStallMs, endsProcess, runIdKey, connection } = workerData;
/** A longer gap between two looks means that the whole process was frozen, which is no stall of the event loop. */
const longestGapMs = Math.max(Math.min(renewMs, maxStallMs / 4), 2 * TICK_MS);

/** @type {import("pg").Client | undefined} */
let client;

/**
 * The inspector interrupts the main thread, even within an endless loop.
 * @param {string} expression
 * @param {number} waitMs
 */
async function evaluateOnMainThread(expression, waitMs) {
  const session = new Session();
  try {
    session.connectToMainThread();
    const answer = session.post("Runtime.evaluate", { expression });
    return (await Promise.race([answer, sleep(waitMs)]))?.result.value;
  } catch {
    return undefined;
  } finally {
    session.disconnect();
  }
}

async function findBlockingRun() {
  const runId = await evaluateOnMainThread(`globalThis[Symbol.for("${runIdKey}")]?.()`, SAMPLE_WAIT_MS);
  return typeof runId === "string" ? runId : null;
}

function disconnect() {
  client?.end().catch(() => {});
  client = undefined;
}

/**
 * Says whether the statement was run. The driver is loaded at the first stall, which most processes never have.
 * @param {string} sql
 * @param {unknown[]} parameters
 */
async function tryQuery(sql, parameters) {
  if (!connection) return true;
  try {
    if (!client) {
      const { default: pg } = await import("pg");
      const { ssl, checksHostName, ...config } = connection;
      const tls = ssl && !checksHostName ? { ...ssl, checkServerIdentity: () => undefined } : ssl;
      client = new pg.Client({ ...config, ssl: tls }).on("error", () => {});
      await client.connect();
    }
    await client.query(sql, parameters);
    return true;
  } catch {
    disconnect();
    return false;
  }
}

/** @param {string | null} culprit The run that was in its own code throughout the last half of the stall. */
async function giveUp(culprit) {
  // One such stall is proof enough, so the run is counted as having crashed a replica before.
  if (culprit) await tryQuery("update synedrix.runs set crashes = greatest(crashes, 1) where id = $1", [culprit]);
  const msg = `the event loop has been blocked for ${maxStallMs} ms, so this replica gives up its runs`;
  // The logger and `process.stderr` both need the main thread.
  writeSync(2, `${JSON.stringify({ level: "fatal", time: new Date().toISOString(), run_id: culprit, msg })}\n`);
  if (!endsProcess) return;
  process.kill(process.pid, "SIGKILL");
  // Linux ignores that signal from process 1, which this is in a container with no init.
  await evaluateOnMainThread(`process.reallyExit(${KILLED_STATUS})`, maxStallMs);
}

/** Keeps the lease through one stall, and returns when the event loop turns again. */
async function watchOneStall() {
  const ticks = Atomics.load(loopTicks, 0);
  let [stalledMs, renewedAtMs, blamedAtMs, hasGivenUp] = [0, 0, 0, false];
  /** @type {string | null} */
  let blamed = null;
  for (let before = performance.now(); ; ) {
    await sleep(TICK_MS);
    if (Atomics.load(loopTicks, 0) !== ticks) return;
    stalledMs += Math.min(performance.now() - before, longestGapMs);
    before = performance.now();
    if (stalledMs < stallMs || hasGivenUp) continue;
    if (stalledMs >= maxStallMs) {
      hasGivenUp = true;
      await giveUp(blamedAtMs <= maxStallMs / 2 ? blamed : null);
      continue;
    }
    const runId = await findBlockingRun();
    if (runId === blamed && renewedAtMs > 0 && stalledMs - renewedAtMs < renewMs) continue;
    if (runId !== blamed) blamedAtMs = stalledMs;
    // A short stall that is no run's own is not worth a connection.
    if (runId === null && blamed === null && stalledMs < renewMs) continue;
    const sql = "update synedrix.replicas set seen_at = now(), stalled_by = $2 where id = $1";
    if (await tryQuery(sql, [replicaId, runId])) [blamed, renewedAtMs] = [runId, stalledMs];
  }
}

for (;;) {
  await watchOneStall();
  disconnect();
}
