import type { RunnableConfig } from "@langchain/core/runnables";
import { isGraphInterrupt } from "@langchain/langgraph";
import { RunFailure } from "../contract/errors.ts";
import { isNestedDeeperThan, type Json, MAX_JSON_DEPTH } from "../contract/json.ts";
import { merge } from "../contract/merge.ts";
import { agentOf } from "../definitions/pinned.ts";
import { answerSchemasOf, checkAnswer } from "../gate/answers.ts";
import type { AgentScope, GovernedRun } from "../gate/governed-run.ts";
import type { Task } from "../gate/tasks.ts";
import { AGENT_KEY, type Assignment, type RunningAgent, type SubAgentRunner } from "./agent-graph.ts";
import { toFailure } from "./graph-failure.ts";
import type { Graphs } from "./graphs.ts";
import { outsideGraphs } from "./outside-graphs.ts";
import { RunCheckpointer } from "./run-checkpointer.ts";
import { hookWideSteps } from "./wide-steps.ts";

/** LangGraph's own bound on steps must never be met before `max_graph_steps`, which names itself. */
const RECURSION_MARGIN = 8;

hookWideSteps();

async function runAgent(
  graphs: Graphs,
  scope: AgentScope,
  assignment: Assignment | undefined,
  config: RunnableConfig,
  parent?: Task,
) {
  const agent: RunningAgent = { scope, parent, runSubAgent: (...call) => runSubAgent(graphs, ...call) };
  try {
    const graph = await graphs.open(scope, parent);
    const output = await graph.run(assignment, {
      ...config,
      configurable: merge(config.configurable ?? {}, { [AGENT_KEY]: () => agent }),
    });
    if (output === undefined) return undefined;
    if (isNestedDeeperThan(output, MAX_JSON_DEPTH)) {
      throw new RunFailure("output_invalid", `The answer is nested over ${MAX_JSON_DEPTH} deep.`);
    }
    const reading = checkAnswer(output, answerSchemasOf(scope));
    if ("failure" in reading) throw reading.failure;
    return reading.answer;
  } catch (error) {
    if (error instanceof Error && isGraphInterrupt(error) && error.interrupts.length > 0) throw error;
    const failure = toFailure(error);
    // These are failures of the whole run, which no supervisor or ballot may make good.
    if (failure.code === "graph_invalid" || failure.limit) scope.run.flow.halt({ kind: "failure", failure });
    throw failure;
  }
}

async function runSubAgent(graphs: Graphs, ...[parent, id, assignment]: Parameters<SubAgentRunner>): Promise<Json> {
  const { scope, task, config } = parent;
  const span = scope.run.spanOf(task).agent(id, assignment.input);
  task.innerSpan = span;
  if (agentOf(scope.run.pinned, id).input_trust === "untrusted" && !scope.run.ledger.trust.isTainted) {
    scope.run.record("invocation.tainted", { agent_id: id });
  }
  try {
    const output =
      (await runAgent(graphs, scope.run.scopeOf(id, scope, assignment.schemas), assignment, config, task)) ?? null;
    span.end({ output });
    return output;
  } catch (error) {
    span.end(error instanceof RunFailure ? { error: { type: error.code, message: error.message } } : {});
    throw error;
  } finally {
    task.innerSpan = undefined;
  }
}

/** Runs the invoked agent from wherever the run had got to. Gives undefined if it stops at an `interrupt()`. */
export function runInvokedAgent(graphs: Graphs, run: GovernedRun): Promise<Json | undefined> {
  const hasBegun = run.state.checkpoints().at(-1)?.inherited === false;
  // To LangGraph every run is `sync`, which keeps checkpoints in order. When they reach the database is up to the gate.
  const config = {
    durability: "sync",
    recursionLimit: run.plan.limits.max_graph_steps + RECURSION_MARGIN,
    configurable: {
      thread_id: run.recorder.run.id,
      __pregel_checkpointer: new RunCheckpointer(run),
      __pregel_durability: "sync",
    },
  };
  const assignment = hasBegun ? undefined : { input: run.plan.input };
  return outsideGraphs(() => runAgent(graphs, run.scopeOf(run.pinned.rootId), assignment, config));
}
