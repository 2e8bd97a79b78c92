import { GraphRecursionError } from "@langchain/langgraph";
import { messageOf, RunFailure } from "../contract/errors.ts";

const MAX_CAUSES = 8;
const MAX_MESSAGE_LENGTH = 2000;

function findRunFailure(error: unknown, depth: number): RunFailure | undefined {
  if (error instanceof RunFailure) return error;
  if (depth === 0 || !(error instanceof Error)) return undefined;
  const inner: unknown[] = error instanceof AggregateError ? error.errors : [error.cause];
  return inner.map((cause) => findRunFailure(cause, depth - 1)).find(Boolean);
}

/** What a graph threw, as a failure. LangGraph and its middleware wrap ours in their own. */
export function toFailure(error: unknown): RunFailure {
  const message = messageOf(error instanceof AggregateError ? error.errors[0] : error).slice(0, MAX_MESSAGE_LENGTH);
  if (error instanceof GraphRecursionError) {
    return new RunFailure("limit_exceeded", message.split("\n", 1)[0] ?? "", { limit: "max_graph_steps" });
  }
  return findRunFailure(error, MAX_CAUSES) ?? new RunFailure("graph_error", `The graph threw: ${message}`);
}
