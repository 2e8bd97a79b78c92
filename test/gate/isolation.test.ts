import { once } from "node:events";
import { get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { stringify } from "yaml";
import { WITHHELD } from "../../src/policy/redaction.ts";
import { ASYNC } from "../support/api.ts";
import { command } from "../support/command.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { graphAgents, graphFile } from "../support/graph-files.ts";
import { latch } from "../support/latch.ts";
import { hasPostgres } from "../support/postgres.ts";
import { scratchFolder } from "../support/scratch-folder.ts";
import { eventually } from "../support/store.ts";

const over100 = { approval: { when: "args.amount > 100" } };
const amount = { type: "object", properties: { amount: { type: "number" } } };
const tools = {
  pay: httpTool("pay", { approval: "always" }),
  declared: httpTool("declared", { ...over100, parameters: amount }),
  undeclared: httpTool("undeclared", over100),
  referred: httpTool("referred", {
    parameters: {
      type: "object",
      properties: { rows: { items: { allOf: [{ $ref: "#/$defs/row" }] } } },
      $defs: { row: amount },
    },
  }),
  closed: httpTool("closed", { ...over100, parameters: { ...amount, additionalProperties: false } }),
};

const fan = (work: string) => `new StateGraph(State).addNode("work", ${work})
  .addConditionalEdges(START, ({ input }) => Array.from({ length: input }, (_, n) => new Send("work", { n })))`;
const graphs = graphAgents(["pay"], {
  sends: graphFile(`return ${fan("({ n }) => ({ log: n })")};`),
  unsaved: graphFile(`const inner = ${fan("({ n }) => ({ log: n })")}.compile({ checkpointer: false });
    return row(["outer", ({ input }) => inner.invoke({ input }).catch(() => ({}))]);`),
  edges: graphFile(`const graph = new StateGraph(State);
    for (const log of "abcd") graph.addNode(log, () => ({ log })).addEdge(START, log);
    return graph;`),
  meeting: graphFile(`let [arrived, open] = [0];
    const all = new Promise((resolve) => { open = resolve; });
    return ${fan("async ({ n }) => { if (++arrived === 100) open(); await all; return { log: n }; }")};`),
  pausing: graphFile(
    `return ${fan(`async ({ n }) => { if (n % 99 === 0) await use("pay", { n }); return { log: ++runs[n] }; }`)};`,
    "const runs = Array(200).fill(0);",
  ),
  failing: graphFile(`return ${fan(`({ n }) => { if (n === 3) throw new Error("branch 3 broke"); return {}; }`)};`),
  turns: graphFile(`let turn = 0;
    const tick = () => ++turn < 2000 && setImmediate(tick);
    return ${fan("({ n }) => { if (n === 0) tick(); return { log: turn }; }")};`),
});

const service = shareDeployment({
  registry: {
    tools,
    agents: {
      ...graphs.agents,
      agent: iterativeAgent(Object.keys(tools)),
      masking: iterativeAgent([], { redact: ["[\\w.+-]+@[\\w-]+\\.[\\w.]+", "^(z+)+$"] }),
      panel: { execution_pattern: "consensus", voters: ["agent", "masking"], limits: { max_branches: 1 } },
    },
  },
  files: graphs.files,
});
const run = async (fields: object) =>
  (await service.api.invoke({ active_tool_set: Object.keys(tools), ...fields })).body;

describe("max_branches", () => {
  const tooWide = (count: number) => ({
    code: "limit_exceeded",
    limit: "max_branches",
    message: expect.stringContaining(`would start ${count} branches`),
  });

  test.each([
    ["sends", 20_000, 0],
    ["unsaved", 20_000, 1],
    ["edges", 4, 0],
  ])("fails the graph `%s` before any of its %d branches starts", async (agent_id, input, nodes) => {
    const envelope = await run({ agent_id, input, limits: { max_branches: 3 } });
    expect(envelope.failure).toMatchObject(tooWide(input));
    const { items } = await service.api.read(envelope, "/events");
    expect(items.filter(({ type }: { type: string }) => type === "node.started")).toHaveLength(nodes);
  });

  test("allows exactly as many, and binds a pattern too", async () => {
    expect((await run({ agent_id: "sends", input: 3, limits: { max_branches: 3 } })).output).toEqual([0, 1, 2]);
    expect((await run({ agent_id: "panel", execution_pattern: "consensus" })).failure).toMatchObject(tooWide(2));
    expect(service.model.requests).toEqual([]);
  });
});

describe("a wide step", () => {
  test("runs all its branches side by side, and keeps their order", async () => {
    expect((await run({ agent_id: "meeting", input: 100 })).output).toEqual([...Array(100).keys()]);
  });

  test("gives the event loop turns while it starts them", async () => {
    const { output } = await run({ agent_id: "turns", input: 200, durability: "exit" });
    expect(new Set(output).size).toBeGreaterThan(3);
  });

  test("pauses once, with all its approvals, and repeats no branch that had finished", async () => {
    const { approvals } = await run({ agent_id: "pausing", input: 200 });
    expect(approvals).toHaveLength(3);
    const replies = [];
    for (const approval of approvals) replies.push(await service.api.decide(approval));
    expect(replies.at(-1)?.body.output).toEqual(Array(200).fill(1));
    expect(service.tools.requests).toHaveLength(3);
  });

  test("fails with the error of the branch that failed", async () => {
    expect((await run({ agent_id: "failing", input: 200 })).failure.message).toContain("branch 3 broke");
  });
});

test.each([
  ["130 kB of hex", `${"0f".repeat(65_000)} ann@example.com`, `${"0f".repeat(65_000)} [redacted]`],
  ["text that a pattern would take years over", `${"z".repeat(60)} ann@example.com`, WITHHELD],
])("%s is answered, with nothing left unmasked", async (_name, input, masked) => {
  service.model.script(() => input);
  const envelope = await run({ agent_id: "masking", input });
  expect([envelope.status, envelope.output === masked]).toEqual(["succeeded", true]);
  expect(JSON.stringify(await service.api.read(envelope, "/events"))).not.toContain("ann@");
});

describe("a key that differs only in case", () => {
  const both = { amount: 1, Amount: 100_000 };

  test.each([
    ["declared", both],
    ["undeclared", both],
    ["referred", { rows: [{ amount: 1 }, both] }],
  ])("is refused by the tool `%s`", async (tool, args) => {
    service.model.script(callsInTurn([[tool, args]], [[tool, { amount: 1, note: { Amount: "kept" } }]]));
    expect((await run({})).output).toContain("Amount differs from amount only in case");
    expect(service.tools.requests).toHaveLength(1);
  });

  test("is refused in a reviewer's edit", async () => {
    service.model.script(callsInTurn([["undeclared", { amount: 500 }]]));
    const { body } = await service.api.decide((await run({})).approvals[0], { decision: "edit", arguments: both });
    expect(JSON.stringify(body.errors)).toContain("only in case");
    expect(service.tools.requests).toEqual([]);
  });

  test("is one reason why `validate` warns of a rule over an open schema", async () => {
    const models = { default: [{ base_url: "http://127.0.0.1:1/v1", model: "unused" }] };
    const cwd = scratchFolder({
      "registry.yaml": stringify(
        { models, tools, agents: { agent: iterativeAgent() } },
        { aliasDuplicateObjects: false },
      ),
    });
    const { code, err } = await command(["validate"], {
      cwd,
      env: { GRAPHS_DIR: cwd, TOOL_URL: "http://127.0.0.1:1" },
    });
    expect(code).toBe(0);
    expect(err.match(/(?<=Warning: tool )\w+(?=: a rule reads args.amount)/g)).toEqual(["declared", "undeclared"]);
  });
});

test.skipIf(!hasPostgres)("readers and waiting callers of a silent model share their queries", async () => {
  const answer = latch();
  service.model.script(() => answer.opened.then(() => "ok"));
  const runs = await Promise.all([1, 2, 3, 4].map(async () => (await service.api.invoke({}, ASYNC)).body));
  const other = await service.start();
  const texts: string[] = [];
  const readers = Array.from({ length: 60 }, async (_, reader) => {
    const url = `${other.url}/v1/invocations/${runs[reader % 4].invocation_id}/events${reader < 50 ? "?stream=tokens" : ""}`;
    const [response] = await once(get(url, { headers: { accept: "text/event-stream" } }), "response");
    for await (const chunk of response) texts[reader] = (texts[reader] ?? "") + chunk;
  });
  const waiters = runs.map(other.rested);
  await eventually(() => expect(texts.filter((text) => text.includes("model.requested"))).toHaveLength(60));

  const query = vi.spyOn(pg.Client.prototype, "query");
  onTestFinished(() => query.mockRestore());
  const startedAt = performance.now();
  await sleep(500);
  const seconds = (performance.now() - startedAt) / 1000;
  // The two replicas' heartbeats and sweeps are in this count.
  expect(query.mock.calls.length / seconds).toBeLessThan(80);
  expect(query).toHaveBeenCalled();

  answer.open();
  await Promise.all([...readers, ...waiters]);
  expect(texts.filter((text) => text.includes("event: tokens"))).toHaveLength(50);
});
