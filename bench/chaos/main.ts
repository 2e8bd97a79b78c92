// npm run chaos [-- runs [seed ...] [--upgrade-from <a built checkout of the last release>]]
// It exits with 1 if a promise was broken or memory did not level off.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { demand, report, round } from "../support/figures.ts";
import { BUILT_SERVICE } from "../support/processes.ts";
import { FAULTS } from "./fleet.ts";
import { storm } from "./storm.ts";

const MAX_SHOWN = 40;

function refuse(message: string): never {
  console.error(message);
  process.exit(2);
}

const { values, positionals } = parseArgs({ options: { "upgrade-from": { type: "string" } }, allowPositionals: true });
const [runs = 5000, ...seeds] = positionals.map(Number);
if (![runs, ...seeds].every(Number.isInteger) || runs < 1)
  refuse("Give the number of runs for each seed, and then the seeds, all as whole numbers.");
const old = values["upgrade-from"];
if (old !== undefined && !existsSync(resolve(old, "dist/cli/main.js")))
  refuse(`${old} is not a built checkout. Run npm ci and npm run build there.`);
const oldCommand = old === undefined ? undefined : [resolve(old, "bin/synedrix-runtime.js"), "serve"];

for (const seed of seeds.length > 0 ? seeds : [1]) {
  const startedAt = performance.now();
  const plan = { runs, seed, faults: FAULTS.length, command: BUILT_SERVICE, oldCommand };
  const { violations, heapMegabytes, counts } = await storm(plan);
  console.log(`Seed ${seed} took ${Math.round((performance.now() - startedAt) / 1000)} s.`);
  for (const [what, count] of Object.entries(counts)) console.log(what, count);
  report("the surviving replica's live heap at each fifth, MB", heapMegabytes.map(round).join(", "));
  demand("samples", heapMegabytes.length, { atLeast: 4 });
  demand("the last of those over the second", (heapMegabytes.at(-1) ?? 0) / heapMegabytes[1], { atMost: 1.15 });
  for (const violation of violations.slice(0, MAX_SHOWN)) console.log(violation);
  demand("violations", violations.length, { atMost: 0 });
}
process.exit();
