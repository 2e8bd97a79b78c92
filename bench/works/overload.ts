import { demand, median, report, round } from "../support/figures.ts";
import type { Lab, Side } from "../support/lab.ts";
import { call, inParallel, invocationBody, runOnce } from "../support/load.ts";

const QUEUE = 1000;
const QUICK_MS = 1000;
const BAD_BODIES = 200;
const MEGABYTE = 1024 * 1024;

const slowest = (times: number[], share: number) =>
  times.toSorted((a, b) => a - b)[Math.floor((times.length - 1) * share)];

async function flood(product: Side): Promise<void> {
  const submit = () =>
    call(product, "/v1/invocations", { body: invocationBody({ agent_id: "slow-agent" }), prefer: "respond-async" });
  const { results } = await inParallel(10 * QUEUE, 64, submit);
  const accepted = results.filter(({ status }) => status === 202);
  const refused = results.filter(({ status, headers }) => status === 429 && headers["retry-after"]).map(({ ms }) => ms);
  report(`${results.length} sent at a queue of ${QUEUE}: accepted and 429`, `${accepted.length} and ${refused.length}`);
  demand("other answers", results.length - accepted.length - refused.length, { atMost: 0 });
  demand("the share refused", refused.length / results.length, { atLeast: 0.5 });
  report("a 429's ms, 64 at once: median", round(median(refused)));
  demand("99th percentile", slowest(refused, 0.99), { atMost: QUICK_MS });
  const read = (index: number) =>
    call(product, `/v1/invocations/${accepted[index].body.invocation_id}`, { method: "GET" });
  const ended = await inParallel(accepted.length, 64, read);
  demand("accepted runs that did not succeed", ended.results.filter(({ body }) => body.status !== "succeeded").length, {
    atMost: 0,
  });
}

async function badBodies(product: Side): Promise<void> {
  const bodies = {
    "5 MiB": invocationBody({ input: "x".repeat(5 * MEGABYTE) }),
    "a million deep": `{"input":${"[".repeat(MEGABYTE)}${"]".repeat(MEGABYTE)}}`,
  };
  for (const [what, body] of Object.entries(bodies)) {
    const { results } = await inParallel(BAD_BODIES, 16, () =>
      call(product, "/v1/invocations", { body }).catch(() => undefined),
    );
    const times = results.flatMap((reply) => (reply?.status === 413 ? [reply.ms] : []));
    report(`${what}, 16 at once: a 413's ms, median`, round(median(times)));
    demand("99th percentile", slowest(times, 0.99), { atMost: QUICK_MS });
    demand("other answers", BAD_BODIES - times.length, { atMost: 0 });
  }
  await runOnce(product);
  report("peak resident MB, and it still serves", round(product.peakResidentMegabytes()));
}

export async function overload(lab: Lab): Promise<void> {
  const product = await lab.product({ MAX_QUEUED_RUNS: String(QUEUE) }, ["--max-old-space-size=512"]);
  await flood(product);
  await badBodies(product);
}
