import { END } from "@langchain/langgraph";
import type { Json } from "../../contract/json.ts";
import type { CheckpointDetail, CheckpointSummary } from "../../contract/records.ts";
import { agentOf } from "../../definitions/pinned.ts";
import type { CompiledGraph } from "../../langgraph/agent-graph.ts";
import { nextNodesOf, stateAt } from "../../langgraph/inspect.ts";
import { toPlain } from "../../langgraph/plain-state.ts";
import { type Page, type PageRequest, slicePage } from "../../store/pages.ts";
import type { RunRow } from "../../store/run-rows.ts";
import type { StateLog } from "../../store/state/state-log.ts";
import { notFound, requireContent } from "../access.ts";
import { readHistory } from "../open.ts";
import type { Runtime } from "../runtime.ts";

/** Undefined for a graph file that this replica no longer has. */
export async function graphOfRun(runtime: Runtime, run: RunRow): Promise<CompiledGraph | undefined> {
  const agent = agentOf(await runtime.definitions.of(run));
  return runtime.catalog.graphs.sketch(run.agent_id, agent).catch(() => undefined);
}

export async function plainStateAt(state: StateLog, id: string, graph: CompiledGraph | undefined): Promise<Json> {
  const { [END]: returned, ...values } = await stateAt(state, "", id, graph);
  // All the state that an entrypoint has is what it returned.
  return toPlain(returned === undefined ? values : { output: returned });
}

/** The invoked agent's own, newest first. */
export async function listCheckpoints(
  runtime: Runtime,
  run: RunRow,
  page: PageRequest,
): Promise<Page<CheckpointSummary>> {
  if (run.erased_at) return { items: [], next_cursor: null };
  const { state } = await readHistory(runtime, run);
  const own = state.checkpoints().filter(({ inherited }) => !inherited);
  const { items, next_cursor } = slicePage(own.reverse(), ({ id }) => id, page);
  return {
    items: items.map(({ id, step }) => ({ checkpoint_id: id, step, next: nextNodesOf(state, id) })),
    next_cursor,
  };
}

export async function getCheckpoint(runtime: Runtime, run: RunRow, id: string): Promise<CheckpointDetail> {
  const { state } = await readHistory(runtime, requireContent(run));
  const found = state.checkpoints().find((checkpoint) => checkpoint.id === id && !checkpoint.inherited);
  if (!found) throw notFound("checkpoint", id);
  const values = await plainStateAt(state, id, await graphOfRun(runtime, run));
  return { checkpoint_id: id, step: found.step, next: nextNodesOf(state, id), state: values };
}
