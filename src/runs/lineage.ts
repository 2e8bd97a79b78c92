import type { AttachmentInfo } from "../contract/attachments.ts";
import { Refusal } from "../contract/errors.ts";
import type { ApprovalRequirement, Invocation } from "../contract/invocation.ts";
import type { Json } from "../contract/json.ts";
import { type Caller, hasEnded, type Mode } from "../contract/vocabulary.ts";
import { quote } from "../contract/wording.ts";
import { agentOf } from "../definitions/pinned.ts";
import { unsettledAfter } from "../gate/repeats.ts";
import type { Vouch } from "../policy/provenance.ts";
import type { ThreadFacts } from "../run-log/events.ts";
import type { Trust } from "../run-log/trust.ts";
import { findLastTurn, readEarlierTurns } from "../store/run-rows.ts";
import type { StateLog } from "../store/state/state-log.ts";
import type { ResolvedAgent } from "./catalog.ts";
import { readLedger, readLedgers } from "./open.ts";
import type { Runtime } from "./runtime.ts";

/** What a run takes over from the turn before it, or from the run that it forks. */
export interface Lineage {
  parentId?: string;
  turn?: number;
  mode?: Mode;
  /** What the earlier run had read. */
  trust?: Pick<Trust, "isTainted" | "isTaintedByMemory" | "hasReadConfidential">;
  /** A fork keeps a copy of what was vouched for. A turn reads that from the turns before it. */
  vouched?: Vouch[];
  trustedInputs?: Json[];
  /** Digests of the earlier actions whose outcome is open. */
  unsettled?: string[];
  /** Its state goes on from the thread's. */
  inherits?: boolean;
  /** That of the run whose state and attachments it goes on from. */
  weight?: number;
  /** A fork keeps its original's. */
  attachments?: AttachmentInfo[];
  /** It also keeps those of the turns before its original. */
  earlierAttachments?: AttachmentInfo[];
  threadFacts?: ThreadFacts;
  subjectId?: string;
  /** Those who asked for the run that this one forks. */
  requesters?: string[];
  requirements?: ApprovalRequirement[];
  /** Writes a fork's first checkpoint. */
  seed?(state: StateLog): void;
}

export function threadBusy(threadId: string): Refusal {
  return new Refusal(
    "thread_busy",
    `Thread ${quote(threadId)} has an invocation that has not ended. Wait for it, or cancel it.`,
  );
}

export async function lineageInThread(
  runtime: Runtime,
  caller: Caller,
  invocation: Invocation,
  { pinned }: ResolvedAgent,
): Promise<Lineage> {
  const { thread_id: threadId, agent_id: agentId } = invocation;
  if (threadId === undefined) return {};
  const last = await findLastTurn(runtime.store, caller.tenant, threadId);
  if (!last) return { turn: 1 };
  if (last.agent_id !== agentId) {
    throw new Refusal("thread_conflict", `Thread ${quote(threadId)} belongs to the agent ${last.agent_id}.`);
  }
  if (!hasEnded(last.status)) throw threadBusy(threadId);
  const next = { turn: (last.turn ?? 0) + 1, mode: last.mode };
  if (last.erased_at) return next;
  const ledger = await readLedger(runtime, last);
  const { trust, plan } = ledger;
  if (plan.subject_id !== undefined && (invocation.subject_id ?? plan.subject_id) !== plan.subject_id) {
    throw new Refusal("thread_conflict", `Thread ${quote(threadId)} holds the data of another subject_id.`);
  }
  const inherits = agentOf(pinned).memory_profile.working_memory === "thread";
  // A turn of format 1 passed nothing on, so the turns before it are read too.
  const turns = plan.unsettled
    ? []
    : (await readLedgers(runtime, await readEarlierTurns(runtime.store, last))).values();
  return {
    ...next,
    unsettled: unsettledAfter([...turns, ledger]),
    parentId: last.id,
    trust: inherits ? trust : undefined,
    inherits,
    weight: (inherits && last.weight) || undefined,
    subjectId: plan.subject_id,
  };
}
