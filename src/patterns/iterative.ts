import { AIMessage } from "@langchain/core/messages";
import { END, START, StateGraph } from "@langchain/langgraph";
import { Direct } from "../langgraph/direct.ts";
import { type Conversation, ConversationState, modelNode, toolsNode } from "./conversation.ts";

function afterModel({ messages }: Conversation) {
  const last = messages.at(-1);
  // An answer that does not satisfy `until` is followed by a message that asks for another.
  if (!AIMessage.isInstance(last)) return "model";
  return last.tool_calls?.length ? "tools" : END;
}

export const iterative = {
  graph: new StateGraph(ConversationState)
    .addNode("model", modelNode)
    .addNode("tools", toolsNode)
    .addEdge(START, "model")
    .addConditionalEdges("model", new Direct(afterModel), ["tools", "model", END])
    .addEdge("tools", "model")
    .compile(),
  newTurn: { iteration: 0 },
};
