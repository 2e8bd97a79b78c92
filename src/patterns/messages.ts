import { AIMessage, type BaseMessage, ToolMessage } from "@langchain/core/messages";
import { type Messages, messagesStateReducer } from "@langchain/langgraph";
import { isBookkeeping } from "../store/state/classes.ts";

// A long conversation passes the reducer and the state log at every step, so neither may do much for an old message.

/** The state log looks through a message for edits at every checkpoint, unless it is frozen at every depth. */
export function frozen<Value>(value: Value): Value {
  if (typeof value !== "object" || value === null) return value;
  for (const [key, member] of Object.entries(value)) if (!isBookkeeping(key)) frozen(member);
  return Object.freeze(value);
}

function isNewReplyOrResult(message: unknown, history: BaseMessage[]): message is BaseMessage {
  if (!(AIMessage.isInstance(message) || ToolMessage.isInstance(message)) || !Object.isFrozen(message)) return false;
  const { id } = message;
  return history.every((earlier) => earlier.id !== id);
}

/** LangGraph's reducer converts the whole history again, which the usual step, one new message, can do without. */
export function addMessages(history: BaseMessage[], update: Messages): BaseMessage[] {
  const only = Array.isArray(update) && update.length === 1 ? update[0] : undefined;
  return isNewReplyOrResult(only, history) ? [...history, only] : messagesStateReducer(history, update);
}
