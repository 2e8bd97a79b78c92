// Runs random graph files under pauses, restarts and kills, and judges what reaches the tool server.
// Usage: tsx bench/graphs.ts [runs] [seed] [--source SRC_FOLDER] [--graph NUMBER] [--show COUNT]
// A seed fixes the graphs, the lists that reads give and the reviewer's answers. It does not fix timing.
import { parseArgs } from "node:util";
import startPostgres from "../test/support/global-setup.ts";
import { type Counts, describeFinding, type Finding, play, type Round } from "../test/support/graph-judge/play.ts";

const RUNS_IN_A_ROUND = 500;
const GRAPHS_IN_A_ROUND = 50;
/** A replica keeps one core busy. */
const ROUNDS_AT_ONCE = 2;

const text = { type: "string" } as const;
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { source: text, graph: text, show: text },
});
const [runs = 5000, seed = 1] = positionals.map(Number);
const [graph, shown] = [Number(values.graph ?? 0), Number(values.show ?? 3)];
if (![runs, seed, graph, shown].every(Number.isInteger) || runs < 1) {
  console.error("The runs, the seed, --graph and --show must be whole numbers, and there must be a run.");
  process.exit(2);
}

const rounds = Array.from({ length: Math.ceil(runs / RUNS_IN_A_ROUND) }, (_, round): Round => {
  const firstRun = round * RUNS_IN_A_ROUND;
  const graphs = Array.from({ length: GRAPHS_IN_A_ROUND }, (_, index) => round * GRAPHS_IN_A_ROUND + index);
  return {
    seed,
    graphs: values.graph ? [graph] : graphs,
    firstRun,
    runs: Math.min(RUNS_IN_A_ROUND, runs - firstRun),
    signals: ["SIGKILL", round % 2 === 0 ? "SIGTERM" : "SIGKILL"],
    source: values.source,
  };
});

const counts: Counts = {};
const findings: Finding[] = [];
async function playRounds() {
  for (let round = rounds.shift(); round; round = rounds.shift()) findings.push(...(await play(round, counts)));
}

const stopPostgres = await startPostgres();
const startedAt = performance.now();
const outcomes = await Promise.allSettled(Array.from({ length: ROUNDS_AT_ONCE }, playRounds));
const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
await stopPostgres?.();
for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;

// The shortest history of each graph is the easiest to read.
findings.sort((a, b) => a.evidence.history.length - b.evidence.history.length);
const examples = findings.filter((finding) => finding === findings.find((other) => other.graph === finding.graph));
for (const finding of examples.slice(0, shown)) console.log(describeFinding(finding));
for (const what of Object.keys(counts).sort()) console.log(`${String(counts[what]).padStart(8)}  ${what}`);
if (examples.length > 0) console.log(`Graphs with a violation: ${examples.map((found) => found.graph).join(", ")}`);
console.log(`${runs} runs from seed ${seed} in ${seconds} s: ${findings.length} with a violation`);
process.exitCode = findings.length > 0 ? 1 : 0;
