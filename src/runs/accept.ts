import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Envelope } from "../contract/envelope.ts";
import { Refusal } from "../contract/errors.ts";
import type { Invocation } from "../contract/invocation.ts";
import { digestOf } from "../contract/json.ts";
import { merge } from "../contract/merge.ts";
import { openAttachments } from "../contract/open-attachments.ts";
import { quote } from "../contract/wording.ts";
import type { Events } from "../run-log/events.ts";
import { Ledger } from "../run-log/ledger.ts";
import { CommitRefused, newJournalPosition } from "../store/journal.ts";
import { findRun, type RunIdentity, type RunRow, readCallback, replaceCallback } from "../store/run-rows.ts";
import { requireRole } from "./access.ts";
import { awaitRest, envelopeWithin, type WaitTimeout } from "./await-rest.ts";
import type { ResolvedAgent } from "./catalog.ts";
import { envelopeAfterCommit } from "./envelope.ts";
import { Execution } from "./execute.ts";
import { lineageOfFork } from "./fork.ts";
import { type Lineage, lineageInThread, threadBusy } from "./lineage.ts";
import { inheritTurns, openJournalAt, recorderOf } from "./open.ts";
import { checkCallback, type InvocationRequest, type OpenRequest, planRun } from "./plan.ts";
import type { Runtime } from "./runtime.ts";
import { requireBearable, stateLogOf, weighRun } from "./weigh.ts";

const QUEUE_FULL_RETRY_SECONDS = 5;

/** The tool set is a set, and a new `callback_url` does not make a new request. */
function requestDigest(runId: string, { invocation, attachments: opened }: OpenRequest): string {
  const attachments = opened?.map(({ info: { media_type, name, sha256 } }) => ({ media_type, name, sha256 }));
  return digestOf([
    runId,
    merge(invocation, { attachments, callback_url: undefined, active_tool_set: invocation.active_tool_set.toSorted() }),
  ]);
}

function identityOf(
  request: OpenRequest,
  resolved: ResolvedAgent,
  lineage: Lineage,
  { data, detail }: Events["invocation.accepted"],
): RunIdentity {
  const { caller, invocation } = request;
  const id = randomUUID();
  return {
    id,
    tenant: caller.tenant,
    invocation_id: invocation.invocation_id,
    request_digest: requestDigest(id, request),
    correlation_id: invocation.correlation_id,
    causation_id: invocation.causation_id,
    agent_id: invocation.agent_id,
    agent_version: resolved.pinned.version,
    mode: data.deployment_mode,
    durability: data.durability ?? "sync",
    trace_id: detail.trace.traceId,
    thread_id: invocation.thread_id ?? null,
    turn: lineage.turn ?? null,
    parent_id: lineage.parentId ?? null,
    created_at: new Date(),
  };
}

function refusalOf({ outcome }: CommitRefused, { thread_id }: Invocation, maxQueued: number): Refusal {
  if (outcome === "queue_full") {
    const message = `${maxQueued} runs are queued already, and this tenant has its share of them. Send the same request again later.`;
    return new Refusal("queue_full", message, { retryAfterSeconds: QUEUE_FULL_RETRY_SECONDS });
  }
  if (outcome === "parent_erased")
    return new Refusal("erased", "The run that this one goes on from has just been erased.");
  return threadBusy(thread_id ?? "");
}

/** Whether a replica of the last release would pass over something that is meant to govern the run. */
function usesFormat2(
  { settings, catalog }: Runtime,
  { pinned }: ResolvedAgent,
  accepted: Events["invocation.accepted"]["data"],
): boolean {
  const isUnderBudget = [...catalog.registry.budgets.values()].some(
    ({ agents }) => agents?.some((id) => pinned.agents.has(id)) ?? true,
  );
  return (
    isUnderBudget ||
    catalog.callbackTools.some((tool) => pinned.gates.has(tool)) ||
    settings.policy !== undefined ||
    accepted.requested_by !== undefined ||
    accepted.untrusted_input !== undefined ||
    pinned.approvers.size > 0 ||
    accepted.limits.max_branches !== undefined ||
    [...pinned.agents.values()].some(({ limits }) => limits.max_branches) ||
    [...pinned.gates.values()].some(
      ({ rules, preview, authority, vouches, confidential }) =>
        rules ?? preview ?? authority ?? vouches ?? confidential,
    ) ||
    // A graph file's tasks and subgraphs are stored under numbers that format 1 would not find.
    [...pinned.agents.values()].some(({ graph, input_trust, vouches }) => graph ?? input_trust ?? vouches)
  );
}

/** Stores a new run and, if a slot is free, claims it in the same commit. Gives its id and its first envelope. */
async function accept(runtime: Runtime, request: OpenRequest): Promise<{ runId: string; envelope: Envelope }> {
  const { caller, invocation } = request;
  const { replica, settings } = runtime;
  runtime.rateLimiter.spend(caller);
  if (replica.isDraining) throw new Refusal("unavailable", "This replica is shutting down.", { retryAfterSeconds: 1 });
  const resolved = runtime.catalog.resolveAgent(invocation.agent_id, invocation.agent_roles);
  const { from } = invocation;
  const lineage = await (from
    ? lineageOfFork(runtime, caller, { ...invocation, from }, resolved)
    : lineageInThread(runtime, caller, invocation, resolved));
  const accepted = await planRun(runtime, request, resolved, lineage);
  const plan = merge(accepted.data, accepted.detail);
  const weighed = weighRun(plan, lineage.weight);
  if (weighed) requireBearable(weighed.weight, lineage.weight);
  await runtime.definitions.save(resolved.pinned);

  // Each of the steps below goes over the whole input, so other work gets a turn between them.
  if (weighed) await nextTurn();
  const identity = identityOf(request, resolved, lineage, accepted);
  if (weighed) await nextTurn();
  const journal = openJournalAt(runtime, newJournalPosition(identity.id));
  if (usesFormat2(runtime, resolved, accepted.data)) journal.requireFormat2();
  const state = stateLogOf(journal, { ...weighed, needs: resolved.needs });
  lineage.seed?.(state);
  const recorder = recorderOf(runtime, identity, journal, new Ledger(), plan);
  recorder.record("invocation.accepted", accepted.data, accepted.detail);
  if (weighed) await nextTurn();
  const slot = replica.takeSlot(weighed?.weight);
  const status = slot ? "running" : "queued";
  try {
    // A heavy thread is loaded only by a replica that has room for it.
    const earlierTurns = lineage.inherits && (slot || !weighed) ? await inheritTurns(runtime, identity, state) : [];
    if (slot) recorder.record("invocation.started", {});
    const { callback_url: callbackUrl } = invocation;
    const run = {
      identity,
      subjectId: accepted.data.subject_id ?? null,
      needs: resolved.needs,
      callbackUrl,
      maxQueued: settings.maxQueuedRuns,
      inputs: weighed && {
        ...weighed,
        heirOf: lineage.weight ? lineage.parentId : undefined,
        attachments: request.attachments,
      },
    };
    await recorder.commit({ status, owner: slot && replica.id, run });
    const envelope = envelopeAfterCommit(runtime, recorder, status);
    if (slot)
      slot.fill(
        identity.id,
        new Execution(runtime, { id: identity.id, moves: 0 }, () => ({ recorder, state, earlierTurns })),
      );
    else replica.pull();
    return { runId: identity.id, envelope };
  } catch (error) {
    throw error instanceof CommitRefused ? refusalOf(error, invocation, settings.maxQueuedRuns) : error;
  } finally {
    slot?.release();
  }
}

async function join(runtime: Runtime, run: RunRow, request: OpenRequest): Promise<void> {
  if (run.request_digest !== requestDigest(run.id, request)) {
    const how = run.erased_at ? "by a run that has been erased" : "for a different request";
    throw new Refusal(
      "invocation_conflict",
      `invocation_id ${quote(run.invocation_id)} has been used ${how}. Choose a new one.`,
    );
  }
  const url = request.invocation.callback_url;
  if (url !== undefined && url !== (await readCallback(runtime.store, run.id))) {
    checkCallback(runtime, url);
    await replaceCallback(runtime.store, run.id, url);
    runtime.deliverer.wake();
  }
}

/** Gives the run's envelope once it has come to rest, or the wait is over. It holds nothing of the request. */
type Answer = (wait: WaitTimeout) => Promise<Envelope>;

function answerFor(runtime: Runtime, run: RunRow | { runId: string; envelope: Envelope }, callsBack: boolean): Answer {
  return async (asked) => {
    const wait = callsBack ? { waitMs: 0 } : asked;
    if (!("envelope" in run)) return envelopeWithin(runtime, run, wait);
    return wait.waitMs > 0 ? awaitRest(runtime, run.runId, wait) : run.envelope;
  };
}

async function openRequest(request: InvocationRequest): Promise<OpenRequest> {
  const { attachments = [], ...invocation } = request.invocation;
  return {
    ...request,
    invocation,
    attachments: attachments.length > 0 ? await openAttachments(attachments) : undefined,
  };
}

/** Starts the run that an invocation asks for, or joins the one that the same request has started. */
export async function start(runtime: Runtime, given: InvocationRequest): Promise<Answer> {
  const { caller, invocation } = given;
  requireRole(caller, "invoker");
  const request = invocation.attachments ? await openRequest(given) : given;
  const callsBack = invocation.callback_url !== undefined;
  try {
    return answerFor(runtime, await accept(runtime, request), callsBack);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    // A repeat is never turned away, even if the same request would be refused today.
    const run = await findRun(runtime.store, caller.tenant, invocation.invocation_id);
    if (!run) throw error;
    if (error.code !== "rate_limited") runtime.rateLimiter.refund(caller);
    await join(runtime, run, request);
    return answerFor(runtime, run, callsBack);
  }
}

export function invoke(runtime: Runtime, request: InvocationRequest, wait: WaitTimeout): Promise<Envelope> {
  return start(runtime, request).then((answer) => answer(wait));
}
