import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const SOURCE = fileURLToPath(new URL("../../src", import.meta.url));
const BUILT = fileURLToPath(new URL("../../bin/synedrix-runtime.js", import.meta.url));
const TSX = new URL("../../node_modules/tsx/dist/loader.mjs", import.meta.url).href;

export const commandFrom = (source: string) => ["--import", TSX, join(source, "cli/main.ts")];

/** Node's arguments for running the command, from source unless it has just been built. */
export const COMMAND = process.env.TEST_IS_BUILT ? [BUILT] : commandFrom(SOURCE);

export interface ServiceProcess {
  url: string;
  child: ChildProcess;
  /** Standard output and error, line by line. */
  lines: string[];
  /** Resolves to the exit code, or null after a signal. */
  exited: Promise<number | null>;
  kill(signal?: NodeJS.Signals): Promise<number | null>;
}

/** Starts `serve` as a process of its own, and rejects with what it printed if it stops instead. */
export function spawnService(env: Record<string, string>, cwd: string, command = COMMAND): Promise<ServiceProcess> {
  const child = spawn(process.execPath, [...command, "serve"], {
    cwd,
    env: { PATH: process.env.PATH, TMPDIR: process.env.TMPDIR, ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const lines: string[] = [];
  const exited = once(child, "close").then(([code]) => code);
  const kill = (signal: NodeJS.Signals = "SIGKILL") => {
    child.kill(signal);
    return exited;
  };
  return new Promise((resolve, reject) => {
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        lines.push(line);
        if (line.includes('"msg":"listening"')) resolve({ url: JSON.parse(line).url, child, lines, exited, kill });
      });
    }
    exited.then((code) => reject(new Error(`the service stopped with code ${code}:\n${lines.join("\n")}`)));
  });
}
