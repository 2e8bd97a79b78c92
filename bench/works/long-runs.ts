import { storedBytes } from "../support/costs.ts";
import { alternate, demand, median, report, round, withSpread } from "../support/figures.ts";
import type { Lab, Side } from "../support/lab.ts";
import { runOnce } from "../support/load.ts";

const ROUNDS = 5;
const TURN_BYTES = 1000;

/** Each turn is a model call and a tool call whose result is 1 kB. */
export async function longRuns(lab: Lab): Promise<void> {
  const sides: Record<string, Side> = {
    product: await lab.product(),
    "product, tracing": await lab.product(lab.tracing),
    stock: await lab.peer("stock"),
  };
  const run = (side: Side, turns: number) => runOnce(side, { turns, bytes: TURN_BYTES });
  const megabytesOf = async (side: Side, turns: number) => {
    const before = await storedBytes(side);
    const ms = await run(side, turns);
    return { ms, megabytes: ((await storedBytes(side)) - before) / 1e6 };
  };
  // This is the warm-up too.
  const stored = await alternate(sides, 1, async (side) => (await megabytesOf(side, 200)).megabytes);
  const times = await alternate(sides, ROUNDS, async (side) => (await run(side, 200)) / 1000);
  for (const [name, values] of Object.entries(times)) report(`200 turns, s: ${name}`, withSpread(values));
  demand("speed over stock's", median(times.stock) / median(times.product), { atLeast: 3 });
  report("the same, tracing", round(median(times.stock) / median(times["product, tracing"])));
  report("200 turns, stored MB: stock", round(stored.stock[0]));
  demand("200 turns, stored MB: product", stored.product[0], { atMost: 1.3 });

  const longest = await megabytesOf(sides.product, 2000);
  report("2,000 turns: s and stored MB", `${round(longest.ms / 1000)} and ${round(longest.megabytes)}`);
  demand("stored bytes of 2,000 turns over 200's", longest.megabytes / stored.product[0], { atMost: 11 });
}
