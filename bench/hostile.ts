// Plays a hostile model, and judges what reaches the tool server. In one game it meets random scopes, modes, limits and
// decisions; in the other it launders values past `authority`. The games share the runs, unless one is named.
// Usage: npm run bench:hostile -- [runs] [seed] [scope|laundering].
// With TEST_DATABASE_URL it uses that server, else the embedded database.
import { type Blueprint, createDeployment } from "../test/support/deployment.ts";
import { playLaundering } from "../test/support/hostile/laundering-play.ts";
import { launderingRegistry, launderingsFrom } from "../test/support/hostile/laundering-scenarios.ts";
import { play, type Report } from "../test/support/hostile/play.ts";
import { registryOf, scenariosFrom, teamsFrom } from "../test/support/hostile/scenarios.ts";

const VIOLATIONS_SHOWN = 10;

const [runs = 10_000, seed = 1] = process.argv.slice(2, 4).map(Number);
const only = process.argv[4];
if (
  !Number.isInteger(runs) ||
  runs < 1 ||
  !Number.isInteger(seed) ||
  ![undefined, "scope", "laundering"].includes(only)
) {
  console.error("Usage: npm run bench:hostile -- [runs] [seed] [scope|laundering], where both numbers are whole");
  process.exit(2);
}

async function report<Scenario>(
  game: string,
  registry: Blueprint["registry"],
  scenarios: Scenario[],
  playAll: (service: Parameters<typeof play>[0], scenarios: Scenario[]) => Promise<Report>,
): Promise<void> {
  const deployment = await createDeployment({ registry, env: { LOG_LEVEL: "error" } });
  try {
    const api = await deployment.start();
    const startedAt = performance.now();
    const { violations, counts } = await playAll({ ...deployment, api }, scenarios);
    const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
    for (const what of Object.keys(counts).sort()) console.log(`${String(counts[what]).padStart(8)}  ${what}`);
    for (const { run, violation } of violations.slice(0, VIOLATIONS_SHOWN))
      console.log(`run ${run}: ${violation}\n  ${JSON.stringify(scenarios[run])}`);
    console.log(`${game}: ${scenarios.length} runs from seed ${seed} in ${seconds} s: ${violations.length} violations`);
    if (violations.length > 0) process.exitCode = 1;
  } finally {
    await deployment.close();
  }
}

const scopeRuns = only === undefined ? Math.floor(runs / 2) : only === "scope" ? runs : 0;
if (scopeRuns > 0) {
  const teams = teamsFrom(seed);
  await report("scope", registryOf(teams), scenariosFrom(seed, scopeRuns), (service, all) => play(service, teams, all));
}
if (scopeRuns < runs)
  await report("laundering", launderingRegistry(), launderingsFrom(seed, runs - scopeRuns), playLaundering);
