import { entrypoint } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { approveAll, graphFile } from "../support/graph-files.ts";
import { OK, shareGraphs, subgraph } from "../support/own-graphs.ts";

const { service, start, finish, paths, echo } = shareGraphs({
  subgraph: subgraph(""),
  forgetful: subgraph("{ checkpointer: false }"),
  mindful: subgraph("{ checkpointer: true }"),
  questions: graphFile(`return new StateGraph(State)
    .addNode("left", async () => ({ log: [await use("send"), interrupt("a"), interrupt("b")] }))
    .addNode("right", row(["deep", () => ({ log: interrupt("c") })]).compile())
    .addEdge(START, "left").addEdge(START, "right");`),
  breakpoint: graphFile(
    `return row(["a", () => ({ log: "a" })], ["b", async ({ input }) => ({ log: [input, await use("pay")] })]).compile({ interruptBefore: ["b"] });`,
  ),
});

describe("approval of nodes", () => {
  test("interruptBefore asks, takes an edit that fits, and is asked once", async () => {
    const { approvals } = await start("breakpoint");
    expect(approvals).toMatchObject([{ kind: "node", node: "b" }]);
    expect((await service.api.decide(approvals[0], { decision: "edit", value: { nope: 1 } })).status).toBe(422);
    const { body } = await service.api.decide(approvals[0], { decision: "edit", value: { input: "new", log: "edit" } });
    expect(body.approvals).toMatchObject([{ tool: "pay" }]);
    expect((await approveAll(service.api, body)).output).toEqual(["a", "edit", "new", OK]);
  });

  test("a rejected node does not run", async () => {
    const { body } = await service.api.decide((await start("breakpoint")).approvals[0], { decision: "reject" });
    expect(body).toMatchObject({ failure: { code: "node_rejected" }, actions: [] });
  });

  test.each(["subgraph", "forgetful", "mindful"])("a node inside %s is asked about once", async (id) => {
    const ended = await finish(id, { approval_requirements: [{ node: "second" }] });
    const asked = ended.events.filter(({ type }: { type: string }) => type === "approval.requested");
    expect(asked).toMatchObject([{ data: { node: "second" } }, { data: { tool: "pay" } }]);
    expect([ended.status, paths()]).toEqual(["succeeded", ["send", "pay"]]);
  });

  test("an edit inside a subgraph updates the subgraph's state", async () => {
    const { approvals } = await start("subgraph", { approval_requirements: [{ node: "second" }] });
    const { body } = await service.api.decide(approvals[0], { decision: "edit", value: { log: "edit" } });
    expect((await approveAll(service.api, body)).output).toEqual(["ok", OK, "edit", OK, "last"]);
  });
});

test("a rejected question cancels the run", async () => {
  const { body } = await service.api.decide((await start("questions")).approvals[0], { decision: "reject" });
  expect(body).toMatchObject({ status: "cancelled", approvals: [] });
});

test("waiting graphs go on after a restart", async () => {
  echo();
  const [questions, nested] = [await start("questions"), await start("subgraph")];
  expect(questions.approvals.map(({ value }: { value: string }) => value).sort()).toEqual(["a", "c"]);
  await service.api.decide(questions.approvals[1], {
    decision: "resolve",
    value: questions.approvals[1].value.toUpperCase(),
  });
  await service.api.stop();

  // Its sockets now carry a node's async context, as does one that the pool opens on a node's behalf.
  const api = await entrypoint("elsewhere", () => service.start()).invoke({});
  expect((await approveAll(api, await api.read(questions))).output).toEqual([OK, "A", "B", "C"]);
  expect((await approveAll(api, nested)).output).toEqual(["<inner", OK, OK, "last"]);
  expect([service.model.requests.length, paths()]).toEqual([1, ["send", "send", "pay"]]);
});
