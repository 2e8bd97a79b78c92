// npm run bench:queries. It exits with 1 if a bound is missed.
// It times a week's usage and actions among 100,000 and 1,000,000 runs. Both are spread over the same ten weeks, so
// the larger has ten times the runs in the week too. The runs are copies of one real run, made in SQL.

import { pino } from "pino";
import { listActionRows } from "../src/store/action-rows.ts";
import { createCodec } from "../src/store/codec.ts";
import { openDatabase } from "../src/store/open-database.ts";
import { createStore, type Store } from "../src/store/store.ts";
import { spentInWindow } from "../src/store/usage.ts";
import { alternate, demand, median, report, round } from "./support/figures.ts";
import { KEYS, type Lab, openLab, type Side } from "./support/lab.ts";
import { call, runOnce } from "./support/load.ts";

const DAY_MS = 86_400_000;
const HISTORY_MS = 70 * DAY_MS;
const RUNS_A_BATCH = 20_000;
const ROUNDS = 41;
const NOW = Date.now();
const WEEK = { from: new Date(NOW - 14 * DAY_MS), to: new Date(NOW - 7 * DAY_MS) };
const USAGE_QUERIES = [{ group_by: "agent_id" }, { group_by: "model" }, { group_by: "day" }];
const ACTION_QUERIES = [
  {},
  { tool: "tool-3" },
  { status: "unknown" as const },
  { agent_id: "agent-2" },
  { subject_id: "subject-7" },
];

type Filled = Side & { store: Store };

/** Each run has two model replies and one action, among 5 agents, 3 models, 20 tools and 100 subjects. */
const COPY_RUNS = `
  with copies as (
    select n, gen_random_uuid() as id, at, to_timestamp(at / 1000.0) as created_at, 'agent-' || n % 5 as agent_id,
           'subject-' || n % 100 as subject_id
    from generate_series($1::bigint, $2::bigint) n, lateral (select $3::bigint + n * $4::bigint as at) t),
  runs as (
    insert into synedrix.runs (
      id, revision, seq, head, status, created_at, ended_at, tenant, invocation_id, request_digest, correlation_id,
      agent_id, agent_version, mode, durability, trace_id, subject_id, needs)
    select c.id, revision, seq, '', status, c.created_at, c.created_at, tenant, n, '', n, c.agent_id, '', mode,
           durability, '', c.subject_id, needs
    from copies c, synedrix.runs where runs.id = $5),
  actions as (
    insert into synedrix.actions
    select c.id, gen_random_uuid(), c.created_at, call_id, tenant, 'tool-' || n % 20, c.agent_id, c.subject_id,
           case when n % 101 = 0 then 'unknown' else status end
    from copies c, synedrix.actions where run_id = $5)
  select synedrix.add_usage(json_agg(r)) from (
    select 'default' as tenant, at + reply as at, 'model-' || n % 3 as model, array[agent_id] as agent_ids,
           900 as input_tokens, 100 as output_tokens, 1000 as counted_tokens, 0.002 as cost_usd
    from copies, generate_series(0, 1) reply) r`;

async function fill(lab: Lab, runs: number): Promise<Filled> {
  const side = await lab.product({
    API_KEYS: JSON.stringify([{ name: "bench", secret: KEYS.invoker, roles: ["invoker", "auditor"] }]),
  });
  await runOnce(side);
  const settings = { databaseUrl: side.databaseUrl, dataDir: "", databasePoolSize: 1, replicaTimeoutMs: 60_000 };
  const database = await openDatabase(settings, pino({ level: "silent" }));
  const store = createStore(database, createCodec([]), { withJobs: false });
  const slowly = (sql: string, values?: unknown[]) => database.transaction((inside) => inside.query(sql, values));
  const [{ id }] = await database.query<{ id: string }>("select id from synedrix.runs");
  for (let first = 0; first < runs; first += RUNS_A_BATCH)
    await slowly(COPY_RUNS, [first, first + RUNS_A_BATCH - 1, NOW - HISTORY_MS, HISTORY_MS / runs, id]);
  await slowly("analyze");
  // Only the runs that the queries read get a journal, which saves gigabytes.
  for (const filter of ACTION_QUERIES) {
    const { items } = await listActionRows(store, "default", { ...filter, ...WEEK }, { limit: 50 });
    await slowly(
      `insert into synedrix.journal
       select copy, revision, last_seq, stamp, links, head, events from synedrix.journal, unnest($2::uuid[]) copy
       where run_id = $1 on conflict do nothing`,
      [id, items.map(({ run_id }) => run_id)],
    );
  }
  return { ...side, store };
}

async function compare(sides: Record<string, Filled>, what: string, time: (side: Filled) => Promise<number>) {
  const [small, large] = Object.values(await alternate(sides, ROUNDS, time)).map(median);
  demand(`${what}: ${round(small)} and ${round(large)} ms`, large / small, { atMost: 2 });
}

async function timeList(side: Side, list: string, filter: object): Promise<number> {
  const query = new URLSearchParams({ ...filter, from: WEEK.from.toISOString(), to: WEEK.to.toISOString() });
  const { body, ms } = await call(side, `/v1/${list}?${query}`, { method: "GET" });
  const isWhole = list === "usage" ? body.items?.length >= 3 : body.items?.length === 50 && body.items[0].arguments;
  if (!isWhole) throw new Error(`${list}?${query} went wrong: ${JSON.stringify(body)}`);
  return ms;
}

const lab = await openLab();
try {
  const sides = { small: await fill(lab, 100_000), large: await fill(lab, 1_000_000) };
  console.log("Median times among 100,000 and 1,000,000 runs, and their ratio");
  for (const [list, filters] of Object.entries({ usage: USAGE_QUERIES, actions: ACTION_QUERIES })) {
    for (const filter of filters)
      await compare(sides, `${list} ${Object.entries(filter).flat().join("=")}`, (side) =>
        timeList(side, list, filter),
      );
  }
  for (const days of [1, 30]) {
    const times = await alternate(sides, ROUNDS, async ({ store }) => {
      const startedAt = performance.now();
      await spentInWindow(store, { tenant: "default", agentIds: ["agent-2"], windowMs: days * DAY_MS });
      return performance.now() - startedAt;
    });
    report(`a budget over ${days} days, ms`, Object.values(times).map(median).map(round).join(" and "));
  }
  for (const { store } of Object.values(sides)) await store.database.close();
} finally {
  await lab.close();
}
process.exit();
