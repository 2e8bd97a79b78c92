import type { Client } from "../../client/client.ts";
import type { Envelope, RunEvent } from "../../contract/envelope.ts";
import type { Invocation } from "../../contract/invocation.ts";
import type { ModelCallDetail, ToolCallDetail } from "../../contract/records.ts";
import type { LimitName } from "../../contract/vocabulary.ts";
import type { AgentDefinition } from "../../definitions/agent.ts";
import { tighten } from "../../policy/limits.ts";
import { MASK } from "../../policy/redaction-spans.ts";
import type { Events, TypedEvent } from "../../run-log/events.ts";
import { RunActivity } from "../activity.ts";
import { type Question, questionOf } from "./question.ts";

/** Each call is read with its whole conversation, so the cost grows with the square of this. */
const MAX_CALLS = 1000;
const STOPPED_FROM_OUTSIDE = ["recovery_exhausted", "agent_version_changed"];
/** A record in format 1 has no codes, so these two facts are only in the words of its warnings. */
const FORMAT_1_TRIMMED = /older messages were left out/;
const FORMAT_1_UNAVAILABLE = /^tool (\S+) is unavailable/;

/** The record cannot say what the run would do today. The message completes "not replayable:". */
export class NotReplayable extends Error {}

export type RecordedModelCall = Omit<ModelCallDetail, "messages"> & { question: Question };
export type RecordedToolCall = Omit<ToolCallDetail, "context">;

export interface RunRecord {
  envelope: Envelope;
  activity: RunActivity;
  unavailableTools: string[];
  invocation: Invocation;
  /** The agents are those that the run started with. */
  agents: Map<string, AgentDefinition>;
  modelCalls: RecordedModelCall[];
  toolCalls: RecordedToolCall[];
}

export async function collect<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  const all: Item[] = [];
  for await (const item of items) all.push(item);
  return all;
}

function acceptanceIn(events: RunEvent[]): Events["invocation.accepted"]["data"] {
  return events[0]?.data as unknown as Events["invocation.accepted"]["data"];
}

function checkEnvelope({ erased_at, status, failure, waiting }: Envelope): void {
  if (erased_at) throw new NotReplayable("its content has been erased");
  if (waiting.length > 0) throw new NotReplayable("it is still waiting for a stop, a server or a callback");
  if (status === "queued" || status === "running") throw new NotReplayable(`it is still ${status}`);
  if (failure && (failure.limit === "timeout_ms" || STOPPED_FROM_OUTSIDE.includes(failure.code)))
    throw new NotReplayable(`it was stopped in mid-step (${failure.limit ?? failure.code})`);
  if (failure?.code === "budget_exceeded") throw new NotReplayable("a budget ended it, which other runs share");
}

function saysTrimmed({ type, data }: TypedEvent): boolean {
  if (type !== "invocation.warning") return false;
  return data.code === undefined ? FORMAT_1_TRIMMED.test(data.message) : data.code === "context_trimmed";
}

function unavailableToolsIn(events: RunEvent[]): string[] {
  const { unavailable_tools, warnings } = acceptanceIn(events);
  return unavailable_tools ?? warnings.flatMap((warning) => FORMAT_1_UNAVAILABLE.exec(warning)?.[1] ?? []);
}

function checkEvents({ status }: Envelope, events: RunEvent[], { approvals, ledger }: RunActivity): void {
  if (ledger.plan.from) throw new NotReplayable("it is a fork, which starts from another run's checkpoint");
  if ((events as unknown as TypedEvent[]).some(saysTrimmed))
    throw new NotReplayable("its conversation was trimmed to fit the model, so the record lacks some of it");
  const lastAt = (wanted: string) => events.findLastIndex(({ type }) => type === wanted);
  if (lastAt("invocation.waiting") > lastAt("invocation.started"))
    throw new NotReplayable("it ended while it waited for a stop, a server or a callback");
  const hasGatedPreview = [...ledger.toolCalls.values()].some((call) => call.previewOf && call.approvals.length > 0);
  if (hasGatedPreview && lastAt("invocation.waiting") >= 0)
    throw new NotReplayable("a preview that needs approval may have been read again only because the run waited");
  const endedAtRest = [...approvals.values()].some(
    (approval) => approval.status === "cancelled" || (approval.kind === "input" && approval.status !== "resolved"),
  );
  if (status === "cancelled" && !endedAtRest) throw new NotReplayable("it was cancelled in mid-step");
}

function checkUnmasked({ invocation, modelCalls, toolCalls, activity }: RunRecord): void {
  const used = [
    invocation,
    modelCalls.map(({ reply }) => reply?.calls),
    toolCalls.map((call) => [call.arguments, call.preview_of && call.result]),
    [...activity.approvals.values()].map((approval) => [approval.decided_arguments, approval.decided_value]),
  ];
  if (JSON.stringify(used).includes(MASK))
    throw new NotReplayable(
      "its input, arguments or previews are masked in the record, so a rule would judge other values",
    );
}

/** The log has the limits that applied. Only those that the caller tightened are the caller's. */
function invocationIn(events: RunEvent[], agent: AgentDefinition): Invocation {
  const { limits, invoked_by: _key, warnings: _warnings, unavailable_tools: _tools, ...asked } = acceptanceIn(events);
  const agents = tighten(agent.limits).limits;
  const tightened = Object.entries(limits).filter(([name, value]) => value !== agents[name as LimitName]);
  return { ...asked, attachments: undefined, limits: Object.fromEntries(tightened) };
}

async function readCalls(client: Client, id: string): Promise<Pick<RunRecord, "modelCalls" | "toolCalls">> {
  const [asked, called] = await Promise.all([collect(client.listModelCalls(id)), collect(client.listToolCalls(id))]);
  if (asked.length + called.length > MAX_CALLS) throw new NotReplayable(`it made over ${MAX_CALLS} calls`);
  const modelCalls: RecordedModelCall[] = [];
  const toolCalls: RecordedToolCall[] = [];
  for (const summary of asked) {
    const { messages, ...call } = await client.getModelCall(id, summary.id);
    modelCalls.push({ ...call, question: questionOf(messages) });
  }
  for (const summary of called) {
    const { context: _context, ...call } = await client.getToolCall(id, summary.call_id);
    toolCalls.push(call);
  }
  return { modelCalls, toolCalls };
}

/** Reads a run through the public API. Rejects with `NotReplayable`, or as the client does. */
export async function readRecord(client: Client, envelope: Envelope): Promise<RunRecord> {
  const { invocation_id: id, source } = envelope;
  checkEnvelope(envelope);
  const [events, { definition, sub_agents }, calls] = await Promise.all([
    collect(client.listEvents(id)),
    client.getAgent(source.id, { version: source.version }),
    readCalls(client, id),
  ]);
  const after = envelope.ended_at ? envelope : await client.getInvocation(id);
  if (after.audit_head !== envelope.audit_head) throw new NotReplayable("it moved on while it was being read");
  const activity = new RunActivity(events, calls.toolCalls);
  checkEvents(envelope, events, activity);
  const agents = new Map(Object.entries({ ...sub_agents, [source.id]: definition })) as RunRecord["agents"];
  const invocation = invocationIn(events, definition as AgentDefinition);
  const record = { envelope, activity, unavailableTools: unavailableToolsIn(events), invocation, agents, ...calls };
  checkUnmasked(record);
  const files = acceptanceIn(events).attachments?.map((file) => client.getAttachment(id, file.id));
  if (files) invocation.attachments = await Promise.all(files);
  return record;
}
