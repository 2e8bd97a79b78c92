import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const MAX_KEPT_LINES = 50;
const MS_A_TICK = 10;

export const inBench = (path: string) => fileURLToPath(new URL(`../${path}`, import.meta.url));
/** The product as it ships. */
export const BUILT_SERVICE = [inBench("../bin/synedrix-runtime.js"), "serve"];
export const WITH_HEAP_PROBE = ["--expose-gc", "--import", new URL("./heap-probe.mjs", import.meta.url).href];

export type Server = Awaited<ReturnType<typeof startServer>>;

/** Starts a Node program that prints a JSON line with its `url` once it listens. */
export async function startServer(words: string[], env: Record<string, string> = {}) {
  const child = spawn(process.execPath, words, {
    cwd: tmpdir(),
    env: { PATH: process.env.PATH, ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const exited = once(child, "close");
  const complaints: string[] = [];
  let onHeap = (_bytes: number) => {};
  const url = await new Promise<string>((resolve, reject) => {
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        if (line.startsWith('{"heapUsed"')) onHeap(JSON.parse(line).heapUsed);
        else if (line.includes('"msg":"listening"')) resolve(JSON.parse(line).url);
        else if (!line.startsWith('{"level":"info"') && complaints.push(line) > MAX_KEPT_LINES) complaints.shift();
      });
    }
    exited.then(() => reject(new Error(`${words.join(" ")} stopped:\n${complaints.join("\n")}`)));
  });
  return {
    url,
    child,
    /** The last lines that were not plain information. */
    complaints,
    async stop(signal: NodeJS.Signals = "SIGKILL") {
      child.kill(signal);
      await exited;
    },
    /** Needs `WITH_HEAP_PROBE`. */
    liveHeapMegabytes: () =>
      new Promise<number>((resolve, reject) => {
        exited.then(() => reject(new Error(`it stopped by itself:\n${complaints.join("\n")}`)));
        onHeap = (bytes) => resolve(bytes / 1e6);
        child.kill("SIGUSR2");
      }),
    residentMegabytes: () => statusMegabytes(child.pid, "VmRSS"),
    peakResidentMegabytes: () => statusMegabytes(child.pid, "VmHWM"),
  };
}

/** On Linux. */
function statusMegabytes(pid: number | undefined, field: string): number {
  const [, kibibytes] = new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8")) ?? [];
  return (Number(kibibytes) * 1024) / 1e6;
}

/** User and system time so far, on Linux. */
export function processorMs(pid: number | undefined): number {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8")
    .replace(/^.*\) /, "")
    .split(" ");
  return (Number(fields[11]) + Number(fields[12])) * MS_A_TICK;
}
