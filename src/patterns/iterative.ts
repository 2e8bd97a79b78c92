import { AIMessage } from "@langchain/core/messages";
import { Command, END, START, StateGraph } from "@langchain/langgraph";
import { Direct, withBareNodes } from "../langgraph/direct.ts";
import { type Conversation, ConversationState, modelNode, toolsNode } from "./conversation.ts";

function afterModel({ messages }: Partial<Conversation>) {
  const last = messages?.at(-1);
  // An answer that does not satisfy `until` is followed by a message that asks for another.
  if (!AIMessage.isInstance(last)) return "model";
  return last.tool_calls?.length ? "tools" : END;
}

// A conditional edge would copy the whole state and run its reducers again, only to read the last message.
const routedModelNode = new Direct(async (state: Conversation, config) => {
  const update = await modelNode.invoke(state, config);
  return new Command({ update, goto: afterModel(update) });
});

export const iterative = {
  graph: withBareNodes(
    new StateGraph(ConversationState)
      .addNode("model", routedModelNode, { ends: ["tools", "model", END] })
      .addNode("tools", toolsNode)
      .addEdge(START, "model")
      .addEdge("tools", "model")
      .compile(),
  ),
  newTurn: { iteration: 0 },
};
