export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export const round = (value: number) => Number(value.toPrecision(3)).toLocaleString("en");

export function withSpread(values: number[]): string {
  return `${round(median(values))} (${round(Math.min(...values))} to ${round(Math.max(...values))})`;
}

/** Measures each side once a round, starting with another each round, so that drift in the machine falls on all alike. */
export async function alternate<Side>(
  sides: Record<string, Side>,
  rounds: number,
  measure: (side: Side) => Promise<number>,
) {
  const names = Object.keys(sides);
  const figures = Object.fromEntries(names.map((name): [string, number[]] => [name, []]));
  for (let turn = 0; turn < rounds * names.length; turn += 1) {
    const name = names[(turn + Math.floor(turn / names.length)) % names.length];
    figures[name].push(await measure(sides[name]));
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
