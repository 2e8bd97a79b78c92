import type { Client } from "../client/client.ts";
import { RefusedError } from "../client/errors.ts";
import { APPROVAL_STATUSES, type Approval, type Envelope } from "../contract/envelope.ts";
import type { Decision } from "../contract/invocation.ts";
import { canonicalJson } from "../contract/json.ts";
import { choice, firstOf, jsonIn, objectIn } from "./arguments.ts";
import { connect } from "./connect.ts";
import { describeApproval, describeMessage, printEnvelope, waysOn } from "./describe.ts";
import { EXIT, type ExitCode, UsageError } from "./exit.ts";
import { sourceTools } from "./source-tools.ts";
import { oneLine, type Terminal } from "./terminal.ts";
import { watch } from "./watch.ts";

/** A call's id is not JSON, and people paste it without quotes. */
const CALL_ID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

type DecideOptions = Pick<Decision, "comment" | "reviewer" | "digest"> & {
  arguments?: string;
  value?: string;
  reviewerGroups?: string;
  wait: boolean;
};

export async function list(
  terminal: Terminal,
  options: { status: string; limit: number; mine?: boolean },
): Promise<ExitCode> {
  const status = choice("--status", options.status, [...APPROVAL_STATUSES, "all"]);
  const approvals = connect(terminal.host).listApprovals({
    status: status === "all" ? undefined : status,
    mine: options.mine,
  });
  const { items, hasMore } = await firstOf(approvals, options.limit);
  if (items.length > 0) terminal.say(items.map((item) => describeApproval(item)).join("\n\n"));
  else terminal.note(status === "all" ? "There are no approvals." : `No approval is ${status}.`);
  if (hasMore) terminal.note("There are more: raise --limit.");
  terminal.data({ items, has_more: hasMore });
  return EXIT.ok;
}

/** People give a run's id here, as that is the one which they chose. */
function findApproval(terminal: Terminal, client: Client, approvalId: string) {
  return client.getApproval(approvalId).catch((error: unknown) => {
    if (error instanceof RefusedError && error.code === "not_found")
      error.message += ` An approval's id is not its run's: \`${terminal.command} approvals list\` shows both.`;
    throw error;
  });
}

export async function show(terminal: Terminal, approvalId: string): Promise<ExitCode> {
  const client = connect(terminal.host);
  const approval = await findApproval(terminal, client, approvalId);
  const tools = await sourceTools(client, [approval]);
  const conversation = [...approval.context.messages, ...(approval.reply ? [approval.reply] : [])];
  // The approval comes last, where a long conversation cannot push it off the screen.
  terminal.say([...conversation.map(describeMessage), describeApproval(approval, tools)].join("\n\n"));
  if (approval.status === "pending") terminal.note(waysOn(approval, terminal.command));
  terminal.data(approval);
  return EXIT.ok;
}

function decisionIn(decision: Decision["decision"], options: DecideOptions): Decision {
  const { arguments: args, value, comment, reviewer, digest } = options;
  if (decision === "edit" && (args === undefined) === (value === undefined))
    throw new UsageError("edit takes --arguments for a tool call, or else --value for a node or an output.");
  return {
    decision,
    arguments: args === undefined ? undefined : objectIn("--arguments", args),
    value: value === undefined || CALL_ID.test(value) ? value : jsonIn("--value", value),
    comment,
    reviewer,
    reviewer_groups: options.reviewerGroups?.split(",").map((group) => group.trim()),
    digest,
  };
}

/** What a decision did, told from the approval as it was before and the envelope that came back. */
function describeEffect(before: Approval, { approvals }: Envelope): string {
  const who = before.reviewer ?? before.decided_by;
  if (before.status !== "pending")
    return `It had already been ${before.status}${who ? ` by ${oneLine(who)}` : ""}, so nothing has changed.`;
  const after = approvals.find(({ approval_id }) => approval_id === before.approval_id);
  if (!after) return "The decision is recorded.";
  return canonicalJson(after.votes) === canonicalJson(before.votes)
    ? "You have already voted, and each person counts once. It still needs someone else's vote."
    : "Your vote is recorded, and more are needed.";
}

/** Its exit code is about the decision, whatever then becomes of the run. */
export function decider(name: Decision["decision"]) {
  return async (terminal: Terminal, approvalId: string, options: DecideOptions): Promise<ExitCode> => {
    const decision = decisionIn(name, options);
    const client = connect(terminal.host);
    const approval = await findApproval(terminal, client, approvalId);
    if (name === "resolve" && decision.value === undefined && approval.kind !== "possible_repeat")
      throw new UsageError('--value: is required with "resolve".');
    const decided = await client.decide(approvalId, decision, { waitSeconds: 0 });
    terminal.note(describeEffect(approval, decided));
    const { invocation_id, status, events } = decided;
    const follows = options.wait && (status === "queued" || status === "running");
    const envelope = follows ? await watch(terminal, client, invocation_id, { after: events.at(-1)?.seq }) : decided;
    printEnvelope(terminal, envelope, await sourceTools(client, envelope.approvals));
    return EXIT.ok;
  };
}
