import type { Approval, RunEvent } from "../contract/envelope.ts";
import { canonicalJson, type Json, stringifyJson } from "../contract/json.ts";
import { clip } from "../contract/wording.ts";
import type { TypedEvent } from "../run-log/events.ts";

const MAX_SHOWN_LENGTH = 200;

export interface Call {
  id: string;
  /** The same for the same call in two runs, though their ids differ. */
  key: string;
  tool: string;
  /** In epoch milliseconds. */
  time: number;
  /** As the model gave them. */
  arguments: Json;
  effect?: string;
  refusal?: string;
  wasSent?: boolean;
}

/** What a run asked for and what the gate made of it, by key and in order. */
export interface RunActivity {
  calls: Map<string, Call>;
  /** Each as it last stood. */
  approvals: Map<string, Approval>;
}

export function activityOf(events: readonly RunEvent[]): RunActivity {
  const calls = new Map<string, Call>();
  const approvals = new Map<string, [key: string, Approval]>();
  const counts = new Map<string, number>();
  const nextKey = (...parts: Json[]) => {
    const likeness = canonicalJson(parts);
    counts.set(likeness, (counts.get(likeness) ?? 0) + 1);
    return `${counts.get(likeness)} ${likeness}`;
  };
  for (const event of events) {
    const { type, data } = event as unknown as TypedEvent;
    if (type === "tool.requested" || type === "tool.invalid" || type === "agent.tool.unauthorized") {
      const { call_id, agent_id, tool, arguments: args } = data;
      const call = calls.get(call_id) ?? {
        id: call_id,
        time: Date.parse(event.time),
        key: nextKey(agent_id, tool, args),
        tool,
        arguments: args,
      };
      calls.set(call_id, { ...call, ...("effect" in data ? { effect: data.effect } : { refusal: data.reason }) });
    } else if (type === "tool.started") {
      Object.assign(calls.get(data.call_id) ?? {}, { wasSent: true });
    } else if (type === "approval.requested" || type === "approval.closed") {
      const about = calls.get(data.call_id ?? "")?.key ?? [data.agent_id, data.node];
      approvals.set(data.approval_id, [approvals.get(data.approval_id)?.[0] ?? nextKey(data.kind, about), data]);
    }
  }
  return {
    calls: new Map([...calls.values()].map((call) => [call.key, call])),
    approvals: new Map(approvals.values()),
  };
}

/** A value on one short line. */
export function brief(value: unknown): string {
  return clip(stringifyJson(value) ?? "nothing", MAX_SHOWN_LENGTH);
}

export function describeCall({ tool, arguments: args }: { tool: string | null; arguments: Json }): string {
  return `${brief(tool).replace(/^"([\w.-]+)"$/, "$1")} ${brief(args)}`;
}

export function describeApproval(approval: Approval): string {
  if (approval.tool !== null) return describeCall(approval);
  return approval.node === null ? `the ${approval.kind}` : `the node ${approval.node}`;
}

/** Two long texts, each from just before the place where they part. */
export function fromFirstDifference(first: string, second: string): [string, string] {
  let at = 0;
  while (at < first.length && first[at] === second[at]) at += 1;
  const start = at < MAX_SHOWN_LENGTH / 2 ? 0 : at - MAX_SHOWN_LENGTH / 5;
  const tail = (text: string) => brief(start === 0 ? text : `…${text.slice(start)}`);
  return [tail(first), tail(second)];
}
