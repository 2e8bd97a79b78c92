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

/** Some errors from deep within a library have one usual cause, which their own words do not give away. */
const HINTS: [sign: RegExp, hint: string][] = [
  [
    /\b_parse is not a function|reading '_zod'|expected a Zod schema/,
    "A zod 3 schema has met a zod 4 one. A graph file's `zod` is always the runtime's zod 4, so import from \"zod/v3\" wherever a schema is combined with one from a package that uses zod 3, or upgrade that package.",
  ],
  [
    /circular structure.*(pregel|Checkpointer)|Unable to import @langchain\/|Unable to infer model provider/is,
    'A model was given by name, as in "openai:gpt". Pass the `model` that the graph\'s factory is given, and name the provider in the registry.',
  ],
];

export function withHint(message: string): string {
  const hint = HINTS.find(([sign]) => sign.test(message))?.[1];
  return hint ? `${message.split("\n", 1)[0]}. ${hint}` : message;
}

/** What a graph threw, as a failure. LangGraph and its middleware wrap ours in their own. */
export function toFailure(error: unknown): RunFailure {
  const message = messageOf(error instanceof AggregateError ? error.errors[0] : error).slice(0, MAX_MESSAGE_LENGTH);
  if (error instanceof GraphRecursionError) {
    return new RunFailure("limit_exceeded", message.split("\n", 1)[0] ?? "", { limit: "max_graph_steps" });
  }
  return findRunFailure(error, MAX_CAUSES) ?? new RunFailure("graph_error", `The graph threw: ${withHint(message)}`);
}
