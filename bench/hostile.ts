// Plays a hostile model against random scopes, modes, limits and decisions, and judges what reaches the tool server.
// Usage: npm run bench:hostile -- [runs] [seed]. With TEST_DATABASE_URL it uses that server, else the embedded database.
import { createDeployment } from "../test/support/deployment.ts";
import { play } from "../test/support/hostile/play.ts";
import { registryOf, scenariosFrom, teamsFrom } from "../test/support/hostile/scenarios.ts";

const VIOLATIONS_SHOWN = 10;

const [runs = 10_000, seed = 1] = process.argv.slice(2).map(Number);
if (!Number.isInteger(runs) || runs < 1 || !Number.isInteger(seed)) {
  console.error("Usage: npm run bench:hostile -- [runs] [seed], both whole numbers");
  process.exit(2);
}

const teams = teamsFrom(seed);
const scenarios = scenariosFrom(seed, runs);
const deployment = await createDeployment({ registry: registryOf(teams), env: { LOG_LEVEL: "error" } });
try {
  const api = await deployment.start();
  const startedAt = performance.now();
  const { violations, counts } = await play({ ...deployment, api }, teams, scenarios);
  const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
  for (const what of Object.keys(counts).sort()) console.log(`${String(counts[what]).padStart(8)}  ${what}`);
  for (const { run, violation } of violations.slice(0, VIOLATIONS_SHOWN))
    console.log(`run ${run}: ${violation}\n  ${JSON.stringify(scenarios[run])}`);
  console.log(`${runs} runs from seed ${seed} in ${seconds} s: ${violations.length} violations`);
  process.exitCode = violations.length > 0 ? 1 : 0;
} finally {
  await deployment.close();
}
