/**
 * What runs that wait for callbacks cost while idle, and whether they all end once each is called back, twice.
 * Run: npm run build && npx tsx bench/callbacks.ts [waiting runs] [idle seconds]
 */
import { httpTool } from "../test/support/deployment.ts";
import { openActionRig, REPLICAS, readSizes } from "./support/action-rig.ts";
import { demand, median, report, round } from "./support/figures.ts";
import { openLab } from "./support/lab.ts";
import { call, inParallel } from "./support/load.ts";

const [WAITING_RUNS = 10_000, IDLE_SECONDS = 10] = readSizes("waiting runs", "idle seconds");
const CALLERS = 24;
const DAY_MS = 86_400_000;

const paths: string[] = [];
const lab = await openLab();
const rig = await openActionRig(lab, {
  act: httpTool("act", { callback: { timeout_ms: DAY_MS } }),
  // Only an address's path is used, so that each callback can go to any replica.
  env: { PUBLIC_URL: "http://127.0.0.1" },
  answer({ headers }) {
    paths.push(new URL(String(headers["callback-url"])).pathname);
    return { status: 202 };
  },
});

function callAllBack() {
  const body = '{"status":"succeeded","result":"built"}';
  return inParallel(paths.length, CALLERS, async (index) => {
    const { status, ms } = await call(rig.anyReplica(), paths[index], { body });
    return { status, ms };
  });
}

try {
  console.log(`1 and ${WAITING_RUNS} runs that wait for a callback, on ${REPLICAS} replicas`);
  await rig.compareIdle(WAITING_RUNS, IDLE_SECONDS);

  console.log(`${CALLERS} tools call them back`);
  const startedAt = performance.now();
  const { results } = await callAllBack();
  await rig.demandEachActionOnce(WAITING_RUNS);
  report("runs called back and ended a second", round(WAITING_RUNS / ((performance.now() - startedAt) / 1000)));
  report("a callback's median answer, ms", round(median(results.map(({ ms }) => ms))));
  const answers = [...results, ...(await callAllBack()).results];
  demand("callbacks and repeats that did not get 200", answers.filter(({ status }) => status !== 200).length, {
    atMost: 0,
  });
  const { rows } = await rig.database.query("select count(*)::int from synedrix.actions where status = 'succeeded'");
  demand("actions that are not on record as succeeded", WAITING_RUNS - rows[0].count, { atMost: 0 });
  console.log(`It took ${Math.round(performance.now() / 1000)} s.`);
} finally {
  await rig.close();
}
