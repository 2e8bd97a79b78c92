import type { RunnableConfig } from "@langchain/core/runnables";
import { END, Send, START, StateGraph } from "@langchain/langgraph";
import { RunFailure } from "../contract/errors.ts";
import { asText } from "../contract/json.ts";
import { delegateOf } from "../gate/offer.ts";
import { delegationFault, type GraphCall } from "../gate/tool-gate.ts";
import {
  type Conversation,
  ConversationState,
  modelNode,
  requestedCalls,
  toolMessage,
  toolsNode,
} from "./conversation.ts";
import { Direct } from "./direct.ts";
import { agentIn, governed } from "./pattern.ts";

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
  const fault = worker === undefined ? "Error: there is no such worker." : delegationFault(scope, task, call);
  if (worker === undefined || fault !== undefined) return { messages: [toolMessage(call, fault ?? "", true)] };
  try {
    const answer = await delegate(worker, { input: call.args?.task ?? "" });
    return { messages: [toolMessage(call, asText(answer), false)] };
  } catch (error) {
    if (!(error instanceof RunFailure)) throw error;
    scope.run.warn(`worker ${worker} failed (${error.code}): ${error.message}`);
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
