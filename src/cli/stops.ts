import type { StopRecord } from "../contract/stops.ts";
import { connect } from "./connect.ts";
import { EXIT, type ExitCode, UsageError } from "./exit.ts";
import { oneLine, type Terminal } from "./terminal.ts";

function describeStop({ stop_id, tool, agent_id, reason, created_at, created_by }: StopRecord): string {
  const names = [tool && `the tool ${tool}`, agent_id && `the agent ${agent_id}`].filter(Boolean);
  const by = created_by === null ? "" : ` by ${created_by}`;
  return `${stop_id}  ${oneLine(`${names.join(" of ") || "the whole tenant"}, since ${created_at}${by}: ${reason}`)}`;
}

async function list(terminal: Terminal): Promise<ExitCode> {
  const items: StopRecord[] = [];
  for await (const item of connect(terminal.host).listStops()) items.push(item);
  if (items.length > 0) terminal.say(items.map(describeStop).join("\n"));
  else terminal.note("No stop is in force.");
  terminal.data({ items });
  return EXIT.ok;
}

export async function stop(
  terminal: Terminal,
  options: { tool?: string; agent?: string; all?: true; reason?: string; list?: true },
): Promise<ExitCode> {
  const { tool, agent, all, reason } = options;
  const isNamed = tool !== undefined || agent !== undefined;
  if (options.list) {
    if (isNamed || all || reason !== undefined) throw new UsageError("--list takes no other option.");
    return list(terminal);
  }
  if (isNamed === Boolean(all))
    throw new UsageError("stop takes --tool, --agent or both, or else --all for the whole tenant. --list shows stops.");
  if (!reason?.trim()) throw new UsageError("stop needs a --reason, for the record.");
  const made = await connect(terminal.host).createStop({ tool, agent_id: agent, reason });
  terminal.say(describeStop(made));
  terminal.note(`It is in force. To lift it: ${terminal.command} resume ${made.stop_id}`);
  terminal.data(made);
  return EXIT.ok;
}

export async function resume(terminal: Terminal, stopId: string): Promise<ExitCode> {
  const lifted = await connect(terminal.host).liftStop(stopId);
  terminal.say(describeStop(lifted));
  terminal.note(`It was lifted at ${lifted.lifted_at}. The runs that waited for it go on by themselves.`);
  terminal.data(lifted);
  return EXIT.ok;
}
