import { START } from "@langchain/langgraph";
import { Refusal } from "../contract/errors.ts";
import type { Invocation } from "../contract/invocation.ts";
import type { Caller } from "../contract/vocabulary.ts";
import { agentOf } from "../definitions/pinned.ts";
import { graphChanged } from "../langgraph/graphs.ts";
import { reduce, spreadInput, stateAt } from "../langgraph/inspect.ts";
import { notFound, requireContent, requireRun } from "./access.ts";
import type { ResolvedAgent } from "./catalog.ts";
import type { Lineage } from "./lineage.ts";
import { readHistory } from "./open.ts";
import type { Runtime } from "./runtime.ts";
import { threadFactsForFork } from "./thread-facts.ts";

/** A fork starts from a copy of the checkpoint, with none of the original's pending writes, replies or approvals. */
export async function lineageOfFork(
  runtime: Runtime,
  caller: Caller,
  invocation: Invocation & Required<Pick<Invocation, "from">>,
  { pinned }: ResolvedAgent,
): Promise<Lineage> {
  const { from, agent_id: agentId, correlation_id, causation_id } = invocation;
  const original = requireContent(await requireRun(runtime, caller, from.invocation_id));
  if (original.agent_id !== agentId) {
    throw Refusal.ofFields("state_invalid", [
      { path: "agent_id", message: `must be ${original.agent_id}, as in the original` },
    ]);
  }
  const history = await readHistory(runtime, original);
  const { ledger, state, earlierTurns } = history;
  const found = state.getCheckpoint("", from.checkpoint_id);
  if (!found || found.inherited) throw notFound("checkpoint", from.checkpoint_id);
  const [agent, then] = [agentOf(pinned), agentOf(await runtime.definitions.of(original))];
  if (agent.graph_version !== then.graph_version || agent.execution_pattern !== then.execution_pattern) {
    const message = then.graph
      ? graphChanged(agentId, then).message
      : `${agentId} no longer has the original's topology.`;
    throw new Refusal("agent_version_changed", message);
  }
  const compiled = await runtime.catalog.graphs.sketch(agentId, agent).catch((error: Error) => {
    throw new Refusal("state_invalid", `The agent's graph cannot be built: ${error.message}`);
  });
  const { checkpoint, metadata } = found;
  const update = from.state ?? {};
  const stored = { ...checkpoint.channel_values, ...(await stateAt(state, "", checkpoint.id, compiled)) };
  const values = { ...stored, ...spreadInput(compiled, stored, Object.keys(update)) };
  const { changed, errors } = reduce(compiled, values, update, "from.state");
  if (errors.length > 0) throw Refusal.ofFields("state_invalid", errors);
  const ids = { correlation_id, causation_id };
  const channels = { ...values, ...Object.fromEntries(changed) };
  // Before the first step the input has not yet been spread over the channels.
  const pendingInput = channels[START];
  for (const holder of [channels, pendingInput]) {
    if (typeof holder === "object" && holder !== null && "correlation_id" in holder) Object.assign(holder, ids);
  }
  for (const name of changed.keys()) checkpoint.channel_versions[name] ??= 1;
  return {
    parentId: original.id,
    mode: original.mode,
    trust: ledger.trust,
    weight: original.weight ?? undefined,
    attachments: ledger.plan.attachments,
    earlierAttachments: ledger.plan.earlier_attachments ?? earlierTurns.flatMap(({ plan }) => plan.attachments ?? []),
    threadFacts: threadFactsForFork(history, channels, update),
    vouched: [ledger, ...earlierTurns].flatMap(({ trust }) => trust.vouches),
    trustedInputs: [ledger, ...earlierTurns].flatMap(({ trust }) => trust.inputs),
    subjectId: ledger.plan.subject_id,
    requesters: [ledger.plan.requested_by ?? [], ledger.plan.other_requesters ?? []].flat(),
    requirements: ledger.plan.approval_requirements,
    seed: (log) =>
      log.putCheckpoint(
        "",
        { ...checkpoint, channel_values: channels },
        { ...metadata, source: "fork", parents: {} },
        undefined,
      ),
  };
}
