import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import type { BaseMessage } from "@langchain/core/messages";
import type { StructuredTool } from "@langchain/core/tools";
import type { BaseStore } from "@langchain/langgraph";
import type { AttachmentPart } from "../contract/attachments.ts";
import type { InvocationInfo } from "../contract/invocation.ts";
import type { Json } from "../contract/json.ts";

/** What a graph file's default export is given, once for each time that a run starts or resumes. */
export interface GraphContext {
  /** The agent's model. It offers only the bound tools that the invocation permits. */
  model: BaseChatModel & Required<Pick<BaseChatModel, "bindTools">>;
  /** Every tool of the agent's `decision_scope`. One that the invocation does not permit refuses to run. */
  tools: StructuredTool[];
  prompt: string;
  /** Long-term memory, kept apart by tenant, agent and subject. */
  store: BaseStore;
  /** The invocation that the run serves. Its ids are empty where the graph is built only to be looked at. */
  invocation: InvocationInfo;
}

/** A graph file's default export. It returns a `StateGraph`, compiled or not, a `createAgent` or an `entrypoint`. */
export type GraphFactory = (context: GraphContext) => object | Promise<object>;

/** What the graph gets when the file has no `toInput`. */
export interface DefaultGraphInput {
  messages: BaseMessage[];
  input: Json;
  /** Only `toInput` gets this. It is in `messages` too, marked as data. */
  untrusted_input?: Json;
  /** Only `toInput` gets these. They are in `messages` too, and can be parts of any `HumanMessage`'s content. */
  attachments?: AttachmentPart[];
  correlation_id: string;
  causation_id: string | null;
}

/** Maps the invocation's `input` to the graph's. */
export type ToInput<Input = unknown> = (input: Json, defaults: DefaultGraphInput) => Input | Promise<Input>;

/** Maps what the graph returns to the envelope's `output`. */
export type ToOutput<State = never> = (state: State) => unknown;

export interface GraphFile {
  default: GraphFactory;
  toInput?: ToInput;
  toOutput?: ToOutput<unknown>;
}
