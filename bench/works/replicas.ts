import { alternate, demand, median, report, withSpread } from "../support/figures.ts";
import type { Lab, Side } from "../support/lab.ts";
import { inParallel, runOnce } from "../support/load.ts";

const SLOTS = 32;
const RUNS = 6 * SLOTS;
const ROUNDS = 3;

/** Every request goes to the first replica, so the second gets its work through the queue alone. */
export async function replicas(lab: Lab): Promise<void> {
  const env = { MAX_CONCURRENT_RUNS: String(SLOTS) };
  const sides = { one: await lab.product(env), two: await lab.product(env) };
  await lab.product({ ...env, DATABASE_URL: sides.two.databaseUrl });
  const load = async (side: Side) =>
    (await inParallel(RUNS, RUNS, () => runOnce(side, { agent_id: "slow-agent" }))).perSecond;
  const rates = await alternate(sides, ROUNDS, load);
  for (const [name, values] of Object.entries(rates))
    report(`${SLOTS} slots each and a 2 s model, runs/s: ${name}`, withSpread(values));
  demand("two replicas over one", median(rates.two) / median(rates.one), { atLeast: 1.8 });
}
