import { setTimeout as sleep } from "node:timers/promises";
import { alternate, demand, median, report, round, withSpread } from "../support/figures.ts";
import { type Lab, type Side, storedBytes, transactionCount } from "../support/lab.ts";
import { inParallel, runOnce } from "../support/load.ts";

const ROUNDS = 5;
const AT_ONCE = 32;
const WARM_UP_RUNS = 1500;
const RUNS_A_ROUND = 640;
const SINGLE_RUNS_A_ROUND = 100;
const STATISTICS_DELAY_MS = 11_000;

/** Two model calls and one tool. */
export async function shortRuns(lab: Lab): Promise<void> {
  const sides: Record<string, Side> = {
    product: await lab.product(),
    "product, tracing": await lab.product(lab.tracing),
    stock: await lab.peer("stock"),
    dbos: await lab.peer("dbos"),
  };
  const load = (side: Side, count: number, width: number) => inParallel(count, width, () => runOnce(side));
  for (const side of Object.values(sides)) await load(side, WARM_UP_RUNS, AT_ONCE);

  const rates = await alternate(sides, ROUNDS, async (side) => (await load(side, RUNS_A_ROUND, AT_ONCE)).perSecond);
  for (const [name, values] of Object.entries(rates)) report(`${AT_ONCE} at once, runs/s: ${name}`, withSpread(values));
  demand("runs/s over stock's", median(rates.product) / median(rates.stock), { atLeast: 1.5 });
  report("the same, tracing", round(median(rates["product, tracing"]) / median(rates.stock)));

  const runs = WARM_UP_RUNS + ROUNDS * RUNS_A_ROUND;
  await sleep(STATISTICS_DELAY_MS);
  for (const name of ["product", "stock", "dbos"]) {
    const [transactions, bytes] = [await transactionCount(sides[name]), await storedBytes(sides[name])];
    report(
      `transactions and stored kB a run: ${name}`,
      `${round(transactions / runs)} and ${round(bytes / runs / 1000)}`,
    );
  }

  const times = await alternate(sides, ROUNDS, async (side) =>
    median((await load(side, SINGLE_RUNS_A_ROUND, 1)).results),
  );
  for (const [name, values] of Object.entries(times)) report(`one at a time, ms: ${name}`, withSpread(values));
  demand("latency over stock's", median(times.product) / median(times.stock), { atMost: 1 });
  report("the same, tracing", round(median(times["product, tracing"]) / median(times.stock)));
}
