import { BaseMessage, coerceMessageLikeToMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import { type BaseStore, InMemoryStore, isInterrupted } from "@langchain/langgraph";
import { RunFailure } from "../contract/errors.ts";
import { isJsonObject, type Json } from "../contract/json.ts";
import type { AgentDefinition } from "../definitions/agent.ts";
import { ownToolsOf } from "../definitions/pinned.ts";
import type { Registry } from "../definitions/registry.ts";
import type { AgentScope } from "../gate/governed-run.ts";
import { memoryOf } from "../gate/memory.ts";
import { declaredShape, shapeToOffer } from "../gate/offer.ts";
import { Slots } from "../gate/slots.ts";
import { detachedTask, type Task } from "../gate/tasks.ts";
import { asGraphCode } from "../gate/ungoverned.ts";
import { currentUserCode, type GraphCode } from "../gate/user-code.ts";
import { type AgentGraph, attachmentParts, type CompiledGraph, commonInput, promptOf } from "./agent-graph.ts";
import { type AgentOptions, BREAKPOINT_HINT, checkGraph } from "./check-graph.ts";
import { GovernedModel } from "./governed-model.ts";
import { GovernedTool } from "./governed-tool.ts";
import type { GraphContext, GraphFile } from "./graph-file.ts";

import { inputText, toPlain } from "./plain-state.ts";

interface Built {
  compiled: CompiledGraph;
  invoke(input: unknown, config: object): Promise<unknown>;
}

type Returned = Partial<
  CompiledGraph & Pick<Built, "invoke"> & { compile(): Returned; graph: Returned; options: AgentOptions }
>;

async function build(file: GraphFile, agent: AgentDefinition, context: GraphContext): Promise<Built> {
  const returned: Returned | undefined = await file.default(context);
  const runnable = typeof returned?.compile === "function" ? returned.compile() : returned;
  // `createAgent` wraps its graph.
  const compiled = runnable?.channels ? runnable : runnable?.graph;
  if (typeof runnable?.invoke !== "function" || !compiled?.channels || !compiled.nodes) {
    const wanted = "a StateGraph, a createAgent or an entrypoint";
    throw new RunFailure("graph_invalid", `The graph file's default export must return ${wanted}.`);
  }
  checkGraph(compiled as CompiledGraph, runnable.options, agent);
  return { compiled: compiled as CompiledGraph, invoke: runnable.invoke.bind(runnable) };
}

function defaultOutput(state: unknown): unknown {
  if (state instanceof BaseMessage) return state.text;
  if (!isJsonObject(state)) return state;
  const { structuredResponse, messages } = state as { structuredResponse?: unknown; messages?: BaseMessage[] };
  const last = Array.isArray(messages) ? messages.at(-1) : undefined;
  return structuredResponse ?? (last === undefined ? state : coerceMessageLikeToMessage(last).text);
}

/** The graph with a model and tools that do nothing, to read its nodes and channels from. */
export async function sketchOwnGraph(
  file: GraphFile,
  id: string,
  agent: AgentDefinition,
  registry: Registry,
): Promise<CompiledGraph> {
  const { compiled } = await build(file, agent, {
    model: new GovernedModel(undefined, agent.graph_tools),
    tools: ownToolsOf(agent).map((name) => new GovernedTool(name, declaredShape(registry, name), undefined)),
    prompt: typeof agent.prompt === "string" ? agent.prompt : "",
    store: new InMemoryStore(),
    invocation: {
      tenant: "",
      invocation_id: "",
      correlation_id: "",
      causation_id: null,
      agent_id: id,
      thread_id: null,
      subject_id: null,
      metadata: {},
    },
  });
  return compiled;
}

/** What a node reads from the store is one of its inputs, so a time in there is no reading of the clock. */
function watchedStore(store: BaseStore): BaseStore {
  const batch = store.batch.bind(store);
  store.batch = async (operations) => {
    const results = await batch(operations);
    currentUserCode()?.graph?.task.inputs.add(() => ({ text: inputText(results) }));
    return results;
  };
  return store;
}

/** `parent` is the task that delegates to the agent, if one does. */
export async function ownGraph(file: GraphFile, scope: AgentScope, parent: Task | undefined): Promise<AgentGraph> {
  const { run, definition } = scope;
  const governedTool = async (name: string) =>
    new GovernedTool(name, await shapeToOffer(scope, undefined, name), scope);
  const context = {
    model: new GovernedModel(scope, definition.graph_tools),
    tools: await Promise.all(ownToolsOf(definition).map(governedTool)),
    prompt: promptOf(scope),
    store: watchedStore(memoryOf(scope)),
    invocation: structuredClone(run.invocationFor(scope)),
  };
  const task = detachedTask({ key: parent?.key ?? "", agentId: scope.id, parent });
  const outsideNodes: GraphCode = { scope, task, slots: new Slots(run, task), gatedNodes: [] };
  const { compiled, invoke } = await asGraphCode(outsideNodes, () => build(file, definition, context));
  // Whatever it was compiled with, it runs on the run's checkpointer.
  compiled.checkpointer = undefined;
  // Any resume walks past `interruptBefore`, one after a crash too. As an approval of the node, it holds.
  const outermost = { ...outsideNodes, subgraph: compiled, gatedNodes: compiled.interruptBefore ?? [] };
  return {
    compiled,
    async run(assignment, config: RunnableConfig): Promise<Json | undefined> {
      const defaults = assignment && commonInput(scope, assignment);
      const input = await asGraphCode(outsideNodes, () =>
        defaults && file.toInput
          ? file.toInput(defaults.input, {
              ...defaults,
              untrusted_input: run.plan.untrusted_input,
              attachments: attachmentParts(run.plan.attachments),
            })
          : defaults,
      );
      const options = { ...config, store: context.store, interruptBefore: [], streamMode: "values" };
      const state = await asGraphCode(outermost, () => invoke(input ?? null, options));
      if (!isInterrupted(state))
        return toPlain(await asGraphCode(outsideNodes, () => (file.toOutput ?? defaultOutput)(state)));
      if (run.approvalRequests.size > 0) return undefined;
      throw new RunFailure(
        "graph_invalid",
        `The graph stopped at a breakpoint that nobody can be asked about. ${BREAKPOINT_HINT}`,
      );
    },
  };
}
