import { BaseMessage, HumanMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import { Command, MemorySaver, Overwrite, Send } from "@langchain/langgraph";
import type { BaseCheckpointSaver, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import fc from "fast-check";
import { beforeAll, expect, it } from "vitest";
import { JournalCheckpointer, singleThread } from "../../src/langgraph/journal-checkpointer.ts";
import type { StateLog } from "../../src/store/state/state-log.ts";
import { JournalThreads, openThreadStore } from "../support/journal-threads.ts";
import { buildGraph, type GraphPlan, graphPlans } from "../support/random-graphs.ts";

const THREAD = { configurable: { thread_id: "thread" } };
const MAX_RESUMES = 40;
const TIMEOUT_MS = 240_000;

let opened: Awaited<ReturnType<typeof openThreadStore>>;
beforeAll(async () => {
  opened = await openThreadStore();
  return opened.close;
});

/** Ours drives the graph, and MemorySaver is given the same calls at the same moments. */
class Shadowed extends JournalCheckpointer {
  readonly shadow: MemorySaver;

  constructor(log: StateLog, shadow: MemorySaver) {
    super(singleThread("thread", log));
    this.shadow = shadow;
  }

  override async put(...call: Parameters<BaseCheckpointSaver["put"]>) {
    const [config] = await Promise.all([super.put(...call), this.shadow.put(call[0], call[1], call[2])]);
    return config;
  }

  override async putWrites(...call: Parameters<BaseCheckpointSaver["putWrites"]>) {
    await Promise.all([super.putWrites(...call), this.shadow.putWrites(...call)]);
  }
}

/** MemorySaver gives back a Send or an Overwrite as plain data, and fills `lc_kwargs` its own way. */
function comparable(value: unknown): unknown {
  return JSON.parse(
    JSON.stringify(value, function (this: Record<string, unknown>, key, converted) {
      const original = this[key];
      if (original instanceof Send) return { node: original.node, args: original.args };
      if (original instanceof Overwrite) return { __overwrite__: original.value };
      if (!BaseMessage.isInstance(original)) return original === undefined ? "(undefined)" : converted;
      return { ...original, lc_kwargs: null, class: original.constructor.name };
    }),
  );
}

async function tuplesOf(saver: BaseCheckpointSaver, config: RunnableConfig = THREAD): Promise<CheckpointTuple[]> {
  const tuples: CheckpointTuple[] = [];
  for await (const tuple of saver.list(config)) tuples.push(tuple);
  return tuples;
}

type Move = { kind: "turn" | "replay" | "fork" | "copy"; at: number; durability: "sync" | "async" | "exit" };
type Graph = ReturnType<typeof buildGraph>;

async function play(plan: GraphPlan, moves: Move[]) {
  const threads = new JournalThreads(opened.store);
  const shadow = new MemorySaver();
  async function onColdGraph<Result>(work: (graph: Graph) => Promise<Result>): Promise<Result> {
    const { log, commit } = await threads.open("thread");
    const result = await work(buildGraph(plan, new Shadowed(log, shadow)));
    await commit();
    return result;
  }

  for (const [index, { kind, at, durability }] of moves.entries()) {
    const past = await tuplesOf(shadow, { configurable: { thread_id: "thread", checkpoint_ns: "" } });
    let config: RunnableConfig = kind === "turn" ? THREAD : (past[at % past.length]?.config ?? THREAD);
    const messages = Array.from({ length: 9 }, (_, each) => new HumanMessage(`move ${index}, message ${each}`));
    if (kind === "fork") config = await onColdGraph((graph) => graph.updateState(config, { messages }, "lap"));
    if (kind === "copy") config = await onColdGraph((graph) => graph.updateState(config, null, "__copy__"));

    let input: Parameters<Graph["invoke"]>[0] = kind === "turn" ? { messages } : null;
    for (let resumes = 0; ; resumes++) {
      expect(resumes).toBeLessThan(MAX_RESUMES);
      const output = await onColdGraph((graph) => graph.invoke(input, { ...config, durability, recursionLimit: 100 }));
      const waiting = (output as { __interrupt__?: { id: string }[] }).__interrupt__ ?? [];
      if (waiting.length === 0) break;
      input = new Command({ resume: Object.fromEntries(waiting.map(({ id }) => [id, `answer ${resumes}`])) });
      config = THREAD;
    }
  }
  return { ours: new JournalCheckpointer(threads), shadow };
}

const moveOf = (...kinds: Move["kind"][]) =>
  fc.record({
    kind: fc.constantFrom(...kinds),
    at: fc.nat(40),
    durability: fc.constantFrom<Move["durability"][]>("sync", "async", "exit"),
  });

it("holds every checkpoint of random graphs as MemorySaver does, when read cold from the database", {
  timeout: TIMEOUT_MS,
}, async () => {
  let compared = 0;
  const laterMoves = fc.array(moveOf("turn", "replay", "fork", "copy"), { minLength: 1, maxLength: 2 });
  await fc.assert(
    fc.asyncProperty(graphPlans, moveOf("turn"), laterMoves, async (plan, first, later) => {
      const { ours, shadow } = await play(plan, [first, ...later]);
      const byId = (a: CheckpointTuple, b: CheckpointTuple) => (a.checkpoint.id < b.checkpoint.id ? -1 : 1);
      const [actual, expected] = [(await tuplesOf(ours)).sort(byId), (await tuplesOf(shadow)).sort(byId)];
      expect(actual.length).toBe(expected.length);
      for (const [index, tuple] of expected.entries()) expect(comparable(actual[index])).toEqual(comparable(tuple));
      compared += expected.length;

      expect((await ours.getTuple(THREAD))?.config).toEqual((await shadow.getTuple(THREAD))?.config);
      const history = { config: THREAD, channels: ["trail", "window"] };
      expect(comparable(await ours.getDeltaChannelHistory(history))).toEqual(
        comparable(await shadow.getDeltaChannelHistory(history)),
      );
    }),
    { seed: 20_240_611, numRuns: 25, endOnFailure: true },
  );
  expect(compared).toBeGreaterThan(300);
});
