import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { test } from "vitest";

const MAX_STALL_MS = 1000;
const AS_PROCESS_1 = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"];
const canBeProcess1 = spawnSync(AS_PROCESS_1[0], [...AS_PROCESS_1.slice(1), "true"]).status === 0;

/** Starts a process that runs `code` once its watchdog is watching. `block(ms)` blocks its event loop. */
function watched(code: string, [program, ...words] = [process.execPath]) {
  const script = `
    import { writeSync } from "node:fs";
    import { startWatchdog } from ${JSON.stringify(new URL("../../src/store/watchdog.ts", import.meta.url))};
    const block = (ms, until = () => false) => { for (const end = Date.now() + ms; Date.now() < end && !until(); ); };
    let isWatching = false;
    const runningCodeOf = () => void (isWatching = true);
    const settings = { replicaTimeoutMs: 60_000, maxStallMs: ${MAX_STALL_MS} };
    startWatchdog({ settings, log: console, replicaId: "", endsProcess: true, runningCodeOf });
    block(30_000, () => isWatching);
    await new Promise((resolve) => setTimeout(resolve, 400));
    ${code}`;
  const child = spawn(program, [...words, "--import=tsx", "--input-type=module", "--eval", script]);
  const output = { err: "" };
  child.stderr.on("data", (chunk) => {
    output.err += chunk;
  });
  return { child, output, closed: once(child, "close") };
}

test.concurrent("a process that was frozen for longer than MAX_STALL_MS lives", async ({ expect, onTestFinished }) => {
  const { child, output, closed } = watched(`writeSync(1, "now"); process.kill(process.pid, "SIGSTOP"); block(200);`);
  onTestFinished(() => void child.kill("SIGKILL"));
  await once(child.stdout, "data");
  await sleep(MAX_STALL_MS * 1.5);
  const waking = setInterval(() => child.kill("SIGCONT"), 50);
  onTestFinished(() => clearInterval(waking));
  expect([await closed, output.err]).toEqual([[0, null], ""]);
});

test.concurrent("a process under a debugger gives up its runs, and lives", async ({ expect, onTestFinished }) => {
  const { child, output, closed } = watched(`block(${MAX_STALL_MS * 2.5});`, [
    process.execPath,
    "--inspect=127.0.0.1:0",
  ]);
  onTestFinished(() => void child.kill("SIGKILL"));
  expect([await closed, output.err]).toEqual([[0, null], expect.stringContaining("gives up its runs")]);
});

test
  .runIf(canBeProcess1)
  .concurrent("a stuck process ends itself as process 1 too", async ({ expect, onTestFinished }) => {
    const { child, closed } = watched("block(15_000);", [...AS_PROCESS_1, process.execPath]);
    onTestFinished(() => void child.kill("SIGKILL"));
    expect(await closed).toEqual([137, null]);
  });
