import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const START_TIMEOUT_MS = 300_000;
const POLL_MS = 200;
const MAX_LOG_CHARS = 8000;

/** A folder that real programs run in. They get it as HOME, and none of this process's keys or proxies. */
export function createWorkplace() {
  const folder = mkdtempSync(join(tmpdir(), "synedrix-real-"));
  const stops: (() => Promise<unknown>)[] = [];

  function start(command: string, args: string[], env: Record<string, string>) {
    const child = spawn(command, args, {
      cwd: folder,
      env: { PATH: process.env.PATH, HOME: folder, ...env },
      stdio: ["ignore", "pipe", "pipe"],
      // A group of its own, so that its workers end with it.
      detached: true,
    });
    let log = "";
    const keep = (chunk: Buffer) => {
      log = (log + chunk).slice(-MAX_LOG_CHARS);
    };
    child.stdout.on("data", keep);
    child.stderr.on("data", keep);
    const exited = once(child, "exit");
    const isRunning = () => child.exitCode === null && child.signalCode === null;
    const stop = async () => {
      if (child.pid && isRunning()) process.kill(-child.pid, "SIGKILL");
      await exited;
    };
    stops.push(stop);
    return { exited, isRunning, stop, log: () => log };
  }

  return {
    folder,
    write(name: string, text: string): string {
      const path = join(folder, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, text);
      return path;
    },
    async run(command: string, args: string[], env: Record<string, string>): Promise<void> {
      const { exited, log } = start(command, args, env);
      const [code] = await exited;
      if (code !== 0) throw new Error(`${command} ${args.join(" ")} ended with ${code}:\n${log()}`);
    },
    async serve(command: string, args: string[], env: Record<string, string>, isReady: () => Promise<unknown>) {
      const { isRunning, stop, log } = start(command, args, env);
      const deadline = Date.now() + START_TIMEOUT_MS;
      while (!(await isReady().catch(() => false))) {
        if (!isRunning() || Date.now() > deadline) throw new Error(`${command} did not start:\n${log()}`);
        await sleep(POLL_MS);
      }
      return { stop, log };
    },
    async close() {
      await Promise.all(stops.map((stop) => stop()));
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
