import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { approveAll, graphAgents, graphFile } from "../support/graph-files.ts";

type Run = { invocation_id: string };
type Checkpoint = { checkpoint_id: string; step: number; next: string[] };

const TOOLS = ["lookup", "send", "calculator"];
const shipped = parse(readFileSync(new URL("../../graphs/calculator.yaml", import.meta.url), "utf8"));
const own = graphAgents(TOOLS, {
  steps: graphFile(
    `return row(["a", ({ input }) => ({ log: "a " + input })], ["b", ({ input }) => ({ log: "b " + input })]);`,
  ),
  delta: `import { MessagesDeltaValue, START, StateGraph, StateSchema } from "@langchain/langgraph";
    export default ({ model }) => {
      const speak = async ({ messages }) => ({ messages: [await model.invoke(messages)] });
      return new StateGraph(new StateSchema({ messages: MessagesDeltaValue })).addSequence({ a: speak, b: speak }).addEdge(START, "a");
    };`,
  asks: graphFile(`return row(["a", () => ({ log: interrupt("a?") })]);`),
  functional: graphFile(
    `const act = task("act", () => use("send")); return entrypoint("main", async ({ input }) => [input, await act()]);`,
  ),
});
const service = shareDeployment({
  registry: {
    tools: { ...shipped.tools, lookup: httpTool("lookup", { effect: "read" }), send: httpTool("send") },
    agents: {
      ...shipped.agents,
      ...own.agents,
      agent: iterativeAgent(TOOLS),
      panel: { execution_pattern: "consensus", voters: ["agent", "agent"] },
      boss: {
        execution_pattern: "hierarchical",
        prompt: "boss",
        workers: ["agent"],
        decision_scope: { delegable: TOOLS },
      },
    },
  },
  files: own.files,
});

const invoke = (fields: object = {}) => service.api.invoke({ active_tool_set: TOOLS, ...fields });
const checkpointsOf = async (run: Run): Promise<Checkpoint[]> => (await service.api.read(run, "/checkpoints")).items;

async function startingAt(node: string, run: Run, state?: object) {
  const checkpoint = (await checkpointsOf(run)).findLast(({ next }) => next.includes(node));
  return { invocation_id: run.invocation_id, checkpoint_id: checkpoint?.checkpoint_id, state };
}

test("the calculator run that was edited to 13075 is replayed and gives 12975", async () => {
  service.model.script(callsInTurn([["calculator", { expression: "519 * 25" }]]));
  const { api } = service;
  const paused = (await invoke({ agent_id: "calculator", approval_requirements: [{ tool: "calculator" }] })).body;
  const edited = (await api.decide(paused.approvals[0], { decision: "edit", arguments: { expression: "523 * 25" } }))
    .body;
  expect(edited.output).toBe("done: 13075");

  const replay = (await invoke({ agent_id: "calculator", from: await startingAt("tools", edited) })).body;
  expect(replay.approvals).toMatchObject([{ arguments: { expression: "519 * 25" } }]);
  const { context } = await api.read(replay, `/tool-calls/${replay.approvals[0].call_id}`);
  expect(context.messages).toEqual(service.model.requests[0]?.messages);
  expect((await api.decide(replay.approvals[0])).body.output).toBe("done: 12975");
  expect(await api.read(edited)).toEqual(edited);
});

test("checkpoints are listed newest first, and each has its state", async () => {
  const run = (await invoke({ agent_id: "steps", input: "x" })).body;
  const checkpoints = await checkpointsOf(run);
  expect(checkpoints.map(({ step, next }) => [step, ...next])).toEqual([[2], [1, "b"], [0, "a"], [-1, "__start__"]]);
  const { state } = await service.api.read(run, `/checkpoints/${checkpoints[1]?.checkpoint_id}`);
  expect(state).toEqual({ input: "x", log: ["a x"] });
  expect(await service.api.read(run, "/checkpoints/nope")).toMatchObject({ status: 404 });
});

describe("a fork", () => {
  test.each([
    ["b", ["a x", "extra", "b y"]],
    ["a", ["extra", "a y", "b y"]],
    ["__start__", ["extra", "a y", "b y"]],
  ])("before %s puts `state` through the reducers", async (node, output) => {
    const run = (await invoke({ agent_id: "steps", input: "x" })).body;
    const from = await startingAt(node, run, { input: "y", log: ["extra"] });
    expect((await invoke({ agent_id: "steps", input: "unused", from })).body.output).toEqual(output);
  });

  test("at the first checkpoint adds its messages after the input", async () => {
    const from = await startingAt("__start__", (await invoke()).body, {
      messages: [{ role: "user", content: "More." }],
    });
    await invoke({ from });
    expect(service.model.requests[1]?.messages.slice(1).map(({ content }) => content)).toEqual(["Go.\n\nMore."]);
  });

  test("replaces a message by its id, has its own ids, and can be forked in turn", async () => {
    service.model.script(({ input }) => `re ${input}`);
    const run = (await invoke()).body;
    const from = await startingAt("model", run);
    const [message] = (await service.api.read(run, `/checkpoints/${from.checkpoint_id}`)).state.messages;
    const state = { messages: [{ ...message, content: "Stop." }] };
    const fork = (await invoke({ correlation_id: "corr-2", from: { ...from, state } })).body;
    const again = await startingAt("model", fork);
    expect((await service.api.read(fork, `/checkpoints/${again.checkpoint_id}`)).state).toMatchObject({
      ...state,
      correlation_id: "corr-2",
    });
    expect([fork.output, (await invoke({ from: again })).body.output]).toEqual(["re Stop.", "re Stop."]);
  });

  test("has the channels that LangGraph rebuilds from their writes", async () => {
    const run = (await invoke({ agent_id: "delta" })).body;
    const from = await startingAt("b", run, { messages: [{ role: "user", content: "More." }] });
    await invoke({ agent_id: "delta", from });
    expect(service.model.requests[2]?.messages.map(({ content }) => content)).toEqual(["Go.", "ok", "More."]);
  });

  test("of the last checkpoint ends as the original did, with no call", async () => {
    const run = (await invoke()).body;
    const from = { invocation_id: run.invocation_id, checkpoint_id: (await checkpointsOf(run))[0]?.checkpoint_id };
    expect((await invoke({ from })).body).toMatchObject({ output: "ok", usage: { model_calls: 0 } });
  });

  test("of a thread's turn has the earlier turns, and leaves the thread alone", async () => {
    await invoke({ thread_id: "t", input: "one" });
    const second = (await invoke({ thread_id: "t", input: "two" })).body;
    await invoke({ from: await startingAt("model", second, { messages: [{ role: "user", content: "aside" }] }) });
    await invoke({ thread_id: "t", input: "three" });
    expect(
      service.model.requests.slice(2).map(({ messages }) => messages.slice(1).map(({ content }) => content)),
    ).toEqual([
      ["one", "ok", "two\n\naside"],
      ["one", "ok", "two", "ok", "three"],
    ]);
  });

  test.each([
    ["agent", "iterative", "tools"],
    ["boss", "hierarchical", "delegate"],
    ["functional", "iterative", "__start__"],
  ])("of %s needs approval for an action that the original took unasked", async (agent_id, execution_pattern, node) => {
    const [boss, worker] = [callsInTurn([["delegate_to_agent", { task: "x" }]]), callsInTurn([["lookup"], ["send"]])];
    service.model.script((asked) => (asked.system === "boss" ? boss(asked) : worker(asked)));
    const run = (await invoke({ agent_id, execution_pattern })).body;
    const fork = (await invoke({ agent_id, execution_pattern, from: await startingAt(node, run) })).body;
    expect([fork.approvals.length, service.tools.at("/send").length]).toEqual([1, 1]);
    expect((await approveAll(service.api, fork)).output).toEqual(run.output);
    expect(new Set(service.tools.at("/send").map(({ headers }) => headers["idempotency-key"])).size).toBe(2);
  });

  test("of a ballot asks the voters again", async () => {
    const panel = { agent_id: "panel", execution_pattern: "consensus" };
    service.model.script(() => '{"vote":"x"}');
    const run = (await invoke(panel)).body;
    service.model.script(() => '{"vote":"y"}');
    expect((await invoke({ ...panel, from: await startingAt("vote", run) })).body.output.tally).toEqual({ y: 2 });
  });

  test("inherits neither a node's approval nor an answer", async () => {
    const paused = (await invoke({ agent_id: "asks", approval_requirements: [{ node: "a" }] })).body;
    const fork = (
      await invoke({ agent_id: "asks", from: await startingAt("a", await approveAll(service.api, paused)) })
    ).body;
    expect(fork.approvals).toMatchObject([{ kind: "node" }]);
    expect((await service.api.decide(fork.approvals[0])).body.approvals).toMatchObject([{ kind: "input" }]);
  });

  test.each([
    [404, { checkpoint_id: "nope" }, {}],
    [404, { invocation_id: "nope" }, {}],
    [422, {}, { agent_id: "calculator" }],
    [422, { state: { nope: 1 } }, {}],
    [422, { state: { "branch:to:tools": null } }, {}],
    [422, { state: { iteration: "many" } }, {}],
    [422, { state: { messages: [{ nonsense: true }] } }, {}],
    [422, { state: { messages: [{ role: "user", content: 5 }] } }, {}],
    [422, { state: { messages: [{ role: "assistant", content: "", tool_calls: [{ args: {} }] }] } }, {}],
    [422, { state: { messages: 5 } }, {}],
  ])("is a %i with %j %j, and leaves nothing", async (status, change, fields) => {
    const from = { ...(await startingAt("model", (await invoke()).body)), ...change };
    const invocation_id = randomUUID();
    expect((await invoke({ invocation_id, from, ...fields })).status).toBe(status);
    expect(await service.api.read(invocation_id)).toMatchObject({ status: 404 });
  });
});

test("the call routes show exactly what the model server received", async () => {
  const calls = callsInTurn([["lookup", { q: "\u0000é" }]], [["send", { n: 1 }]]);
  // The empty answer makes the runtime add a message of its own.
  service.model.script((asked) => (asked.input !== "Go." ? "done" : asked.turn === 2 ? "" : calls(asked)));
  const { api } = service;
  const paused = (await invoke({ approval_requirements: [{ tool: "send" }] })).body;
  const run = (await api.decide(paused.approvals[0], { decision: "edit", arguments: { n: 2 } })).body;
  const details = async (kind: string, key: string) => {
    const { items } = await api.read(run, `/${kind}`);
    return Promise.all(items.map((item: Record<string, string>) => api.read(run, `/${kind}/${item[key]}`)));
  };
  const received = service.model.requests.map(({ body }) => body);
  expect(received).toHaveLength(4);
  expect((await details("model-calls", "id")).map(({ messages, tools }) => [messages, tools])).toEqual(
    received.map(({ messages, tools }) => [messages, tools.map((tool: { function: object }) => tool.function)]),
  );
  expect(await details("tool-calls", "call_id")).toMatchObject([
    { tool: "lookup", context: { messages: received[0].messages }, approval: null, result: '{"ok":true}' },
    { arguments: { n: 2 }, requested_arguments: { n: 1 }, context: { messages: received[1].messages } },
  ]);
});
