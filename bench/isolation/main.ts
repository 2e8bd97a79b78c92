// npm run bench:isolation [-- [--checkout <another built checkout>] case...]. It exits with 1 if a case is missed.
import { availableParallelism, loadavg } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { messageOf } from "../../src/contract/errors.ts";
import { startCluster } from "../../test/support/postgres.ts";
import { inBench } from "../support/processes.ts";
import { CROWDS } from "./crowds.ts";
import { FAULTS } from "./faults.ts";
import { type Case, openStage } from "./stage.ts";
import { STALLS } from "./stalls.ts";
import { chargeDuring, warmUp } from "./steady.ts";

const MAX_P99_MS = 2000;
const CASES = new Map(Object.entries({ ...STALLS, ...CROWDS, ...FAULTS }));

const { values, positionals } = parseArgs({ options: { checkout: { type: "string" } }, allowPositionals: true });
const unknown = positionals.find((name) => !CASES.has(name));
if (unknown) {
  console.error(`There is no case ${unknown}. The cases are: ${[...CASES.keys()].join(", ")}.`);
  process.exit(2);
}
const command = join(resolve(values.checkout ?? inBench("..")), "bin/synedrix-runtime.js");

/** Prints the case's figures, and gives its misses. */
async function play(name: string, scene: Case): Promise<string[]> {
  const stage = await openStage(scene, command);
  try {
    await warmUp(stage);
    const abuse = scene.abuse(stage);
    const { charges, failed, unknown, notOnce, p99Ms } = await chargeDuring(stage, abuse);
    const [outcome] = await Promise.allSettled([abuse]);
    const { reportsOnly = [] } = scene;
    const figures = [charges, failed, unknown, notOnce, Math.round(p99Ms)].map((figure) => String(figure).padStart(9));
    const unjudged = reportsOnly.length > 0 ? ` (not judged: ${reportsOnly.join(", ")})` : "";
    console.log(
      `${name.padEnd(17)}${figures.join("")}  ${outcome.status === "fulfilled" ? outcome.value : ""}${unjudged}`,
    );
    return [
      outcome.status === "rejected" && `the abuser: ${messageOf(outcome.reason)}`,
      failed > 0 && "charges failed",
      notOnce > 0 && "charges did not arrive exactly once",
      unknown > 0 && !reportsOnly.includes("unknown") && "charges had unknown outcomes",
      p99Ms >= MAX_P99_MS && !reportsOnly.includes("latency") && `p99 is not under ${MAX_P99_MS} ms`,
    ].filter((miss) => miss !== false);
  } finally {
    await stage.close();
  }
}

const cluster = process.env.TEST_DATABASE_URL ? undefined : await startCluster({ fsync: true });
process.env.TEST_DATABASE_URL ||= cluster?.url;
try {
  console.log(`Node ${process.version}, ${availableParallelism()} cores, load ${loadavg()[0].toFixed(1)}`);
  const columns = ["charges", "failed", "unknown", "not once", "p99 ms"].map((column) => column.padStart(9));
  console.log(`${"case".padEnd(17)}${columns.join("")}  the other tenant`);
  for (const [name, scene] of CASES) {
    if (positionals.length > 0 && !positionals.includes(name)) continue;
    const misses = await play(name, scene).catch((error: unknown) => [messageOf(error)]);
    for (const miss of misses) console.log(`  ${name} MISSES: ${miss}`);
    if (misses.length > 0) process.exitCode = 1;
  }
} finally {
  await cluster?.destroy();
}
process.exit();
