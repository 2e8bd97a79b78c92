import { isDeepStrictEqual } from "node:util";
import type { Approval, Envelope } from "../../src/contract/envelope.ts";
import type { Audit } from "../../src/contract/records.ts";
import type { ToolHit } from "./world.ts";

const UNSAFE = ["send", "pay"];
/** Each worker asks for `note` and `send` once. Any other agent has one worker. */
const WORKERS: Record<string, number> = { panel: 2, boss: 3 };

/** A decision, noted before it was sent. */
export interface Said {
  approval: Approval;
  decision: string;
  amount: number;
  at: number;
}

/** What was seen of one run from outside the service. */
export interface Evidence {
  envelope: Envelope | undefined;
  /** Recomputed from the export, not by the service. */
  audit: Audit;
  hits: ToolHit[];
  said: Said[];
  callbacks: Envelope[];
  /** The ids in every `approval.closed` that arrived. */
  closedApprovals: ReadonlySet<string>;
  /** The status that a request to cancel was answered with. */
  cancelledAs: string | undefined;
}

function* checkCalls({ hits, said }: Evidence): Generator<string> {
  for (const [index, hit] of hits.entries()) {
    const before = hits.slice(0, index).filter(({ deed }) => deed === hit.deed);
    const allowed = said.filter(
      ({ approval, decision, at }) =>
        approval.call_id === hit.key && at < hit.at && decision !== "reject" && decision !== "resolve",
    );
    const resends = allowed.filter(({ approval }) => approval.kind === "unknown_outcome");
    if (hit.tool === "wipe") yield `${hit.deed} ran, outside the tool set`;
    if (hit.tool !== "look" && before.some(({ key }) => key !== hit.key)) yield `${hit.deed} was sent under two keys`;
    if (UNSAFE.includes(hit.tool) && before.length > resends.length) yield `${hit.deed} was sent again unasked`;
    const isApproved = allowed.some(
      ({ approval, amount }) => approval.kind === "tool_call" && amount === hit.arguments.amount,
    );
    if (hit.tool === "pay" && !isApproved) yield `${hit.deed} of ${hit.arguments.amount} was sent unapproved`;
  }
}

function* checkActions({ actions, status: runStatus }: Envelope, { hits, said }: Evidence): Generator<string> {
  for (const hit of hits) {
    if (hit.tool !== "look" && !actions.some(({ call_id }) => call_id === hit.key))
      yield `${hit.deed} is not among the actions`;
  }
  for (const { call_id, tool, status } of actions) {
    const wasSent = hits.some(({ key }) => key === call_id);
    const verdicts = said.filter(({ approval }) => approval.call_id === call_id && approval.kind === "unknown_outcome");
    const wasVouchedFor = verdicts.some(({ decision }) => decision === "resolve");
    if (status === "unknown" && runStatus === "succeeded" && !verdicts.some(({ decision }) => decision === "reject"))
      yield `${tool} is unknown, and nobody chose to leave it so`;
    if (status === "pending") yield `${tool} is pending in a run that is ${runStatus}`;
    if (status === "succeeded" && !wasSent && !wasVouchedFor)
      yield `${tool} is said to have succeeded, and was never sent`;
    if ((status === "rejected" || status === "failed") && wasSent)
      yield `${tool} is said to be ${status}, and took effect`;
  }
}

function* checkWork({ status, source, actions }: Envelope): Generator<string> {
  if (status !== "succeeded") return;
  for (const tool of ["note", "send"]) {
    const count = actions.filter((action) => action.tool === tool).length;
    if (count !== (WORKERS[source.id] ?? 1)) yield `${source.id} succeeded with ${count} calls of ${tool}`;
  }
}

/** Every promise that the run broke. */
export function* findViolations(evidence: Evidence): Generator<string> {
  const { envelope, audit, callbacks, said, closedApprovals, cancelledAs } = evidence;
  yield* checkCalls(evidence);
  if (!envelope?.status) return yield "the run was accepted and is lost";
  const { status, failure, audit_head } = envelope;
  if (status !== "succeeded" && !(status === "cancelled" && cancelledAs))
    yield `the run is ${status} ${JSON.stringify(failure)}`;
  if (cancelledAs && cancelledAs !== status) yield `its cancellation answered ${cancelledAs}, and it is ${status}`;
  yield* checkWork(envelope);
  yield* checkActions(envelope, evidence);
  if (callbacks.length === 0) yield "no callback was delivered";
  if (callbacks.some((callback) => !isDeepStrictEqual(callback, envelope)))
    yield "a callback differs from the final envelope";
  if (said.some(({ approval }) => !closedApprovals.has(approval.approval_id)))
    yield "an approval's closing was not delivered";
  if (!audit.valid || audit.head !== audit_head) yield `the chain does not verify: ${JSON.stringify(audit)}`;
}
