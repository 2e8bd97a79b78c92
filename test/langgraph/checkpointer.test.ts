import { AIMessage, type BaseMessage, HumanMessage } from "@langchain/core/messages";
import { END, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { type Checkpoint, ERROR, emptyCheckpoint, INTERRUPT } from "@langchain/langgraph-checkpoint";
import { describe, expect, it } from "vitest";
import { JournalCheckpointer, singleThread } from "../../src/langgraph/journal-checkpointer.ts";
import { StateLog } from "../../src/store/state/state-log.ts";
import { recordedLog } from "../support/recorded-log.ts";

const METADATA = { source: "loop", step: 0, parents: {} } as const;
const checkpointOf = (id: string, values: Record<string, unknown>): Checkpoint => ({
  ...emptyCheckpoint(),
  id,
  channel_values: values,
});
const configOf = (id?: string) => ({ configurable: { thread_id: "t", checkpoint_id: id } });

describe("a run's checkpointer", () => {
  it("captures a checkpoint and its writes before it returns, in the order of the calls", async () => {
    const { log, text, reload } = recordedLog();
    const saver = new JournalCheckpointer(singleThread("t", log));
    const list = ["before"];
    const calls = [
      saver.putWrites(configOf("1"), [["list", list]], "task", "path"),
      saver.put(configOf(), checkpointOf("1", { list }), METADATA, {}),
    ];
    list.push("after");

    const [writes, checkpoint] = new StateLog().load(text());
    expect(writes).toMatchObject({ kind: "writes", ns: "", checkpointId: "1", taskId: "task", taskPath: "path" });
    expect(writes?.kind === "writes" && writes.read()).toEqual([["list", ["before"]]]);
    expect(checkpoint).toEqual({ kind: "checkpoint", ns: "", id: "1" });
    expect(reload().getChannel("", "1", "list")).toEqual(["before"]);
    await Promise.all(calls);
  });

  it("neither reads, writes nor deletes outside its own checkpoints", async () => {
    const saver = new JournalCheckpointer(singleThread("t", recordedLog().log));
    const other = { configurable: { thread_id: "other" } };
    await saver.put(configOf(), checkpointOf("1", {}), METADATA, {});
    expect(await saver.getTuple(other)).toBeUndefined();
    await expect(saver.put(other, checkpointOf("2", {}), METADATA, {})).rejects.toThrow("only in its own thread");
    await expect(saver.deleteThread("t")).rejects.toThrow("cannot delete");
  });
});

describe("the state log", () => {
  it("keeps every real write of a task that first failed and paused, and the first of two results", () => {
    const { log, reload } = recordedLog();
    const put = (writes: Record<string, unknown>) => log.putWrites("", "1", "task", "", Object.entries(writes));
    put({ [ERROR]: "first", __error_source_node__: "node" });
    put({ [ERROR]: "second" });
    put({ [INTERRUPT]: "why?" });
    put({ a: 1, b: 2, constructor: 3 });
    put({ a: 4, b: 5, constructor: 6 });
    const writes = Object.fromEntries(
      reload()
        .getWrites("", "1")
        .map((write) => write.slice(1)),
    );
    expect(writes).toMatchObject({ [ERROR]: "second", [INTERRUPT]: "why?", a: 1, b: 2, constructor: 3 });
  });

  it("takes the last checkpoint stored as the latest, whatever the clock behind its id said", () => {
    const { log, reload } = recordedLog();
    log.putCheckpoint("", checkpointOf("9", {}), METADATA, undefined);
    log.putCheckpoint("", checkpointOf("1", {}), METADATA, "9");
    expect(reload().getCheckpoint("")?.checkpoint.id).toBe("1");
  });

  it("leaves a child as it was when its parent's id is stored again", () => {
    const { log, reload } = recordedLog();
    log.putCheckpoint("", checkpointOf("1", { kept: "old", dropped: 1 }), METADATA, undefined);
    log.putCheckpoint("", checkpointOf("2", { kept: "old" }), METADATA, "1");
    log.putCheckpoint("", checkpointOf("1", { kept: "new" }), METADATA, undefined);
    const cold = reload();
    expect(cold.getCheckpoint("")?.checkpoint.channel_values).toEqual({ kept: "old" });
    expect(cold.channelNames("", "2")).toEqual(["kept"]);
    expect(cold.getChannel("", "1", "kept")).toBe("new");
  });

  it("marks an earlier turn's checkpoints, and follows a writer commit by commit", () => {
    const items = Array.from({ length: 12 }, (_, index) => index);
    const first = recordedLog();
    first.log.putCheckpoint("", checkpointOf("1", { items }), METADATA, undefined);
    const second = recordedLog(first.text());
    second.log.putCheckpoint("", checkpointOf("2", { items: [...items, 12] }), { ...METADATA, step: 1 }, "1");

    const reader = new StateLog();
    reader.load(first.text(), { inherited: true });
    expect(reader.getChannel("", "1", "items")).toEqual(items);
    reader.load(second.lines.join("\n"));
    expect(reader.getChannel("", "2", "items")).toEqual([...items, 12]);
    expect(reader.checkpoints()).toEqual([
      { id: "1", parentId: undefined, step: 0, inherited: true },
      { id: "2", parentId: "1", step: 1, inherited: false },
    ]);
    expect(() => reader.putValue({})).toThrow("read-only");
    expect(() => new StateLog().load(second.lines.join("\n"))).toThrow(/follows \d+ entries .* but 0 were found/);
  });

  it.each(['["v",2,0]', '["x",1]', "17"])("refuses the record %s, which is not of this format", (line) => {
    expect(() => new StateLog().load(line)).toThrow("unknown to this release");
  });

  it("reads format 1, whose lines must never change", () => {
    const log = new StateLog();
    log.load(String.raw`["v",1,0]
""
"one"
"two"
"messages"
"text"
{"source":"loop","step":0,"parents":{}}
["k","h",{"id":"m","content":[4]}]
["L",null,[6],1,2,3]
["c",0,1,null,4,"2025-01-01T00:00:00.000Z",0,[5],[3,[7],4,null],[3,1],[]]
["L",7,[0,2],"x",[3,1]]
["c",0,2,1,4,"2025-01-01T00:00:01.000Z",1,[5],[-5,3,[8]],[3,2],[4,[3,1]]]
["l",["u"],["n","NaN"],["i","1"],["d",0],["r","a","g"],["m",["l",1],["l",2]],["s",[]],["b","AQ=="]]
["o",["l","\u0000"],["l",["e","TypeError","no"]]]
["w",0,2,"task",0,3,[9],4,[10]]`);
    const others = [undefined, Number.NaN, 1n, new Date(0), /a/g, new Map([[1, 2]]), new Set(), Uint8Array.of(1)];
    expect(log.getCheckpoint("")).toEqual({
      checkpoint: {
        v: 4,
        id: "two",
        ts: "2025-01-01T00:00:01.000Z",
        channel_values: { messages: [new HumanMessage({ id: "m", content: "text" }), 1, "x", 3] },
        channel_versions: { messages: 2 },
        versions_seen: { text: { messages: 1 } },
      },
      metadata: { source: "loop", step: 1, parents: {} },
      parentId: "one",
      pendingWrites: [
        ["task", "messages", others],
        ["task", "text", { "\0": new TypeError("no") }],
      ],
      inherited: false,
    });
  });
});

describe("size", () => {
  const halfKilobyte = (index: number) => `${index} `.padEnd(500, "x");

  /** Two steps and 1 kB of text a turn. */
  async function converse(log: StateLog, untilTurn: number): Promise<void> {
    const say = (Message: typeof AIMessage | typeof HumanMessage) => (state: { messages: BaseMessage[] }) => ({
      messages: [new Message(halfKilobyte(state.messages.length))],
    });
    await new StateGraph(MessagesAnnotation)
      .addNode("ask", say(HumanMessage))
      .addNode("answer", say(AIMessage))
      .addEdge(START, "ask")
      .addEdge("ask", "answer")
      .addConditionalEdges("answer", ({ messages }) => (messages.length < 2 * untilTurn ? "ask" : END))
      .compile({ checkpointer: new JournalCheckpointer(singleThread("t", log)) })
      .invoke({ messages: [] }, { ...configOf(), recursionLimit: 2 * untilTurn + 2, durability: "sync" });
  }

  it("is linear in the conversation, and stays so when the thread is loaded again", async () => {
    const [short, long] = [recordedLog(), recordedLog()];
    await converse(short.log, 100);
    await converse(long.log, 200);
    expect(long.addedBytes()).toBeLessThan(400_000);
    expect(long.addedBytes()).toBeLessThan(2.03 * short.addedBytes());

    const nextTurn = recordedLog(long.text());
    await converse(nextTurn.log, 201);
    expect(nextTurn.addedBytes()).toBeLessThan(3000);
    const messages = nextTurn.reload().getCheckpoint("")?.checkpoint.channel_values.messages as BaseMessage[];
    expect(messages.map(({ content }) => content)).toEqual(Array.from({ length: 402 }, (_, at) => halfKilobyte(at)));
  });

  it("has little fixed cost", async () => {
    const { log, addedBytes } = recordedLog();
    await converse(log, 1);
    expect(addedBytes() - 1000).toBeLessThan(1600);
  });

  it("reads the end of a chain that is longer than the call stack is deep", () => {
    const { log, reload } = recordedLog();
    const kept = Array.from({ length: 10 }, (_, index) => index);
    const last = 15_000;
    for (let step = 0; step <= last; step++) {
      const values = { list: [...kept, step], ...(step === 0 && { onlyAtFirst: true }) };
      log.putCheckpoint("", checkpointOf(`${step}`, values), METADATA, step === 0 ? undefined : `${step - 1}`);
    }
    expect(reload().getCheckpoint("")?.checkpoint.channel_values).toEqual({ list: [...kept, last] });
  });
});
