import type { RunnableConfig } from "@langchain/core/runnables";
import { END, Send, START, StateGraph } from "@langchain/langgraph";
import { RunFailure } from "../contract/errors.ts";
import { asText } from "../contract/json.ts";
import type { GraphCall } from "../gate/find-call.ts";
import { delegateOf } from "../gate/offer.ts";
import { delegationError } from "../gate/tool-call.ts";
import { agentIn, governed } from "../langgraph/agent-graph.ts";
import { Direct } from "../langgraph/direct.ts";
import {
  type Conversation,
  ConversationState,
  modelNode,
  requestedCalls,
  toolMessage,
  toolsNode,
} from "./conversation.ts";

/** The call is JSON text, since `Send` reshapes any object that looks like one of LangGraph's own. */
type Delegation = { call: string };

function afterModel(state: Conversation, config: RunnableConfig) {
  const calls = requestedCalls(state);
  const delegations = calls.filter(({ name }) => delegateOf(agentIn(config).scope, name) !== undefined);
  const sends = delegations.map((call) => new Send("delegate", { call: JSON.stringify(call) }));
  if (calls.length === 0) return END;
  return calls.length > delegations.length ? ["tools", ...sends] : sends;
}

const delegateNode = governed(async (delegation: Delegation, { scope, task, delegate }) => {
  const call: GraphCall = JSON.parse(delegation.call);
  const worker = delegateOf(scope, call.name);
  const refusal = worker === undefined ? "Error: there is no such worker." : delegationError(scope, task, call);
  if (worker === undefined || refusal !== undefined) return { messages: [toolMessage(call, refusal ?? "", true)] };
  try {
    const answer = await delegate(worker, { input: call.args?.task ?? "" });
    return { messages: [toolMessage(call, asText(answer), false)] };
  } catch (error) {
    if (!(error instanceof RunFailure)) throw error;
    scope.run.warn("worker_failed", `worker ${worker} failed (${error.code}): ${error.message}`);
    return { messages: [toolMessage(call, `Error: ${worker} failed (${error.code}): ${error.message}`, true)] };
  }
});

export const hierarchical = {
  graph: new StateGraph(ConversationState)
    .addNode("model", modelNode)
    .addNode("tools", toolsNode)
    .addNode("delegate", delegateNode)
    .addEdge(START, "model")
    .addConditionalEdges("model", new Direct(afterModel), ["tools", "delegate", END])
    .addEdge("tools", "model")
    .addEdge("delegate", "model")
    .compile(),
  newTurn: { iteration: 0 },
};
