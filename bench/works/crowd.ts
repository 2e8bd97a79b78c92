import { demand, median, report, round } from "../support/figures.ts";
import type { Lab } from "../support/lab.ts";
import { inParallel, runOnce } from "../support/load.ts";

const RUNS = 2000;

/** All at once, on a model that takes 2 s. `runOnce` throws unless every one succeeds. */
export async function crowd(lab: Lab): Promise<void> {
  const product = await lab.product({ MAX_CONCURRENT_RUNS: String(RUNS) });
  const { results, perSecond } = await inParallel(RUNS, RUNS, () => runOnce(product, { agent_id: "slow-agent" }));
  report(
    `${results.length} succeeded; s for all, and for the median run`,
    `${round(RUNS / perSecond)} and ${round(median(results) / 1000)}`,
  );
  demand("peak resident MB", product.peakResidentMegabytes(), { atMost: 1000 });
}
