import { existsSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import lockfile from "proper-lockfile";
import { ConfigurationError } from "../contract/errors.ts";

/**
 * How long a lock must have gone untouched before it is taken over. The embedded database can block its process
 * for seconds, so silence alone proves little: where the holder can be looked up, that decides.
 */
const STALE_MS = { dead: 2_000, unknown: 8_000, alive: 3_600_000 };
const TOUCH_MS = 1_000;
const WAIT_MS = STALE_MS.unknown + 2 * TOUCH_MS;
const RETRY_MS = 100;
const HAS_PROC = existsSync("/proc/self/stat");

interface Holder {
  /** This names the system on which `pid` can be looked up. */
  place: string;
  pid: number;
  started: string | undefined;
}

/** Keeps other processes out of `folder`. Resolves to the function that lets them in again. */
export async function lockFolder(folder: string, onLost: () => void): Promise<() => Promise<void>> {
  const holderFile = join(folder, "holder.json");
  const deadline = performance.now() + WAIT_MS;
  for (;;) {
    const holder = stateOfHolder(holderFile);
    try {
      const options = { lockfilePath: join(folder, "lock"), update: TOUCH_MS, onCompromised: onLost };
      const release = await lockfile.lock(folder, { ...options, stale: STALE_MS[holder] });
      const self: Holder = { place: thisPlace(), pid: process.pid, started: startOf(process.pid) };
      writeFileSync(holderFile, JSON.stringify(self));
      return release;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ELOCKED") throw error;
    }
    if (holder === "alive" || performance.now() > deadline) {
      throw new ConfigurationError(
        `DATA_DIR ${folder} is in use by another process. Stop that one, choose another DATA_DIR, ` +
          "or set DATABASE_URL: several processes can share PostgreSQL, but not the embedded database.",
      );
    }
    await sleep(RETRY_MS);
  }
}

function stateOfHolder(holderFile: string): keyof typeof STALE_MS {
  try {
    const { place, pid, started }: Holder = JSON.parse(readFileSync(holderFile, "utf8"));
    if (place !== thisPlace()) return "unknown";
    return startOf(pid) === started ? "alive" : "dead";
  } catch {
    return "unknown";
  }
}

function thisPlace(): string {
  return HAS_PROC ? `${hostname()} ${readlinkSync("/proc/self/ns/pid")}` : hostname();
}

/** Gives undefined for a process that has ended. On Linux the result also tells a process from a later one with the same id. */
function startOf(pid: number): string | undefined {
  try {
    if (!HAS_PROC) return String(process.kill(pid, 0));
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const [state, ...fields] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    const startTime = fields[18];
    return state === "Z" ? undefined : startTime;
  } catch {
    return undefined;
  }
}
