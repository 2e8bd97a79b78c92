/**
 * What large inputs cost, and whether a crowd of them fits in a heap of 512 MB. Times are the processor time of the
 * service's main thread. Run: npm run bench:inputs -- [held|scaling|crowd|bounds] [crowd] [rounds]
 */
import { randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { rows, SHAPES } from "./inputs/shapes.ts";
import { startWorld } from "./inputs/world.ts";
import { demand, report, round } from "./support/figures.ts";
import { KEYS, openLab } from "./support/lab.ts";
import { inBench } from "./support/processes.ts";

const PARTS = { held, scaling, crowd, bounds };
const [only = "all", ...sizes] = process.argv.slice(2);
const [CROWD = 50, ROUNDS = 3] = sizes.map(Number);
if ((only !== "all" && !(only in PARTS)) || ![CROWD, ROUNDS].every((size) => Number.isInteger(size) && size > 0)) {
  console.error(`Give all or one of ${Object.keys(PARTS).join(", ")}, then the size of the crowd and the rounds.`);
  process.exit(2);
}
const LARGE_BYTES = 3_900_000;
const LARGEST_BYTES = 33_000_000;
const GIVE_UP_MS = 600_000;

const [lab, world] = await Promise.all([openLab(), startWorld()]);
const folder = mkdtempSync(join(tmpdir(), "synedrix-bench-"));
const STALLS_FILE = join(folder, "stalls");
const service = await lab.product(
  { GRAPHS_DIR: inBench("inputs/registry"), WORLD_URL: world.url, STALLS_FILE, MAX_BODY_BYTES: String(2 ** 25) },
  ["--max-old-space-size=512", "--expose-gc", "--import", inBench("inputs/probe.mjs")],
);
const headers = { authorization: `Bearer ${KEYS.invoker}` };
const busyMs = () => Number(readFileSync(`/proc/${service.child.pid}/schedstat`, "utf8").split(" ")[0]) / 1e6;

/** The processor time that the work took the service, and the longest that its event loop was blocked. */
async function costOf(work: () => Promise<unknown>): Promise<{ ms: number; stallMs: number }> {
  writeFileSync(STALLS_FILE, "");
  const before = busyMs();
  await work();
  const ms = busyMs() - before;
  await get("/healthz");
  return { ms, stallMs: Math.max(0, ...readFileSync(STALLS_FILE, "utf8").split("\n").map(Number)) };
}

async function get(path: string, more = {}): Promise<string> {
  const response = await fetch(service.url + path, { headers: { ...headers, ...more } });
  const text = await response.text();
  if (!response.ok) throw new Error(`GET ${path} gave ${response.status}: ${text}`);
  return text;
}

/** A later member of a JSON object replaces an earlier one. A 503 is sent again, as its message asks. */
async function post(members: string, prefer = "wait=290", id: string = randomUUID()) {
  const ids = `"invocation_id":"${id}","correlation_id":"bench","causation_id":null,"agent_id":"agent"`;
  const scope = '"execution_pattern":"iterative","deployment_mode":"cloud-connected","active_tool_set":["act"]';
  const request = { method: "POST", headers: { ...headers, prefer }, body: `{${ids},${scope},${members}}` };
  const response = await fetch(`${service.url}/v1/invocations`, request);
  const text = await response.text();
  if (response.status === 503) return post(members, prefer, id);
  return { id, code: response.status, text };
}

async function succeed(members: string): Promise<void> {
  const { text } = await post(members);
  if (!text.slice(0, 1000).includes('"status":"succeeded"'))
    throw new Error(`a run did not succeed: ${text.slice(0, 2000)}`);
}

async function until(isSo: () => boolean | Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + GIVE_UP_MS; !(await isSo()); await sleep(100))
    if (Date.now() > deadline || service.child.exitCode !== null || service.child.signalCode)
      throw new Error("gave up");
}

async function held(): Promise<void> {
  await succeed(SHAPES.rows(LARGE_BYTES / 10));
  const members = SHAPES.rows(LARGE_BYTES);
  const before = await service.liveHeapMegabytes();
  let megabytes = 0;
  const { stallMs } = await costOf(async () => {
    world.hold();
    const running = succeed(members);
    await until(() => world.heldCalls() > 0);
    megabytes = (await service.liveHeapMegabytes()) - before;
    world.release();
    await running;
  });
  demand("MB held by a run of 3.9 MB in rows, while its caller waits", megabytes, { atMost: 50 });
  demand("its longest block of the event loop, in ms", stallMs, { atMost: 1000 });
}

async function scaling(): Promise<void> {
  for (const [name, shape] of Object.entries(SHAPES)) {
    const [small, large] = [shape(LARGE_BYTES / 10), shape(LARGE_BYTES)];
    await succeed(small);
    const [smalls, larges] = [[], []] as Awaited<ReturnType<typeof costOf>>[][];
    for (let turn = 0; turn < ROUNDS; turn += 1) {
      smalls.push(await costOf(() => succeed(small)));
      larges.push(await costOf(() => succeed(large)));
    }
    const mean = (costs: typeof smalls) => costs.reduce((sum, { ms }) => sum + ms, 0) / costs.length;
    const stall = Math.max(...larges.map(({ stallMs }) => stallMs));
    const times = `${round(mean(smalls))} and ${round(mean(larges))} ms, blocks for ${round(stall)}`;
    demand(`${name}: ${times}`, mean(larges) / mean(smalls), { atMost: 12 });
  }
}

/** Opens a run's stream, and leaves it open once the first event has come. */
async function follow(id: string, signal: AbortSignal): Promise<void> {
  const request = { headers: { ...headers, accept: "text/event-stream" }, signal };
  const { body } = await fetch(`${service.url}/v1/invocations/${id}/events`, request);
  for await (const chunk of body?.values({ preventCancel: true }) ?? []) {
    const text = Buffer.from(chunk).toString("latin1");
    if (text.includes("event: problem")) return follow(id, signal);
    if (text.includes('"hash":"')) return;
  }
}

/** Sends them all at once while the model is silent, then lets the queue drain. Gives their ids. */
async function flood(name: string, members: string, size: number): Promise<string[]> {
  let ids: string[] = [];
  const { stallMs } = await costOf(async () => {
    world.hold();
    ids = (await Promise.all(Array.from({ length: size }, () => post(members, "respond-async")))).map(({ id }) => id);
    await until(() => world.heldCalls() > 0);
    report(`${size} × ${name}: MB in use, once all are accepted`, round(await service.liveHeapMegabytes()));
    const hangUp = new AbortController();
    await Promise.all(ids.map((id) => follow(id, hangUp.signal)));
    report("  with a stream open on each", round(await service.liveHeapMegabytes()));
    hangUp.abort();
    const light = await post('"input":"Go."', "respond-async");
    demand("  a small run beside them starts at once", Number(light.text.includes('"status":"running"')), {
      atLeast: 1,
    });
    world.release();
  });
  report("  the longest block of the event loop, in ms", round(stallMs));
  let succeeded = 0;
  for (const id of ids)
    succeeded += Number(JSON.parse(await get(`/v1/invocations/${id}`, { prefer: "wait=290" })).status === "succeeded");
  demand("  runs that succeeded", succeeded, { atLeast: size });
  return ids;
}

async function crowd(): Promise<void> {
  const ids = await flood("3.9 MB in rows", SHAPES.rows(LARGE_BYTES), CROWD);
  demand("  ms for a list page of them", (await costOf(() => get("/v1/invocations?limit=50"))).ms, { atMost: 100 });
  const readAll = (path: string, more = {}) => Promise.all(ids.map((id) => get(`/v1/invocations/${id}${path}`, more)));
  const reads = await costOf(async () => {
    for (const path of ["", "/events", "/checkpoints", "/audit"]) await readAll(path);
    await readAll("/events?stream=values", { accept: "text/event-stream" });
  });
  report("  the longest block while all are read at once, in ms", round(reads.stallMs));
  const few = Math.ceil(CROWD / 10);
  await flood("3.9 MB of empty objects", SHAPES["empty objects"](LARGE_BYTES), few);
  await flood("3.9 MB of metadata", SHAPES.metadata(LARGE_BYTES), few);
  report("  ms for a list page of them", round((await costOf(() => get("/v1/invocations?limit=50"))).ms));
  await flood("a 33 MB attachment", SHAPES.attachment(LARGEST_BYTES), few);
  await flood("a 33 MB string", SHAPES["one string"](LARGEST_BYTES), few);
  report("peak resident memory, in MB", round(service.peakResidentMegabytes()));
}

async function bounds(): Promise<void> {
  const past = {
    "a body over MAX_BODY_BYTES": `"input":"${"a".repeat(2 ** 25)}"`,
    "33 MB of empty objects": SHAPES["empty objects"](LARGEST_BYTES),
    "33 MB of brackets": `"input":${"[".repeat(LARGEST_BYTES)}`,
    "33 MB of big numbers": SHAPES["big numbers"](LARGEST_BYTES),
    "a weight over 192 MiB": `"input":[${rows(13_000_000)},"${"a".repeat(19_000_000)}"]`,
  };
  for (const [name, members] of Object.entries(past)) {
    const { ms } = await costOf(async () => {
      const { code, text } = await post(members);
      if (code !== 413) throw new Error(`${name} gave ${code}: ${text.slice(0, 500)}`);
    });
    demand(`ms to refuse ${name}`, ms, { atMost: 1000 });
  }
}

try {
  for (const [name, part] of Object.entries(PARTS)) {
    if (only !== "all" && only !== name) continue;
    console.log(name);
    await part();
  }
} catch (error) {
  console.error(error, service.complaints.join("\n"));
  process.exitCode = 1;
} finally {
  world.close();
  await lab.close();
  rmSync(folder, { recursive: true });
}
