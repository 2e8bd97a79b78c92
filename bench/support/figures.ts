export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export const round = (value: number) => Number(value.toPrecision(3)).toLocaleString("en");

export function withSpread(values: number[]): string {
  return `${round(median(values))} (${round(Math.min(...values))} to ${round(Math.max(...values))})`;
}

/** Measures each side once a round, in a changing order, so that drift and another side's leftovers fall on all alike. */
export async function alternate<Side>(
  sides: Record<string, Side>,
  rounds: number,
  measure: (side: Side) => Promise<number>,
) {
  const names = Object.keys(sides);
  const figures = Object.fromEntries(names.map((name): [string, number[]] => [name, []]));
  for (let round = 0; round < rounds; round += 1) {
    const first = (round >> 1) % names.length;
    const order = [...names.slice(first), ...names.slice(0, first)];
    for (const name of round % 2 ? order.reverse() : order) figures[name].push(await measure(sides[name]));
  }
  return figures;
}

export function report(what: string, figure: string): void {
  console.log(`  ${what.padEnd(60)} ${figure}`);
}

/** Reports a figure that has a bound, and makes the benchmark fail if it is missed. */
export function demand(what: string, value: number, bound: { atLeast: number } | { atMost: number }): void {
  const [isMet, wanted] =
    "atLeast" in bound
      ? [value >= bound.atLeast, `at least ${bound.atLeast}`]
      : [value <= bound.atMost, `at most ${bound.atMost}`];
  report(what, `${round(value)}  ${isMet ? "meets" : "MISSES"} ${wanted}`);
  if (!isMet) process.exitCode = 1;
}
