import { describe, expect, onTestFinished, test, vi } from "vitest";
import { callsInTurn, deploy, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { approveAll, graphFile } from "../support/graph-files.ts";
import type { ModelReply, ModelScript } from "../support/model-server.ts";
import { eventually } from "../support/store.ts";

const TOOLS = ["lookup", "send", "pay"];
const delegable = { decision_scope: { delegable: TOOLS } };
const named = (prompt: string, more: object = {}) => iterativeAgent(TOOLS, { prompt, ...more });
const panel = (voters: string[], more: object = {}) => ({
  execution_pattern: "consensus",
  voters,
  ...delegable,
  ...more,
});
const boss = (workers: string[], more: object = {}) => ({
  execution_pattern: "hierarchical",
  prompt: "boss",
  workers,
  ...delegable,
  ...more,
});
const editor = { execution_pattern: "reflect-and-revise", generator: "a", critic: "b", max_revisions: 2, ...delegable };

const agents: Record<string, { execution_pattern: string }> = {
  a: named("a", { escalation_path: "team-a" }),
  b: named("b"),
  c: named("c"),
  frugal: named("frugal", { limits: { max_steps: 1 } }),
  scorer: named("scorer", { until: "output.score >= 8", output_schema: { type: "object" } }),
  thrice: named("thrice", { until: "iteration == 3" }),
  filed: named("filed", { graph: "./filed.ts" }),
  hoarder: named("hoarder", { graph: "./hoarder.ts" }),
  popper: iterativeAgent(["pop"], { prompt: "popper" }),
  editor,
  panel: panel(["a", "b", "c"]),
  plurality: panel(["a", "b", "c"], { quorum: 1 }),
  crowd: panel(Array(64).fill("a"), { limits: { max_steps: 64 } }),
  senate: panel(["panel", "editor", "c"], { quorum: 3 }),
  boss: boss(["a", "b", "frugal"]),
  strict: boss(["a"], { decision_scope: { tools: ["lookup"], delegable: ["send"] } }),
  top: boss(["boss"], { prompt: "top", decision_scope: { delegable: ["lookup"] } }),
  mixed: boss(["panel", "filed"]),
};
const blueprint = {
  registry: {
    tools: {
      lookup: httpTool("lookup", { effect: "read" }),
      send: httpTool("send"),
      pay: httpTool("pay", { approval: "always" }),
      pop: { kind: "module", path: "./pop.ts", effect: "idempotent" },
    },
    agents,
  },
  files: {
    "pop.ts": `import { tool } from "@langchain/core/tools";
      const schema = { type: "object", properties: { ids: { type: "array" } } };
      let sends = 0;
      export default tool(({ ids }) => {
        const last = ids.pop();
        if (++sends === 1) throw new Error("cut off");
        return "took " + last;
      }, { name: "pop", description: "Takes the last id.", schema });`,
    "filed.ts": graphFile(`
      const inner = row(["one", () => ({ log: 1 })], ["two", () => ({ log: 2 })]).compile();
      return row(["start", () => ({})]).addNode("each", inner)
        .addConditionalEdges("start", () => Array.from({ length: 100 }, () => new Send("each", {})));`),
    "hoarder.ts": graphFile(`return row(["hoard", (_, { signal }) => {
      for (let count = 0; count < 500; count += 1) signal.addEventListener("abort", () => {});
      return {};
    }]);`),
  },
};
const request = (agent_id: string, more: object = {}) => ({
  agent_id,
  execution_pattern: agents[agent_id]?.execution_pattern,
  active_tool_set: TOOLS,
  ...more,
});
const DOWN = { status: 400, body: { error: { message: "no" } } };
const vote = (option: unknown) => JSON.stringify({ vote: option });
const verdict = (approved: boolean, feedback = "") => JSON.stringify({ approved, feedback });
const delegates = (...workers: string[]) =>
  callsInTurn(workers.map((id) => [`delegate_to_${id}`, { task: `for ${id}` }]));

/** Each agent's model, by its prompt. */
function cast(roles: Record<string, ModelReply | ModelScript>): ModelScript {
  return (asked) => {
    const role = roles[asked.system] ?? DOWN;
    return typeof role === "function" ? role(asked) : role;
  };
}

describe("the patterns", () => {
  const service = shareDeployment(blueprint);
  const run = async (id: string, script: ModelScript, more?: object) => {
    service.model.script(script);
    return (await service.api.invoke(request(id, more))).body;
  };
  const sentTo = (prompt: string) => service.model.requests.filter(({ system }) => system === prompt);
  const offeredTo = (prompt: string) =>
    sentTo(prompt)[0]?.body.tools.map((tool: { function: { name: string } }) => tool.function.name);

  test("iterative asks again until `until` holds of the output or the iteration", async () => {
    const scored = await run("scorer", ({ messages }) => JSON.stringify({ score: messages.length + 2 }));
    expect(scored).toMatchObject({ output: { score: 8 }, usage: { model_calls: 3 } });
    expect(sentTo("scorer")[1]?.input).toContain("output.score >= 8");
    expect(await run("thrice", () => "same")).toMatchObject({ output: "same", usage: { model_calls: 3 } });
  });

  test("a tool that edits its arguments in place changes neither the history nor what it is sent again", async () => {
    const body = await run("popper", callsInTurn([["pop", { ids: [1, 2, 3] }]]), { active_tool_set: ["pop"] });
    expect(body.actions).toMatchObject([{ status: "succeeded" }]);
    const [asked, answered] = sentTo("popper")[1].body.messages.slice(-2);
    expect([asked.tool_calls[0].function.arguments, answered.content]).toEqual(['{"ids":[1,2,3]}', "took 3"]);
  });

  test("an `until` that never holds meets the limit, and one that cannot be evaluated fails", async () => {
    const never = await run("scorer", () => '{"score":1}', { limits: { max_steps: 4 } });
    expect(never).toMatchObject({ output: null, failure: { limit: "max_steps" }, usage: { model_calls: 4 } });
    expect((await run("scorer", () => "{}")).failure.code).toBe("not_converged");
  });

  test("the generator revises with the critic's feedback until it approves", async () => {
    const body = await run(
      "editor",
      cast({
        a: ({ input }) => (input === "Go." ? "rough" : "smooth"),
        b: ({ input }) => verdict(input.includes("smooth"), "polish"),
      }),
    );
    expect(body.output).toBe("smooth");
    expect(service.model.requests.map(({ input }) => input)).toEqual([
      "Go.",
      '{"task":"Go.","draft":"rough"}',
      '{"task":"Go.","previous_draft":"rough","feedback":"polish"}',
      '{"task":"Go.","draft":"smooth"}',
    ]);
  });

  test("no draft is released that the critic has not approved", async () => {
    const refused = await run("editor", cast({ a: "draft", b: verdict(false, "dull") }));
    expect(refused).toMatchObject({ output: null, failure: { code: "not_converged" }, usage: { model_calls: 6 } });
    expect(refused.failure.message).toContain("dull");
    expect((await run("editor", cast({ a: "draft", b: '{"approved":"yes"}' }))).failure.code).toBe("output_invalid");
  });

  test("voters run side by side, and a majority decides", async () => {
    service.model.script(async ({ system }) => {
      await eventually(() => expect(service.model.requests).toHaveLength(3));
      return JSON.stringify({ vote: system === "b" ? "no" : "yes", reason: system });
    });
    expect((await service.api.invoke(request("panel"))).body.output).toEqual({
      decision: "yes",
      tally: { yes: 2, no: 1 },
      votes: ["a", "b", "c"].map((voter) => ({ voter, vote: voter === "b" ? "no" : "yes", reason: voter })),
    });
  });

  test.each([
    ["false is a vote", "panel", [vote(false), vote(false), vote(true)], false],
    ["objects agree in any key order", "panel", [vote({ x: 1, y: 2 }), vote({ y: 2, x: 1 }), vote(1)], { x: 1, y: 2 }],
    ["__proto__ is a vote", "panel", [vote("__proto__"), vote("__proto__"), vote("x")], "__proto__"],
    ["a voter that fails abstains", "panel", [vote("x"), DOWN, vote("x")], "x"],
    ["a quorum of one takes the leader", "plurality", [vote("x"), DOWN, "not JSON"], "x"],
    ["the majority is of all voters", "panel", [vote("x"), DOWN, DOWN], undefined],
    ["a tie decides nothing", "plurality", [vote("x"), vote("y"), DOWN], undefined],
    ["null is no option", "panel", [vote(null), vote(null), vote(null)], undefined],
  ])("%s", async (_, id, [a = "", b = "", c = ""], decision) => {
    const { output, failure } = await run(id, cast({ a, b, c }));
    expect([output?.decision, failure?.code]).toEqual([decision, decision === undefined ? "no_quorum" : undefined]);
  });

  test("a panel and an editor can be voters", async () => {
    const b: ModelScript = ({ input }) => (input.includes("draft") ? verdict(true) : vote("x"));
    expect((await run("senate", cast({ a: vote("x"), b, c: vote("x") }))).output.tally).toEqual({ x: 3 });
  });

  test("a worker sees only its task, and its failure is the supervisor's to handle", async () => {
    const body = await run("boss", cast({ boss: delegates("a", "b"), a: "from a" }));
    expect(body.output).toMatch(/^done: from a \| Error: b failed \(model_/);
    expect(body.warnings).toEqual([expect.stringContaining("worker b failed")]);
    expect(sentTo("a")[0]?.messages.map(({ content }) => content)).toEqual(["a", "for a"]);
  });

  test("a delegation with no task, or to a stranger, starts nobody", async () => {
    const body = await run("boss", callsInTurn([["delegate_to_a"], ["delegate_to_c", { task: "x" }]]));
    expect(body).toMatchObject({ usage: { model_calls: 2 }, events: [{ data: { tool: "delegate_to_c" } }] });
    expect(body.output).toContain("task");
  });

  test("`delegable` passes a tool down without granting it, and nothing else goes down", async () => {
    const body = await run(
      "strict",
      cast({
        boss: callsInTurn([["send", { by: "boss" }], ["lookup"], ["delegate_to_a", { task: "x" }]]),
        a: callsInTurn([["send", { by: "a" }], ["pay"]]),
      }),
    );
    expect([offeredTo("boss"), offeredTo("a")]).toEqual([
      ["lookup", "delegate_to_a"],
      ["lookup", "send"],
    ]);
    expect(service.tools.at("/send")).toMatchObject([{ body: { by: "a" } }]);
    expect(body).toMatchObject({
      status: "succeeded",
      events: [{ data: { agent_id: "strict", tool: "send" } }, { data: { agent_id: "a", tool: "pay" } }],
    });
  });

  test("every agent above narrows a worker, not only the nearest", async () => {
    await run("top", cast({ top: delegates("boss"), boss: delegates("a"), a: callsInTurn([["send"]]) }));
    expect(offeredTo("a")).toEqual(["lookup"]);
    expect(service.tools.requests).toEqual([]);
  });

  test("limits are shared, and a sub-agent's own hold too", async () => {
    const shared = await run("panel", () => vote("x"), { limits: { max_steps: 2 } });
    expect(shared.failure).toMatchObject({ code: "limit_exceeded", limit: "max_steps" });
    expect(service.model.requests.length).toBeLessThan(3);
    const own = await run("boss", cast({ boss: delegates("frugal"), frugal: callsInTurn([["lookup"]]) }));
    expect(own).toMatchObject({ failure: { limit: "max_steps" }, usage: { model_calls: 2 } });
  });

  test("a sub-agent's approval surfaces on the invocation", async () => {
    const paused = await run("boss", cast({ boss: delegates("a"), a: callsInTurn([["pay"]]) }));
    expect(paused.approvals).toMatchObject([
      { invocation_id: paused.invocation_id, agent_id: "a", tool: "pay", escalation_path: "team-a" },
    ]);
    const { body } = await service.api.decide(paused.approvals[0], { decision: "reject", comment: "too dear" });
    expect(body).toMatchObject({ output: expect.stringContaining("too dear"), actions: [{ status: "rejected" }] });
  });

  test("agent_roles fills a role, within the same authority", async () => {
    const edited = await run("editor", cast({ a: "draft", c: verdict(true) }), { agent_roles: { critic: "c" } });
    expect(edited.output).toBe("draft");
    await run("strict", cast({ boss: delegates("b"), b: "ok" }), { agent_roles: { workers: ["b"] } });
    expect(offeredTo("b")).toEqual(["lookup", "send"]);
    for (const agent_roles of [{ critic: "nobody" }, { critic: "senate" }, { voters: ["a"] }]) {
      expect((await service.api.invoke(request("editor", { agent_roles }))).status).toBe(400);
    }
  });

  test("fan-out raises no listener warning, and a pile-up in one node does", async () => {
    const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const script = cast({ boss: delegates("panel", "filed"), a: vote("x"), b: vote("x"), c: vote("x") });
    expect((await run("mixed", script)).warnings).toEqual([]);
    const wide = await run("crowd", script, { execution_pattern: "consensus" });
    expect(wide.output.tally).toEqual({ x: 64 });
    expect(warn.mock.calls).toEqual([]);
    await run("hoarder", script);
    expect(warn.mock.calls).toMatchObject([[{ name: "MaxListenersExceededWarning" }]]);
  });
});

test("each pattern pauses in two branches, is killed, is decided in either order, and does all once", async () => {
  const deployment = await deploy(blueprint);
  const { model, tools } = deployment;
  const cases = ["a", "editor", "panel", "boss", "mixed"].flatMap((id) => [0, 1].map((first) => ({ id, first })));
  model.script(({ system, input, turn, headers }) => {
    const [id] = String(headers["x-correlation-id"]).split("/");
    if (system === "boss") {
      const workers = id === "mixed" ? ["panel"] : ["a", "b"];
      return turn > 0
        ? "done"
        : { calls: workers.map((to) => ({ name: `delegate_to_${to}`, arguments: { task: "x" } })) };
    }
    if (input.includes("draft")) return verdict(true);
    if (system === "c" || turn === 2) return vote("x");
    const payees = turn === 1 && (id === "a" || id === "editor") ? ["a", "b"] : [system];
    return { calls: payees.map((by) => ({ name: turn === 0 ? "send" : "pay", arguments: { by } })) };
  });
  const doomed = await deployment.spawn();
  const runs = await Promise.all(
    cases.map(async ({ id, first }) => {
      const name = `${id}/${first}`;
      return { id, first, name, paused: (await doomed.invoke(request(id, { correlation_id: name }))).body };
    }),
  );
  expect(runs.map(({ paused }) => paused.approvals.length)).toEqual(cases.map(() => 2));
  await doomed.kill();
  expect(tools.at("/pay")).toEqual([]);

  const api = await deployment.start();
  const modelCalls: Record<string, number> = { a: 3, editor: 4, panel: 7, boss: 8, mixed: 9 };
  for (const { id, first, name, paused } of runs) {
    const isOurs = ({ headers }: { headers: Record<string, unknown> }) => headers["x-correlation-id"] === name;
    const half = (await api.decide(paused.approvals[first])).body;
    expect(half.approvals).toEqual([paused.approvals[1 - first]]);
    expect(await approveAll(api, half)).toMatchObject({ status: "succeeded", warnings: [] });
    expect(model.requests.filter(isOurs), name).toHaveLength(modelCalls[id] ?? 0);
    const actions = tools.requests.filter(isOurs).map(({ path, body }) => `${path} ${body.by}`);
    const sends = id === "a" || id === "editor" ? ["/send a"] : ["/send a", "/send b"];
    expect(actions.sort(), name).toEqual(["/pay a", "/pay b", ...sends]);
  }
}, 240_000);
