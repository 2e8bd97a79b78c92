import { ACTION_STATUSES } from "../contract/envelope.ts";
import { stringifyJson } from "../contract/json.ts";
import { type Action, USAGE_GROUPS } from "../contract/reports.ts";
import { choice, firstOf } from "./arguments.ts";
import { connect } from "./connect.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { oneLine, type Terminal } from "./terminal.ts";
import { timeIn } from "./times.ts";

type PeriodOptions = { from?: string; to?: string };

function periodIn({ from, to }: PeriodOptions): PeriodOptions {
  const iso = (option: string, text?: string) =>
    text === undefined ? text : new Date(timeIn(option, text)).toISOString();
  return { from: iso("--from", from), to: iso("--to", to) };
}

/** The first column is aligned left, and the figures right. */
function table(rows: string[][]): string {
  const width = (column: number) => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  const widths = rows[0]?.map((_, column) => width(column)) ?? [];
  const pad = (cell: string, column: number) => cell[column === 0 ? "padEnd" : "padStart"](widths[column] ?? 0);
  return rows.map((row) => row.map(pad).join("  ")).join("\n");
}

export async function usage(terminal: Terminal, options: PeriodOptions & { groupBy: string }): Promise<ExitCode> {
  const group_by = choice("--group-by", options.groupBy, USAGE_GROUPS);
  const onWarning = (warning: string) => terminal.warn(warning);
  const groups = connect(terminal.host).listUsage({ ...periodIn(options), group_by }, { onWarning });
  const { items } = await firstOf(groups, Number.POSITIVE_INFINITY);
  const columns = [group_by, "model_calls", "input_tokens", "output_tokens", "cost_usd"] as const;
  const rows = items.map((item) => columns.map((column) => oneLine(String(item[column] ?? "unknown"))));
  if (rows.length > 0) terminal.say(table([[...columns], ...rows]));
  else terminal.note("No model replied in that period.");
  terminal.data({ items });
  return EXIT.ok;
}

function describeAction(action: Action): string {
  const { requested_at, status, tool, invocation_id, arguments: args, approved_by, unreadable } = action;
  const approval = approved_by.length > 0 ? `, approved by ${approved_by.join(" and ")}` : "";
  return `${requested_at}  ${status.padEnd(9)}  ${oneLine(`${tool} in ${invocation_id}${approval}: ${unreadable ? "its run cannot be read" : stringifyJson(args)}`)}`;
}

export async function actions(
  terminal: Terminal,
  options: PeriodOptions & { tool?: string; status?: string; agent?: string; subject?: string; limit: number },
): Promise<ExitCode> {
  const { tool, agent: agent_id, subject: subject_id } = options;
  const status = options.status === undefined ? undefined : choice("--status", options.status, ACTION_STATUSES);
  const filter = { tool, status, agent_id, subject_id, ...periodIn(options) };
  const found = connect(terminal.host).listActions(filter, { onWarning: (warning) => terminal.warn(warning) });
  const { items, hasMore } = await firstOf(found, options.limit);
  if (items.length > 0) terminal.say(items.map(describeAction).join("\n"));
  else terminal.note("No action fits.");
  if (hasMore) terminal.note("There are more: raise --limit.");
  terminal.data({ items, has_more: hasMore });
  return EXIT.ok;
}
