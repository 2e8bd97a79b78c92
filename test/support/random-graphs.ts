import { AIMessage, type BaseMessage, RemoveMessage, ToolMessage } from "@langchain/core/messages";
import {
  Annotation,
  type BaseCheckpointSaver,
  DeltaChannel,
  END,
  interrupt,
  messagesStateReducer,
  Overwrite,
  Send,
  START,
  StateGraph,
} from "@langchain/langgraph";
import fc from "fast-check";

const concat = <Item>(left: Item[], right: Item[]) => [...left, ...right];

const State = Annotation.Root({
  messages: Annotation<BaseMessage[]>({ reducer: messagesStateReducer, default: () => [] }),
  window: Annotation<number[]>({ reducer: (left, right) => concat(left, right).slice(-12), default: () => [] }),
  notes: Annotation<{ items: { text: string; tags: string[] }[] }>({
    reducer: (left, right) => ({ items: concat(left.items, right.items).slice(-20) }),
    default: () => ({ items: [] }),
  }),
  trail: new DeltaChannel<string[], string[]>((state, writes) => concat(state, writes.flat()).slice(-20), {
    snapshotFrequency: 3,
  }),
  laps: Annotation<number>({ reducer: (left, right) => Math.max(left, right), default: () => 0 }),
});
type Values = typeof State.State;

const pick = <Item>(items: Item[], seed: number) => items[seed % items.length];
const text = (seed: number) => `text ${seed} `.repeat(1 + (seed % 30));

const ACTIONS = {
  append: (_: Values, seed: number) => ({
    messages: [
      new AIMessage({ content: text(seed), tool_calls: [{ id: `call-${seed}`, name: "find", args: { seed } }] }),
      new ToolMessage({ content: text(seed + 1), tool_call_id: `call-${seed}` }),
    ],
  }),
  editInPlace({ messages, notes }: Values, seed: number) {
    const message = pick(messages, seed);
    if (message && seed % 2 === 0) message.content = `${message.content}!`;
    else if (message) message.additional_kwargs[`key${seed}`] = messages.length;
    pick(notes.items, seed)?.tags.push("edited");
    return {};
  },
  replace: ({ messages }: Values, seed: number) => ({
    messages: [new AIMessage({ id: pick(messages, seed)?.id, content: text(seed + messages.length) })],
  }),
  slide: (_: Values, seed: number) => ({ window: [seed % 3, seed, seed % 2, 7, seed + 1] }),
  note: (_: Values, seed: number) => ({
    notes: { items: [0, 1, 2, 3].map((index) => ({ text: text(seed + index), tags: [] })) },
    trail: [`step ${seed}`],
  }),
  ask: (_: Values, seed: number) => ({ trail: [String(interrupt({ question: seed }))] }),
  // These two conflict with a sibling's writes, so they run alone.
  remove: ({ messages }: Values, seed: number) => ({
    messages: messages.slice(seed % 7, (seed % 7) + 2).map(({ id }) => new RemoveMessage({ id: id as string })),
  }),
  overwrite: ({ window }: Values) => ({ window: new Overwrite(window.toReversed()) }),
};

type Action = { name: keyof typeof ACTIONS; seed: number };
type Stage = { kind: "fanOut" | "send" | "subgraph"; actions: Action[] };
export interface GraphPlan {
  stages: Stage[];
  laps: number;
}

const actionOf = (...names: Action["name"][]) => fc.record({ name: fc.constantFrom(...names), seed: fc.nat(60) });
const SHARING = ["append", "editInPlace", "replace", "slide", "note", "ask"] as const;
const anyAction = actionOf(...SHARING, "remove", "overwrite");

export const graphPlans: fc.Arbitrary<GraphPlan> = fc.record({
  stages: fc.array(
    fc.oneof(
      fc.record({ kind: fc.constant("fanOut" as const), actions: fc.tuple(anyAction) }),
      fc.record({
        kind: fc.constantFrom("fanOut" as const, "send" as const),
        actions: fc.array(actionOf(...SHARING), { minLength: 2, maxLength: 3 }),
      }),
      fc.record({
        kind: fc.constant("subgraph" as const),
        actions: fc.array(anyAction, { minLength: 1, maxLength: 2 }),
      }),
    ),
    { minLength: 2, maxLength: 4 },
  ),
  laps: fc.integer({ min: 1, max: 2 }),
});

const newGraph = () => new StateGraph<typeof State.spec, Values, typeof State.Update, string>(State);
const nodeOf = (action: Action) => (state: Values) => ACTIONS[action.name](state, action.seed);

function subgraphOf(actions: Action[]) {
  const graph = newGraph();
  for (const [index, action] of actions.entries()) {
    graph.addNode(`inner${index}`, nodeOf(action)).addEdge(index === 0 ? START : `inner${index - 1}`, `inner${index}`);
  }
  return graph.compile();
}

/** Stages in a loop that starts and ends at the node `lap`. */
export function buildGraph({ stages, laps }: GraphPlan, checkpointer: BaseCheckpointSaver) {
  const graph = newGraph()
    .addNode("lap", (state) => ({ laps: state.laps + 1 }))
    .addEdge(START, "lap");
  let previous = "lap";
  for (const [index, { kind, actions }] of stages.entries()) {
    const [name, join] = [`stage${index}`, `join${index}`];
    graph.addNode(join, () => ({}));
    if (kind === "subgraph") graph.addNode(name, subgraphOf(actions)).addEdge(previous, name).addEdge(name, join);
    else if (kind === "send") {
      const sends = (state: Values) => actions.map((action) => new Send(name, { ...state, action }));
      graph.addNode(name, (sent) => nodeOf((sent as Values & { action: Action }).action)(sent));
      graph.addConditionalEdges(previous, sends, [name]).addEdge(name, join);
    } else {
      const branches = actions.map((action, branch) => {
        graph.addNode(`${name}_${branch}`, nodeOf(action)).addEdge(previous, `${name}_${branch}`);
        return `${name}_${branch}`;
      });
      graph.addEdge(branches, join);
    }
    previous = join;
  }
  graph.addConditionalEdges(previous, (state) => (state.laps < laps ? "lap" : END), ["lap", END]);
  return graph.compile({ checkpointer });
}
