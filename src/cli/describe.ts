import { describeAttachment, isAttachmentPart } from "../contract/attachments.ts";
import type { Approval, ApprovalKind, Envelope, Need, RunEvent, Unvouched, Wait } from "../contract/envelope.ts";
import { asText, isJsonObject, type Json, type JsonObject, stringifyJson } from "../contract/json.ts";
import { ANYONE } from "../definitions/rules.ts";
import { describeCall } from "../rehearsal/wording.ts";
import type { TypedEvent } from "../run-log/events.ts";
import type { ToolNames } from "./source-tools.ts";
import { counted, indented, oneLine, type Terminal } from "./terminal.ts";

const [approve, reject] = ["let it go ahead", "turn it down"];

/** What follows `approvals` to decide each kind. To approve an unknown outcome is to send the call a second time. */
const WAYS_ON: Record<ApprovalKind, Record<string, string>> = {
  tool_call: { approve, "edit --arguments <json>": "run it with these arguments instead", reject },
  node: { approve, "edit --value <json>": "go ahead with this state update", reject },
  output: { approve, "edit --value <json>": "release this instead", reject },
  unknown_outcome: {
    "resolve --value <json>": "it did happen, with this result",
    approve: "send it again, so it may happen twice",
    reject: "go on without knowing",
  },
  possible_repeat: {
    "resolve [--value <call id>]": "it is the earlier call, and is not sent a second time",
    approve: "it is a new call",
    reject: "nothing is sent",
  },
  after_crash: { approve: "run its code again", reject: "the run fails" },
  unreadable: {},
  input: { "resolve --value <json>": "answer", reject: "cancel the run" },
};

export function waysOn({ approval_id, kind, digest, edited_from }: Approval, command: string): string {
  const lines = Object.entries(WAYS_ON[kind]).map(
    ([words, meaning]) =>
      `  ${command} approvals ${words} ${approval_id}${edited_from === undefined ? "" : ` --digest ${digest}`}  # ${meaning}`,
  );
  return [
    "To go on, run one of these, with an approver's key in SYNEDRIX_API_KEY if the service has keys:",
    ...lines,
  ].join("\n");
}

/** A line of live progress, for the events that a person cares about. */
export function progressOf(event: RunEvent): string | undefined {
  const { type, data } = event as unknown as TypedEvent;
  switch (type) {
    case "model.requested":
      return `${data.agent_id} asks its model`;
    case "model.failed":
      return `the model failed: ${data.message}`;
    case "tool.requested":
      return `${data.agent_id} calls ${describeCall(data)}`;
    case "tool.accepted":
      return `${data.tool}: accepted, and will call back by ${data.expires_at}`;
    case "tool.finished":
      return `${data.tool}: ${data.status}`;
    case "tool.invalid":
    case "agent.tool.denied":
    case "agent.tool.unauthorized":
      return `refused ${describeCall(data)}: ${data.reason}`;
    case "approval.requested":
      return `approval ${data.approval_id} is needed: ${data.reason}`;
    case "approval.closed":
      return `approval ${data.approval_id}: ${data.status}`;
    case "invocation.waiting":
      return `waits for ${data.waiting.map(describeWait).join(", and for ")}`;
    default:
      return undefined;
  }
}

/** A service of the last release sends no needs. */
function describeNeeds({ needs = [], escalations = [] }: Approval): string | null {
  const who = ({ group, quorum }: Need) => `${quorum} ${group === null ? "of any approvers" : `from ${group}`}`;
  const ways = (need: Need) =>
    escalations
      .filter(({ approvers }) => approvers === need.approvers)
      .map(({ to, at, escalated }) => ` or ${who(to)}${escalated ? "" : ` after ${at}`}`);
  return needs.some(({ approvers }) => approvers !== ANYONE)
    ? needs.map((need) => who(need) + ways(need).join("")).join("; ")
    : null;
}

function describeSource(source: Unvouched["first_seen"], tools?: ToolNames): string {
  if (source === null) return "which is in no input or result of this run";
  if (source === "input" || source === "untrusted_input") return `first seen in the run's ${source}:`;
  const tool = tools?.get(source);
  return `first seen in the result of ${tool ? `${tool} (call ${source})` : `the tool call ${source}`}:`;
}

/** What is to be decided is never cut short. */
export function describeApproval(approval: Approval, tools?: ToolNames): string {
  const asJson = (value: unknown) => (value === null ? null : stringifyJson(value));
  const { approval_id, status, kind, tool, node, reviewer, decided_by } = approval;
  const fields = {
    run: approval.invocation_id,
    agent: approval.agent_id,
    tool,
    // The tool got it as its Idempotency-Key, so it is what to look for in the tool's own system.
    "call id": kind === "unknown_outcome" ? approval.call_id : null,
    node,
    arguments: asJson(approval.arguments),
    fixed: asJson(approval.fixed_arguments),
    value: asJson(approval.value),
    preview: asJson(approval.preview ?? null),
    why: approval.reasons?.map(({ message }) => message).join("; ") ?? approval.reason,
    warning: approval.warnings?.join(" ") ?? null,
    "asked by": approval.requested_by ?? null,
    needs: describeNeeds(approval),
    votes: approval.votes?.map(({ person, decision }) => `${person ?? "someone"} (${decision})`).join(", ") || null,
    asked: approval.requested_at,
    expires: approval.expires_at,
    digest: approval.digest,
    by: reviewer ?? decided_by,
    comment: approval.comment,
    with: asJson(approval.decided_arguments ?? approval.decided_value),
  };
  const lines = Object.entries(fields).flatMap(([name, text]) =>
    text === null ? [] : [`  ${name.padEnd(10)}${oneLine(text)}`],
  );
  const origins = (approval.unvouched ?? []).flatMap(({ argument, value, first_seen, passage }) => [
    `  unvouched ${oneLine(`${argument} = ${stringifyJson(value)}, ${describeSource(first_seen, tools)}`)}`,
    ...(passage === null ? [] : [indented(passage, "            | ")]),
  ]);
  return [`${approval_id}  ${kind}, ${status}`, ...lines, ...origins].join("\n");
}

function describePart(part: Json): string {
  if (!isJsonObject(part)) return asText(part);
  return isAttachmentPart(part) ? `[attachment: ${describeAttachment(part)}]` : asText(part.text ?? part);
}

export function describeMessage({ role, content = null, tool_calls }: JsonObject): string {
  const calls = Array.isArray(tool_calls) ? (tool_calls as { function?: JsonObject }[]) : [];
  const parts = [
    ...(content === null ? [] : [content].flat().map(describePart)),
    ...calls.map((call) => `calls ${call.function?.name} ${call.function?.arguments}`),
  ];
  return `${oneLine(role)}:\n${indented(parts.join("\n"), "  | ")}`;
}

function describeWait(wait: Wait): string {
  if (wait.kind === "stop") return `the stop ${wait.stop_id}`;
  if (wait.kind === "policy") return `the policy server: ${wait.error}`;
  return `${wait.tool} to call back, until ${wait.expires_at}`;
}

/** The output alone goes to standard output, so that it can be piped. */
export function printEnvelope(terminal: Terminal, envelope: Envelope, tools: ToolNames): void {
  const { invocation_id, status, output, failure, usage, approvals, actions } = envelope;
  for (const warning of envelope.warnings) terminal.note(`warning: ${oneLine(warning)}`);
  const used = `${counted(usage.model_calls ?? 0, "model call")}, ${counted(usage.tool_calls ?? 0, "tool call")}`;
  terminal.note(`${oneLine(invocation_id)}: ${status} (${used})`);
  for (const { tool, status: fate, reason } of actions)
    terminal.note(`  action ${tool}: ${fate}${reason ? ` (${oneLine(reason)})` : ""}`);
  for (const wait of envelope.waiting ?? []) terminal.note(`  waits for ${oneLine(describeWait(wait))}`);
  if (envelope.receipt) terminal.note("  receipt signed: `audit export` prints it, and so does --json");
  if (failure) terminal.note(`${failure.code}: ${oneLine(failure.message)}`);
  for (const approval of approvals) terminal.note(describeApproval(approval, tools));
  if (approvals[0]) terminal.note(waysOn(approvals[0], terminal.command));
  if (status === "succeeded") terminal.say(typeof output === "string" ? output : stringifyJson(output, 2));
  terminal.data(envelope);
}
