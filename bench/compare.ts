// npm run bench:compare -- <another checkout, built>. It runs the work `short` on both, and exits with 1 if this one
// ends over 5% fewer runs a second.
import { resolve } from "node:path";
import { costOf } from "./support/costs.ts";
import { alternate, demand, median, report, round, withSpread } from "./support/figures.ts";
import { openLab, type Side } from "./support/lab.ts";
import { inParallel, runOnce } from "./support/load.ts";

const ROUNDS = 12;
const AT_ONCE = 32;
const WARM_UP_RUNS = 1500;
const RUNS_A_ROUND = 640;

const [checkout] = process.argv.slice(2);
if (!checkout) {
  console.error("Usage: npm run bench:compare -- <another checkout, built>");
  process.exit(2);
}
const lab = await openLab();
try {
  const sides = {
    this: await lab.product(),
    other: await lab.product({}, [], [resolve(checkout, "bin/synedrix-runtime.js"), "serve"]),
  };
  const load = (side: Side, count: number) => inParallel(count, AT_ONCE, () => runOnce(side));
  for (const side of Object.values(sides)) await load(side, WARM_UP_RUNS);
  const rates = await alternate(sides, ROUNDS, async (side) => (await load(side, RUNS_A_ROUND)).perSecond);
  for (const [name, side] of Object.entries(sides)) {
    report(`runs/s: ${name}`, withSpread(rates[name]));
    const { serviceMs, postgresMs } = await costOf(lab, side, () => load(side, RUNS_A_ROUND));
    const times = [serviceMs, postgresMs].map((total) => round(total / RUNS_A_ROUND));
    report(`a run's processor ms, in Node and PostgreSQL: ${name}`, times.join(" and "));
  }
  demand("runs/s over the other's", median(rates.this) / median(rates.other), { atLeast: 0.95 });
} finally {
  await lab.close();
}
process.exit();
