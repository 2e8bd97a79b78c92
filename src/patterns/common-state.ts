import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import { Annotation, messagesStateReducer } from "@langchain/langgraph";
import { asText, type Json } from "../contract/json.ts";

/** The state that every pattern has. */
export const commonState = {
  correlation_id: Annotation<string>(),
  causation_id: Annotation<string | null>(),
  input: Annotation<Json>(),
  messages: Annotation<BaseMessage[]>({ reducer: messagesStateReducer, default: () => [] }),
  output: Annotation<Json>(),
};

/** The update that ends a pattern whose answer comes from its sub-agents. */
export function concludeWith(output: Json) {
  return { output, messages: [new AIMessage(asText(output))] };
}
