import { randomBytes, randomInt } from "node:crypto";
import { costOf, storedBytes } from "../support/costs.ts";
import { alternate, demand, median, report, round, withSpread } from "../support/figures.ts";
import type { Lab, Side } from "../support/lab.ts";
import { inParallel, runOnce } from "../support/load.ts";
import { inBench } from "../support/processes.ts";

const ROUNDS = 8;
const AT_ONCE = 32;
const WARM_UP_RUNS = 1500;
const RUNS_A_ROUND = 640;
const SINGLE_RUNS_A_ROUND = 100;
const CUSTOMERS = 1000;

const GOVERNED = {
  GRAPHS_DIR: inBench("governed-registry"),
  SIGNING_KEYS: `bench:${randomBytes(32).toString("base64")}`,
};

/** The ticket taints the run, so the action goes ahead only because the metadata vouches for its argument. */
function governedShape() {
  return { untrusted_input: "A stranger's ticket.", metadata: { customer: `c${randomInt(CUSTOMERS)}`, size: 16 } };
}

/** Two model calls and one tool. */
export async function shortRuns(lab: Lab): Promise<void> {
  const sides: Record<string, Side> = {
    product: await lab.product(),
    "product, tracing": await lab.product(lab.tracing),
    "product, governed": await lab.product(GOVERNED),
    stock: await lab.peer("stock"),
    dbos: await lab.peer("dbos"),
  };
  const load = (side: Side, count: number, width: number) =>
    inParallel(count, width, () => runOnce(side, side === sides["product, governed"] ? governedShape() : {}));
  for (const side of Object.values(sides)) await load(side, WARM_UP_RUNS, AT_ONCE);

  const rates = await alternate(sides, ROUNDS, async (side) => (await load(side, RUNS_A_ROUND, AT_ONCE)).perSecond);
  for (const [name, values] of Object.entries(rates)) report(`${AT_ONCE} at once, runs/s: ${name}`, withSpread(values));
  demand("runs/s over stock's", median(rates.product) / median(rates.stock), { atLeast: 2 });
  demand("the same, governed", median(rates["product, governed"]) / median(rates.stock), { atLeast: 1.7 });
  report("the same, tracing", round(median(rates["product, tracing"]) / median(rates.stock)));

  const runs = WARM_UP_RUNS + ROUNDS * RUNS_A_ROUND;
  demand("kB of spans received a traced run", (await lab.tracedBytes()) / runs / 1000, { atLeast: 1 });
  for (const name of ["product", "product, governed", "stock", "dbos"]) {
    const side = sides[name];
    const cost = await costOf(lab, side, () => load(side, RUNS_A_ROUND, AT_ONCE));
    const each = (total: number) => round(total / RUNS_A_ROUND);
    const stored = round((await storedBytes(side)) / (runs + RUNS_A_ROUND) / 1000);
    report(
      `a run's statements, WAL kB and stored kB: ${name}`,
      `${each(cost.statements)}, ${each(cost.walBytes / 1000)} and ${stored}`,
    );
    report(
      `a run's processor ms, in Node and PostgreSQL: ${name}`,
      `${each(cost.serviceMs)} and ${each(cost.postgresMs)}`,
    );
  }
  const alone = await costOf(lab, sides.product, () => load(sides.product, SINGLE_RUNS_A_ROUND, 1));
  report("one at a time, a run's statements: product", round(alone.statements / SINGLE_RUNS_A_ROUND));

  const times = await alternate(sides, ROUNDS, async (side) =>
    median((await load(side, SINGLE_RUNS_A_ROUND, 1)).results),
  );
  for (const [name, values] of Object.entries(times)) report(`one at a time, ms: ${name}`, withSpread(values));
  demand("latency over stock's", median(times.product) / median(times.stock), { atMost: 1 });
  demand("latency over DBOS's", median(times.product) / median(times.dbos), { atMost: 1.2 });
  report("the same, tracing", round(median(times["product, tracing"]) / median(times.stock)));
}
