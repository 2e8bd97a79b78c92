import { APPROVAL_STATUSES } from "../contract/envelope.ts";
import type { Decision } from "../contract/invocation.ts";
import { choice, firstOf, jsonIn, objectIn } from "./arguments.ts";
import { connect } from "./connect.ts";
import { describeApproval, describeMessage, printEnvelope, waysOn } from "./describe.ts";
import { EXIT, type ExitCode, UsageError } from "./exit.ts";
import { oneLine, type Terminal } from "./terminal.ts";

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
  if (items.length > 0) terminal.say(items.map(describeApproval).join("\n\n"));
  else terminal.note(status === "all" ? "There are no approvals." : `No approval is ${status}.`);
  if (hasMore) terminal.note("There are more: raise --limit.");
  terminal.data({ items, has_more: hasMore });
  return EXIT.ok;
}

export async function show(terminal: Terminal, approvalId: string): Promise<ExitCode> {
  const approval = await connect(terminal.host).getApproval(approvalId);
  const conversation = [...approval.context.messages, ...(approval.reply ? [approval.reply] : [])];
  // The approval comes last, where a long conversation cannot push it off the screen.
  terminal.say([...conversation.map(describeMessage), describeApproval(approval)].join("\n\n"));
  if (approval.status === "pending") terminal.note(waysOn(approval));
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

/** Its exit code is about the decision, whatever then becomes of the run. */
export function decider(name: Decision["decision"]) {
  return async (terminal: Terminal, approvalId: string, options: DecideOptions): Promise<ExitCode> => {
    const decision = decisionIn(name, options);
    const client = connect(terminal.host);
    const { kind, status, reviewer, decided_by } = await client.getApproval(approvalId);
    if (name === "resolve" && decision.value === undefined && kind !== "possible_repeat")
      throw new UsageError('--value: is required with "resolve".');
    const envelope = await client.decide(approvalId, decision, { waitSeconds: 0 });
    const who = reviewer ?? decided_by;
    const repeat = `It had already been ${status}${who ? ` by ${oneLine(who)}` : ""}, so nothing has changed.`;
    const isStillPending = envelope.approvals.some(({ approval_id }) => approval_id === approvalId);
    const recorded = isStillPending ? "Your vote is recorded, and more are needed." : "The decision is recorded.";
    terminal.note(status === "pending" ? recorded : repeat);
    printEnvelope(terminal, options.wait ? await client.wait(envelope.invocation_id) : envelope);
    return EXIT.ok;
  };
}
