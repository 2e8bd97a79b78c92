import { isDeepStrictEqual } from "node:util";
import type { Envelope } from "../../src/contract/envelope.ts";
import type { Evidence as GraphEvidence } from "../../test/support/graph-judge/evidence.ts";
import { judge } from "../../test/support/graph-judge/judge.ts";
import { checkCalls } from "./check-calls.ts";
import { type Evidence, READS } from "./evidence.ts";
import { deedOf } from "./stage.ts";

/** Each worker asks for `note` and `send` once. Any other scripted agent has one worker. */
const WORKERS: Record<string, number> = { panel: 2, boss: 3 };
/** The checks of every run cover these, and know that a resend which a person approved is no fault. */
const CHECKED_FOR_ALL = ["sent twice", "did not succeed"];

function* checkActions({ actions, status: runStatus }: Envelope, { hits, said, graph }: Evidence): Generator<string> {
  for (const hit of hits) {
    if (!READS.includes(hit.tool) && !actions.some(({ call_id }) => call_id === hit.key))
      yield `${hit.deed} is not among the actions`;
  }
  for (const { call_id, tool, status } of actions) {
    const wasSent = hits.some(({ key }) => key === call_id);
    const verdicts = said.filter(({ approval }) => approval.call_id === call_id && approval.kind === "unknown_outcome");
    const wasVouchedFor = verdicts.some(({ decision }) => decision === "resolve");
    // A graph's later try may never come back to a call that was cut off, and then there is nothing to ask.
    const mayStayUnknown = graph || verdicts.some(({ decision }) => decision === "reject");
    if (status === "unknown" && runStatus === "succeeded" && !mayStayUnknown)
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

function* checkGraph(envelope: Envelope, { plan, history }: NonNullable<Evidence["graph"]>): Generator<string> {
  const output = (envelope.output ?? undefined) as GraphEvidence["output"];
  const { violations } = judge(plan, { run: envelope.invocation_id, history, ending: envelope.status, output });
  for (const { kind, detail } of violations)
    if (!CHECKED_FOR_ALL.includes(kind)) yield `${envelope.source.id}: ${kind}: ${detail}`;
}

/** A result that got 200 is what the model is told of that call. No other result is told, of any call. */
function* checkPostedResults({ status }: Envelope, { posted, told, said }: Evidence): Generator<string> {
  const wasDecided = (key: string) => said.some(({ approval }) => approval.call_id === key);
  const stored = posted.filter((post) => post.status === 200);
  for (const { deed, key, status: answer } of posted) {
    const mayBeLate = answer === 409 && (status === "cancelled" || wasDecided(key));
    if (answer !== 200 && !mayBeLate) yield `the callback of ${deed} got ${answer}`;
  }
  for (const { deed, result } of stored)
    if (status === "succeeded" && !told.some((one) => one.deed === deed && one.text === result))
      yield `the result of ${deed} never reached its call`;
  for (const { deed, text } of told) {
    const isOwn = stored.some((post) => post.deed === deed && post.result === text);
    const isDue = stored.some((post) => post.deed === deed) || posted.some(({ result }) => result === text);
    // A call that was cut off before it left has posted nothing, and a reviewer may still have given its result.
    const wasResolved = said.some(
      ({ approval, decision }) =>
        decision === "resolve" && deedOf(approval.tool ?? "", approval.arguments ?? {}) === deed,
    );
    if (!isOwn && (isDue || (!wasResolved && !text.startsWith("Error:"))))
      yield `${deed} was given a result that is not its own: ${text}`;
  }
}

function* checkReceipt(envelope: Envelope, { proof, hits, currentFrom }: Evidence): Generator<string> {
  if (typeof proof === "string") return yield `the receipt does not verify: ${proof}`;
  if (!proof) {
    if (Date.parse(envelope.ended_at ?? "") - performance.timeOrigin > currentFrom) yield "the run has no receipt";
    return;
  }
  const actions = envelope.actions.map(({ call_id, tool, status }) => ({ call_id, tool, status }));
  if (proof.claims.status !== envelope.status || !isDeepStrictEqual(proof.claims.actions, actions))
    yield "the receipt differs from the envelope";
  for (const { tool, key, deed, arguments: args } of hits) {
    const signed = proof.actions?.find(({ call_id }) => call_id === key);
    if (!READS.includes(tool) && !isDeepStrictEqual(signed?.arguments, args))
      yield `the receipt misstates the arguments of ${deed}`;
  }
}

/** The last release writes fewer fields, so an envelope of a run that it may have had is compared by what happened. */
function essenceOf({ status, output, failure, actions, audit_head, ended_at, receipt }: Envelope) {
  const fates = actions.map((action) => [action.call_id, action.status]);
  return { status, output, failure, fates, audit_head, ended_at, receipt };
}

/** The last release calls an action `rejected` if its run ended before it was sent. That has been corrected to `failed`. */
function asCorrected(callback: Envelope, final: Envelope): Envelope {
  if (callback.waiting !== undefined || callback.status !== "cancelled") return callback;
  const overtaken = final.actions.filter(({ status, reason }) => status === "failed" && reason !== undefined);
  const corrected = (action: Envelope["actions"][number]) =>
    (action.status === "rejected" && overtaken.find(({ call_id }) => call_id === action.call_id)) || action;
  return { ...callback, actions: callback.actions.map(corrected) };
}

function* checkDeliveries(envelope: Envelope, evidence: Evidence): Generator<string> {
  const { callbacks, said, closedApprovals, mayBeOld } = evidence;
  const compared = (one: Envelope): Record<string, unknown> => (mayBeOld ? essenceOf(one) : one);
  if (callbacks.length === 0) yield "no callback was delivered";
  const final = compared(envelope);
  for (const callback of callbacks) {
    const sent = compared(mayBeOld ? asCorrected(callback, envelope) : callback);
    for (const field of Object.keys({ ...sent, ...final })) {
      const values = `${JSON.stringify(sent[field])} against ${JSON.stringify(final[field])}`;
      if (!isDeepStrictEqual(sent[field], final[field]))
        yield `a callback differs from the final envelope, in ${field}: ${values}`;
    }
  }
  if (said.some(({ approval }) => !closedApprovals.has(approval.approval_id)))
    yield "an approval's closing was not delivered";
}

/** Every promise that the run broke. */
export function* findViolations(evidence: Evidence): Generator<string> {
  const { envelope, audit, cancelledAs, graph } = evidence;
  yield* checkCalls(evidence);
  if (!envelope?.status) return yield "the run was accepted and is lost";
  const { status, failure, audit_head } = envelope;
  if (status !== "succeeded" && !(status === "cancelled" && cancelledAs))
    yield `the run is ${status} ${JSON.stringify(failure)}`;
  if (cancelledAs && cancelledAs !== status) yield `its cancellation answered ${cancelledAs}, and it is ${status}`;
  yield* graph ? checkGraph(envelope, graph) : checkWork(envelope);
  yield* checkActions(envelope, evidence);
  yield* checkPostedResults(envelope, evidence);
  yield* checkDeliveries(envelope, evidence);
  yield* checkReceipt(envelope, evidence);
  if (!audit.valid || audit.head !== audit_head) yield `the chain does not verify: ${JSON.stringify(audit)}`;
}
