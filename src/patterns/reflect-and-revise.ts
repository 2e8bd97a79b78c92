import { Annotation, END, START, StateGraph } from "@langchain/langgraph";
import { RunFailure } from "../contract/errors.ts";
import { asText, type Json, type JsonObject } from "../contract/json.ts";
import { answerSchemasOf } from "../gate/answers.ts";
import { governed } from "../langgraph/agent-graph.ts";
import { Direct } from "../langgraph/direct.ts";
import { commonState, concludeWith } from "./common-state.ts";

const DEFAULT_MAX_REVISIONS = 3;

const VERDICT_SCHEMA: JsonObject = {
  type: "object",
  properties: { approved: { type: "boolean" }, feedback: { type: "string" } },
  required: ["approved"],
};

const ReflectionState = Annotation.Root({
  ...commonState,
  draft: Annotation<Json>(),
  /** The critic's, on `draft`. Null until there is any. */
  feedback: Annotation<string | null>(),
  approved: Annotation<boolean>(),
  revisions: Annotation<number>(),
});
type Reflection = typeof ReflectionState.State;

const generatorNode = governed(async (state: Reflection, { scope, delegate }) => {
  const { input: task, draft: previous_draft, feedback } = state;
  const draft = await delegate(scope.definition.generator ?? "", {
    input: feedback === null ? task : { task, previous_draft, feedback },
    history: state.messages.slice(0, -1),
    schemas: answerSchemasOf(scope),
  });
  return { draft, revisions: feedback === null ? 0 : state.revisions + 1 };
});

const criticNode = governed(async ({ input: task, draft, revisions }: Reflection, { scope, delegate }) => {
  const { critic = "", max_revisions = DEFAULT_MAX_REVISIONS } = scope.definition;
  const verdict = (await delegate(critic, { input: { task, draft }, schemas: [VERDICT_SCHEMA] })) as JsonObject;
  const feedback = asText(verdict.feedback ?? "");
  if (verdict.approved === true) return { approved: true, feedback, ...concludeWith(draft) };
  if (revisions < max_revisions) return { approved: false, feedback };
  throw new RunFailure(
    "not_converged",
    `${critic} approved no draft in ${revisions} revisions. It last said: ${feedback}`,
  );
});

function afterCritic({ approved }: Reflection) {
  return approved ? END : "generator";
}

export const reflectAndRevise = {
  graph: new StateGraph(ReflectionState)
    .addNode("generator", generatorNode)
    .addNode("critic", criticNode)
    .addEdge(START, "generator")
    .addEdge("generator", "critic")
    .addConditionalEdges("critic", new Direct(afterCritic), ["generator", END])
    .compile(),
  newTurn: { draft: null, feedback: null, approved: false, revisions: 0 },
};
