import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import { Annotation } from "@langchain/langgraph";
import { asText, type Json } from "../contract/json.ts";
import { addMessages } from "./messages.ts";

/** The state that every pattern has. */
export const commonState = {
  correlation_id: Annotation<string>(),
  causation_id: Annotation<string | null>(),
  input: Annotation<Json>(),
  messages: Annotation<BaseMessage[]>({ reducer: addMessages, default: () => [] }),
  output: Annotation<Json>(),
};

/** The update that ends a pattern whose answer comes from its sub-agents. */
export function concludeWith(output: Json) {
  return { output, messages: [new AIMessage(asText(output))] };
}
