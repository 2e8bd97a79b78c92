import { createRequire } from "node:module";
import { Document } from "@langchain/core/documents";
import * as messages from "@langchain/core/messages";
import { Command, Overwrite, Send } from "@langchain/langgraph";
import { DeltaSnapshot } from "@langchain/langgraph-checkpoint";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { MAX_STATE_DEPTH } from "../../src/store/state/encoder.ts";
import { recordedLog } from "../support/recorded-log.ts";

const { AIMessage, AIMessageChunk, HumanMessage, ToolMessage } = messages;
const SEEDED = { seed: 20_240_611, numRuns: 200 };
const range = <Item>(length: number, make: (index: number) => Item) => Array.from({ length }, (_, at) => make(at));

function roundTrip<Value>(value: Value): Value {
  const { log, reload } = recordedLog();
  const reference = JSON.parse(JSON.stringify(log.putValue(value)));
  return reload().getValue(reference) as Value;
}

describe("round trips", () => {
  it.each<[string, unknown]>([
    ["undefined", undefined],
    ["numbers that JSON lacks", [Number.NaN, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY, -0, 0, 2n ** 80n]],
    ["awkward text", ["\0", "\ud800", "a\nb\u2028", "\udc00\0\n".repeat(60), { "\0\ud800\n": "" }]],
    ["dates", [new Date(0), new Date(Number.NaN)]],
    ["a Map", new Map<unknown, unknown>([[{ key: 1 }, new Set([undefined, [1]])]])],
    ["a RegExp", /a\/\n[b]/giu],
    ["errors", [new Error("plain"), new RangeError("out"), Object.assign(new Error("own"), { name: "Mine" })]],
    ["bytes", [new Uint8Array(), Uint8Array.from(range(256, (at) => at)).subarray(3)]],
    ["a Document", new Document({ id: "d", pageContent: "page", metadata: { page: 1 } })],
    ["a Send", new Send("node", { list: [new Date(1)] }, { timeout: 50 })],
    ["an Overwrite", new Overwrite([1])],
    ["a DeltaSnapshot", new DeltaSnapshot({ a: 1 })],
    ["a wide object", Object.fromEntries(range(50, (at) => [`key ${at}`, { at }]))],
  ])("keeps %s", (_, value) => {
    expect(roundTrip(value)).toStrictEqual(value);
  });

  it("keeps a Command", () => {
    const command = new Command({ graph: Command.PARENT, update: { a: 1 }, resume: 0, goto: ["a", new Send("b", 1)] });
    const copy = roundTrip(command);
    expect(copy).toBeInstanceOf(Command);
    expect(Object.entries(copy)).toStrictEqual(Object.entries(command));
  });

  const common = () => ({ id: "id", name: "name", additional_kwargs: { a: [1] }, response_metadata: { b: 2 } });
  it.each([
    new HumanMessage({ ...common(), content: [{ type: "image_url", image_url: { url: "data:," } }] }),
    new AIMessage({
      ...common(),
      content: "",
      tool_calls: [{ id: "1", name: "send", args: { node: "a", args: 1, dry_run: true } }],
      invalid_tool_calls: [{ id: "2", name: "send", args: "{", error: "cut off" }],
      usage_metadata: { input_tokens: 1, output_tokens: 2, total_tokens: 3 },
    }),
    new AIMessage({ contentBlocks: [{ type: "text", text: "block" }] }),
    new ToolMessage({ ...common(), content: "", tool_call_id: "1", status: "error", artifact: 1n, metadata: {} }),
    new messages.SystemMessage("system"),
    new messages.FunctionMessage({ ...common(), content: "function" }),
    new messages.ChatMessage({ content: "chat", role: "critic" }),
    new messages.RemoveMessage({ id: "gone" }),
    new AIMessageChunk({ content: "", tool_call_chunks: [{ id: "1", name: "send", args: '{"a":1', index: 0 }] }),
    new messages.HumanMessageChunk("human"),
    new messages.SystemMessageChunk("system"),
    new messages.ToolMessageChunk({ content: "tool", tool_call_id: "1" }),
    new messages.FunctionMessageChunk({ content: "function", name: "name" }),
    new messages.ChatMessageChunk({ content: "chat", role: "critic" }),
  ])("keeps the class and every field of message %#", (message) => {
    const copy = roundTrip(message);
    expect(copy.constructor).toBe(message.constructor);
    expect({ ...copy, lc_kwargs: null }).toStrictEqual({ ...message, lc_kwargs: null });
    expect(copy.toDict().data.content).toEqual(message.content);
  });

  it("knows a message from another copy of LangChain, and one of a subclass", () => {
    const other: typeof messages = createRequire(import.meta.url)("@langchain/core/messages");
    expect(other.HumanMessage).not.toBe(HumanMessage);
    expect(roundTrip(new other.HumanMessage("hi"))).toStrictEqual(new HumanMessage("hi"));
    expect(roundTrip(new (class Mine extends HumanMessage {})("hi"))).toStrictEqual(new HumanMessage("hi"));
  });

  it("turns any other instance into plain data", () => {
    class Point {
      x = 1;
    }
    expect(roundTrip([new Point(), new URL("http://127.0.0.1/")])).toStrictEqual([{ x: 1 }, "http://127.0.0.1/"]);
  });

  it.each([
    JSON.stringify(new HumanMessage("stock form")),
    '{"lc":2,"type":"undefined"}',
    '{"lc":2,"type":"constructor","id":["Set"],"args":[[1]]}',
    '{"node":"a","args":{"b":1},"dry_run":true}',
    '[{"lg_name":"Send","node":"a","args":1},{"lg_name":"Command","goto":"a"},{"lg_name":"DeltaSnapshot"}]',
    '{"constructor":{"name":"Document"},"pageContent":"a","toJSON":1}',
    '[[0],["u"],["k","h",{}],["L",0,[0,1]],["c"],["v",9,9],[],[0,1]]',
    "[[0],[0,1],[0],[0,1],[0],[0,1],[0],[0,1],[0],[0,1]]",
    '{"__proto__":{"polluted":true},"a":[{"__proto__":null}]}',
    `{"__proto__":1,${range(40, (at) => `"k${at}":1`)}}`,
  ])("revives nothing by the shape of %s", (json) => {
    const copy = roundTrip(JSON.parse(json));
    expect(JSON.stringify(copy)).toBe(json);
    expect(copy).toEqual(JSON.parse(json));
    for (const each of [copy].flat()) {
      expect([Object.prototype, Array.prototype]).toContain(Object.getPrototypeOf(each));
    }
  });

  it("leaves a Send's arguments alone", () => {
    const args = { call: { node: "a", args: 1, dry_run: true } };
    expect(roundTrip(Object.assign(new Send("tools", {}), { args })).args).toStrictEqual(args);
  });

  it("keeps arbitrary values, and stores none of them again after a load", () => {
    const options = { withBigInt: true, withDate: true, withMap: true, withSet: true, maxDepth: 3 };
    const values = fc.array(fc.anything({ ...options, stringUnit: "binary" }), { maxLength: 14, size: "max" });
    const property = fc.property(values, (value) => {
      const first = recordedLog();
      const reference = first.log.putValue(value);
      const second = recordedLog(first.text());
      const copy = second.log.getValue(reference);
      expect(copy).toEqual(value);
      expect(second.log.putValue(copy)).toEqual(reference);
      expect(second.lines).toEqual([]);
    });
    fc.assert(property, SEEDED);
  });

  it("gives fresh objects each time", () => {
    const { log } = recordedLog();
    const reference = log.putValue([new AIMessage("a")]);
    (log.getValue(reference) as messages.AIMessage[])[0]?.tool_calls?.push({ name: "added", args: {} });
    expect(log.getValue(reference)).toStrictEqual([new AIMessage("a")]);
  });

  it("takes values up to its depth and refuses deeper ones and cycles, however they were built up", () => {
    const { log, reload } = recordedLog();
    let nested: unknown[] = [];
    for (let depth = 1; depth < MAX_STATE_DEPTH; depth++) {
      nested = [nested];
      log.putValue(nested);
    }
    expect(() => log.putValue([nested])).toThrow("nested more than 256 deep");
    const cycle: Record<string, unknown> = {};
    cycle.both = [cycle, cycle];
    expect(() => log.putValue(cycle)).toThrow("contains itself");
    const reference = log.putValue(nested);
    expect(reload().getValue(reference)).toEqual(nested);
  });
});

describe("sharing", () => {
  it("stores a text once, wherever it appears", () => {
    const content = "long text ".repeat(20);
    const { log, text } = recordedLog();
    for (const value of [[new AIMessage(content)], [{ role: "assistant", content }], { reply: { content } }]) {
      log.putValue(value);
    }
    expect(text().split(content)).toHaveLength(2);
  });

  type Element = { text?: string; tags: unknown[]; inner: Record<string, unknown> };
  it.each<[string, (element: Element) => unknown]>([
    ["a field", (element) => Object.assign(element, { text: "new" })],
    ["a removed field", (element) => delete element.inner.zero],
    ["an added field", (element) => Object.assign(element.inner, { added: undefined })],
    ["the sign of a zero", (element) => Object.assign(element.inner, { zero: -0 })],
    ["a longer list", (element) => element.tags.push(2)],
    ["an item", (element) => element.tags.fill(2)],
  ])("notices an edit in place of %s, under a frozen parent too", (_, edit) => {
    const element: Element = { text: "old", tags: [1], inner: { zero: 0 } };
    const list = [Object.freeze({ element }), new ToolMessage({ content: "", tool_call_id: "1", artifact: element })];
    const { log } = recordedLog();
    const original = structuredClone(element);
    const before = log.putValue(list);
    edit(element);
    const after = log.putValue(list);
    for (const [reference, expected] of [[before, original] as const, [after, element] as const]) {
      const [frozen, message] = log.getValue(reference) as [{ element: Element }, messages.ToolMessage];
      expect([frozen.element, message.artifact]).toStrictEqual([expected, expected]);
    }
  });

  it("notices an edit inside a Map or a Date", () => {
    const list = [{ map: new Map() }, Object.freeze({ when: new Date(0) })] as const;
    const { log } = recordedLog();
    log.putValue(list);
    list[0].map.set(1, 2);
    list[1].when.setTime(5);
    expect(log.getValue(log.putValue(list))).toStrictEqual(list);
  });

  type Change = (list: unknown[], fresh: unknown, step: number) => unknown[];
  const changes: Record<string, Change> = {
    append: (list, fresh) => [...list, fresh],
    prepend: (list, fresh) => [fresh, ...list],
    "edit early and append": (list, fresh, step) => [...list.with(step, "edited"), fresh],
    "replace the last": (list, fresh) => list.with(-1, fresh),
    "remove the last": (list) => list.slice(0, -1),
    "remove from the middle": (list, _, step) => list.toSpliced(100 + step, 3),
    slide: (list, fresh) => [...list.slice(1), fresh],
    "slide behind a fixed first": (list, fresh) => [list[0], ...list.slice(2), fresh],
  };
  const places: Record<string, (list: unknown[]) => unknown> = {
    alone: (list) => list,
    "in an object": (list) => ({ deep: { list } }),
    "in a Send": (list) => [new Send("node", { list })],
  };
  const items = [(at: number) => at, (at: number) => ({ at }), (at: number) => new HumanMessage(`${at}`)];

  it.each(Object.entries(changes))("stores only the change to a long list: %s", (_, change) => {
    for (const [place, wrap] of Object.entries(places)) {
      for (const make of items) {
        let list: unknown[] = range<unknown>(300, make);
        let writer = recordedLog();
        writer.log.putValue(wrap(list));
        for (let step = 0; step < 8; step++) {
          if (step % 4 === 0) writer = recordedLog(writer.text());
          list = change(list, make(1000 + step), step);
          const bytesBefore = writer.addedBytes();
          const reference = writer.log.putValue(wrap(list));
          expect(writer.addedBytes() - bytesBefore, place).toBeLessThan(160);
          if (step === 7) expect(writer.reload().getValue(reference)).toEqual(wrap(list));
        }
      }
    }
  });

  it("stores only the new key of a wide object", () => {
    const files = Object.fromEntries(range(300, (at) => [`file ${at}`, `text ${at}`]));
    const { log, addedBytes } = recordedLog();
    log.putValue(files);
    const bytesBefore = addedBytes();
    log.putValue({ ...files, another: "text" });
    expect(addedBytes() - bytesBefore).toBeLessThan(100);
  });

  it("gives back every version of lists under random splices", () => {
    const edit = fc.record({ of: fc.nat(), at: fc.nat(40), remove: fc.nat(4), add: fc.array(fc.nat(12)) });
    const property = fc.property(fc.array(edit, { maxLength: 60, size: "max" }), (edits) => {
      const versions = [range(20, (at) => at)];
      for (const { of, at, remove, add } of edits) {
        const base = versions.at(-1 - (of % Math.min(versions.length, 3))) as number[];
        versions.push(base.toSpliced(at, remove, ...add));
      }
      const { log, reload } = recordedLog();
      const references = versions.map((version) => log.putValue(version));
      for (const reader of [log, reload()]) expect(references.map((each) => reader.getValue(each))).toEqual(versions);
    });
    fc.assert(property, SEEDED);
  });

  it("gives back every version of growing lists whose frozen and edited elements are mixed", () => {
    const kinds = [
      (at: number) => Object.freeze({ at }),
      (at: number) => Object.freeze({ inner: { at } }),
      (at: number) => ({ inner: { at } }),
      (at: number) => (at % 2 ? at : undefined),
    ];
    const step = fc.record({ of: fc.nat(9), at: fc.nat(30), kind: fc.nat(3), does: fc.nat(3) });
    const property = fc.property(fc.array(step, { maxLength: 80, size: "max" }), (steps) => {
      const start = range<unknown>(13, (at) => kinds[at % 4]?.(at));
      const lists = range(10, () => [...start]);
      const { log, reload } = recordedLog();
      const versions = steps.map(({ of, at, kind, does }, count) => {
        const list = lists[of] as unknown[];
        const fresh = kinds[kind]?.(100 + count);
        if (does === 0) list.push(fresh, Object.freeze({ count }));
        else if (does === 1) list[at % list.length] = fresh;
        else if (does === 2) list.splice(at, 1);
        else for (const element of list) Object.assign(Object(element).inner ?? {}, { count });
        return { reference: log.putValue(list), expected: structuredClone(list) };
      });
      const reader = reload();
      for (const { reference, expected } of versions) expect(reader.getValue(reference)).toStrictEqual(expected);
    });
    fc.assert(property, SEEDED);
  });

  it("refuses a list of frozen elements that it has stored before, once the list lies too deep", () => {
    const nest = (value: unknown, depth: number): unknown =>
      depth === 0 ? value : Object.freeze({ inner: nest(value, depth - 1) });
    const list = range(10, (at) => nest(at, MAX_STATE_DEPTH - 1));
    const { log } = recordedLog();
    log.putValue(list);
    expect(() => log.putValue({ list })).toThrow("nested more than");
  });
});
