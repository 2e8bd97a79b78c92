// npm run bench [-- work …]. It exits with 1 if a bound is missed. docs/performance.md explains the figures.
import { cpus } from "node:os";
import { queryOnce } from "../test/support/postgres.ts";
import { openLab } from "./support/lab.ts";
import { crowd } from "./works/crowd.ts";
import { firstStart } from "./works/first-start.ts";
import { longRuns } from "./works/long-runs.ts";
import { overload } from "./works/overload.ts";
import { replicas } from "./works/replicas.ts";
import { shortRuns } from "./works/short-runs.ts";
import { waiting } from "./works/waiting.ts";

const WORKS = new Map(
  Object.entries({ short: shortRuns, long: longRuns, start: firstStart, crowd, replicas, overload, waiting }),
);

const asked = process.argv.slice(2);
const unknown = asked.find((name) => !WORKS.has(name));
if (unknown) {
  console.error(`There is no work called ${unknown}. Choose from: ${[...WORKS.keys()].join(", ")}.`);
  process.exit(2);
}
const lab = await openLab();
try {
  const [{ server_version }] = await queryOnce<{ server_version: string }>(lab.cluster.url, "show server_version");
  console.log(
    `${cpus().length} cores of ${cpus()[0].model}, Node ${process.version}, PostgreSQL ${server_version}, fsync on`,
  );
  for (const [name, work] of WORKS) {
    if (asked.length > 0 && !asked.includes(name)) continue;
    console.log(`\n${name}`);
    await work(lab);
    await lab.stopServers();
  }
} finally {
  await lab.close();
}
process.exit();
