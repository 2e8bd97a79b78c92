// npm run chaos [-- runs [seed]]. It exits with 1 if a promise was broken or memory did not level off.
import { demand, report, round } from "../support/figures.ts";
import { BUILT_SERVICE } from "../support/processes.ts";
import { FAULTS } from "./fleet.ts";
import { storm } from "./storm.ts";

const MAX_SHOWN = 40;

const [runs = 5000, seed = 1] = process.argv.slice(2).map(Number);
if (!Number.isInteger(runs) || runs < 1 || !Number.isInteger(seed)) {
  console.error("Give a number of runs, and then a seed, both as whole numbers.");
  process.exit(2);
}
const { violations, heapMegabytes, ...counts } = await storm({
  runs,
  seed,
  faults: FAULTS.length,
  command: BUILT_SERVICE,
});
for (const [what, count] of Object.entries(counts)) console.log(what, count);
report("the surviving replica's live heap at each fifth, MB", heapMegabytes.map(round).join(", "));
demand("samples", heapMegabytes.length, { atLeast: 4 });
demand("the last of those over the second", (heapMegabytes.at(-1) ?? 0) / heapMegabytes[1], { atMost: 1.15 });
for (const violation of violations.slice(0, MAX_SHOWN)) console.log(violation);
demand("violations", violations.length, { atMost: 0 });
process.exit();
