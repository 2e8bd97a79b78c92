import { randomUUID } from "node:crypto";
import { AIMessage, type BaseMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { Annotation } from "@langchain/langgraph";
import type { WireMessage } from "../contract/chat.ts";
import { messageOf, RunFailure } from "../contract/errors.ts";
import { isJsonObject, type Json } from "../contract/json.ts";
import { DELEGATE_PREFIX } from "../definitions/agent.ts";
import { ownToolsOf } from "../definitions/pinned.ts";
import { answerSchemasOf } from "../gate/answers.ts";
import type { GraphCall } from "../gate/find-call.ts";
import type { AgentScope } from "../gate/governed-run.ts";
import { askModel } from "../gate/model-call.ts";
import { delegateOf } from "../gate/offer.ts";
import { callTool } from "../gate/tool-call.ts";
import { replyAsMessage, toWire, wireMessage } from "../gate/wire.ts";
import { governed, promptOf } from "../langgraph/agent-graph.ts";
import { asCorrection } from "../models/context-window.ts";
import { compileCel } from "../policy/cel.ts";
import { commonState } from "./common-state.ts";
import { frozen } from "./messages.ts";

// The two nodes that `iterative` and `hierarchical` share.

export const ConversationState = Annotation.Root({
  ...commonState,
  /** How many answers the model has given in this turn. */
  iteration: Annotation<number>(),
});
export type Conversation = typeof ConversationState.State;

const RUNTIME_SPEAKER = "synedrix";
const systemMessages = new WeakMap<AgentScope, WireMessage[]>();

function systemMessageOf(scope: AgentScope): WireMessage[] {
  const content = promptOf(scope);
  const messages = systemMessages.get(scope) ?? (content === "" ? [] : [wireMessage({ role: "system", content })]);
  systemMessages.set(scope, messages);
  return messages;
}

// Trimming keeps the user's last message as the task, and must not take one of ours for it.
function sendable(message: BaseMessage): WireMessage {
  return message.name === RUNTIME_SPEAKER ? asCorrection(toWire(message)) : toWire(message);
}

function hasConverged(until: string | undefined, output: Json, iteration: number): boolean {
  try {
    const holds = until === undefined || compileCel(until)({ output, iteration });
    if (typeof holds !== "boolean") throw new Error("it is neither true nor false");
    return holds;
  } catch (error) {
    throw new RunFailure("not_converged", `\`until: ${until}\` could not be evaluated: ${messageOf(error)}`);
  }
}

export const modelNode = governed(async (state: Conversation, { scope, task }): Promise<Partial<Conversation>> => {
  const { definition } = scope;
  const { modelCallId, reply, answer } = await askModel(scope, task, {
    messages: [...systemMessageOf(scope), ...state.messages.map(sendable)],
    toolNames: [...ownToolsOf(definition), ...new Set(definition.workers?.map((id) => DELEGATE_PREFIX + id))],
    schemas: answerSchemasOf(scope),
  });
  const message = frozen(replyAsMessage(reply, modelCallId));
  if (answer === undefined) return { messages: [message] };
  const iteration = state.iteration + 1;
  if (hasConverged(definition.until, answer, iteration)) return { messages: [message], output: answer, iteration };
  const content = `That is not final: it must satisfy \`${definition.until}\`. Improve it and answer again.`;
  const again = new HumanMessage({ content, name: RUNTIME_SPEAKER });
  return { messages: [message, again], iteration };
});

function lastRequest({ messages }: Conversation): AIMessage | undefined {
  return messages.findLast((message) => AIMessage.isInstance(message));
}

/** The calls of the model's last message. */
export function requestedCalls(state: Conversation): GraphCall[] {
  const calls = lastRequest(state)?.tool_calls ?? [];
  return calls.map(({ id, name, args }) => ({ id, name, args: isJsonObject(args) ? args : null }));
}

export function toolMessage({ id = "", name }: GraphCall, content: string, isError: boolean): ToolMessage {
  // Without an id the reducer would add one, and the message would be stored both before and after.
  const status = isError ? "error" : "success";
  return frozen(new ToolMessage({ id: randomUUID(), tool_call_id: id, name, content, status }));
}

export const toolsNode = governed(async (state: Conversation, { scope, task }): Promise<Partial<Conversation>> => {
  const calls = requestedCalls(state).filter(({ name }) => delegateOf(scope, name) === undefined);
  const results = await Promise.all(calls.map(async (call) => ({ call, ...(await callTool(scope, task, call)) })));
  const messages: BaseMessage[] = results.map(({ call, text, isError }) => toolMessage(call, text, isError));
  const request = lastRequest(state);
  if (request && results.some(({ edited }) => edited)) {
    // Under the same id it replaces the model's message, so the history shows what was really run.
    const editOf = (id?: string) => results.find(({ call }) => call.id === id)?.edited;
    const tool_calls = request.tool_calls?.map((call) => ({ ...call, args: editOf(call.id) ?? call.args }));
    messages.unshift(new AIMessage({ id: request.id, content: request.content, tool_calls }));
  }
  return { messages };
});
