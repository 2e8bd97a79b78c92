import { z } from "zod";
import type { Client } from "../client/client.ts";
import type { Envelope } from "../contract/envelope.ts";
import { STATUSES } from "../contract/vocabulary.ts";
import { Replayer, type Verdict } from "../rehearsal/replay/replayer.ts";
import { Stage } from "../rehearsal/stage.ts";
import { choice, firstOf } from "./arguments.ts";
import { connect } from "./connect.ts";
import { EXIT, type ExitCode, UsageError } from "./exit.ts";
import { registrySettings } from "./registry-settings.ts";
import { counted, oneLine, type Terminal } from "./terminal.ts";

const UNIT_MS: Record<string, number> = { m: 60_000, h: 3_600_000, d: 86_400_000 };

interface ReplayOptions {
  agent?: string;
  status?: string;
  since?: string;
  limit: number;
}

function timeOf(since: string): number {
  const [, count, unit = ""] = /^(\d{1,6})([mhd])$/.exec(since) ?? [];
  if (count) return Date.now() - Number(count) * (UNIT_MS[unit] ?? 0);
  // Date.parse would take 31 February for a day in March.
  const time = z.iso.date().safeParse(since.slice(0, 10)).success ? Date.parse(since) : Number.NaN;
  if (Number.isNaN(time)) throw new UsageError("--since takes an age, as in 7d, 12h or 30m, or a date: 2027-01-31.");
  return time;
}

async function* chosenRuns(client: Client, ids: string[], { agent, status, since }: ReplayOptions) {
  if (ids.length > 0) {
    if (agent ?? status ?? since) throw new UsageError("Give invocation ids or filters, not both.");
    if (ids.some((id) => /^\.{0,2}$/.test(id)))
      throw new UsageError("One of the invocation ids is empty, or only dots.");
    for (const id of new Set(ids)) yield await client.getInvocation(id);
    return;
  }
  const earliest = since === undefined ? 0 : timeOf(since);
  const filter = { agent_id: agent, status: status === undefined ? undefined : choice("--status", status, STATUSES) };
  for await (const envelope of client.listInvocations(filter)) {
    if (Date.parse(envelope.started_at) < earliest) return;
    yield envelope;
  }
}

function describe({ invocation_id, agent_id, differences, reason }: Verdict): string {
  const run = `${oneLine(invocation_id)} (${agent_id})`;
  if (reason !== null) return `${run} is not replayable: ${oneLine(reason)}`;
  const lines = differences.map(({ kind, message }) => `  ${kind.replaceAll("_", " ")}: ${oneLine(message)}`);
  return [`${run} would differ`, ...lines].join("\n");
}

async function replayAll(terminal: Terminal, client: Client, runs: Envelope[]): Promise<Verdict[]> {
  if (runs.length === 0) return [];
  const settings = registrySettings(terminal);
  const { tenant } = await client.whoami();
  terminal.note(`Replaying ${counted(runs.length, "run")} against ${settings.graphsDir}`);
  const stage = await Stage.open(settings);
  const since = runs.reduce((first, { started_at }) => Math.min(first, Date.parse(started_at)), Date.now());
  const replayer = new Replayer(client, stage, tenant, since);
  const verdicts: Verdict[] = [];
  try {
    for (const run of runs.toSorted((a, b) => a.started_at.localeCompare(b.started_at))) {
      const verdict = await replayer.replay(run);
      verdicts.push(verdict);
      if (verdict.verdict !== "same") terminal.say(describe(verdict));
    }
    return verdicts;
  } finally {
    await stage.close();
  }
}

export async function replay(terminal: Terminal, ids: string[], options: ReplayOptions): Promise<ExitCode> {
  const client = connect(terminal.host);
  const { items, hasMore } = await firstOf(chosenRuns(client, ids, options), options.limit);
  const runs = await replayAll(terminal, client, items);
  const count = (kind: Verdict["verdict"]) => runs.filter(({ verdict }) => verdict === kind).length;
  const totals = { same: count("same"), differs: count("differs"), not_replayable: count("not_replayable") };
  const assumed = [...new Set(runs.flatMap((run) => run.assumed))];
  if (assumed.length > 0) terminal.say(`Taken to be as recorded: ${assumed.join(", ")}.`);
  if (hasMore) terminal.say("More runs fit than were replayed: raise --limit.");
  const summary = `${totals.same} the same, ${totals.differs} different, ${totals.not_replayable} not replayable.`;
  terminal.say(runs.length > 0 ? summary : "No recorded run fits.");
  terminal.data({ ...totals, has_more: hasMore, runs });
  if (totals.differs > 0) return EXIT.failed;
  return totals.not_replayable > 0 || runs.length === 0 ? EXIT.open : EXIT.ok;
}
