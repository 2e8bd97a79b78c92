import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { ASYNC } from "../support/api.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { graphFile } from "../support/graph-files.ts";
import { hasPostgres, queryOnce } from "../support/postgres.ts";

const longTerm = { memory_profile: { long_term: true } };
const keyOf = (tenant: string) => `secret-of-${tenant}-0123456789abcdef`;
const keys = ["north", "south"].map((tenant) => ({ name: tenant, tenant, secret: keyOf(tenant), roles: ["invoker"] }));

const service = shareDeployment({
  env: { API_KEYS: JSON.stringify(keys) },
  registry: {
    tools: { send: httpTool("send"), pay: httpTool("pay", { approval: "always" }) },
    agents: {
      agent: iterativeAgent(["send", "pay"], longTerm),
      other: iterativeAgent([], longTerm),
      forgetful: iterativeAgent([], { memory_profile: { working_memory: "none" } }),
      panel: { execution_pattern: "consensus", voters: ["other", "forgetful"] },
      editor: { execution_pattern: "reflect-and-revise", generator: "agent", critic: "other" },
      chat: iterativeAgent(["send", "pay"], { graph: "./chat.ts" }),
      counter: iterativeAgent([], { graph: "./counter.ts" }),
      hoarder: iterativeAgent([], { graph: "./hoarder.ts", ...longTerm }),
    },
  },
  files: {
    "chat.ts": `import { createAgent } from "langchain";
      export default ({ model, tools, prompt }) => createAgent({ model, tools, systemPrompt: prompt });`,
    "hoarder.ts": graphFile(`return row(["hoard", async ({ input }) => {
        await use("remember", { text: "the key is under the mat" });
        const text = " ".repeat(input.length);
        await Promise.all(Array.from({ length: input.count }, (_, n) => store.put(["memories"], "k" + n, { text })));
        return { log: await use("recall", { query: "mat" }) };
      }]);`),
    "counter.ts": graphFile(`return row(["count", async (_, config) => {
      const count = ((await store.get(["visits"], "count"))?.value.count ?? 0) + 1;
      await config.store.put(["visits"], "count", { count });
      return { log: count };
    }]);`),
  },
});

const api = (tenant = "north") => service.api.withKey(keyOf(tenant));
const lastSent = () =>
  service.model.requests
    .at(-1)
    ?.messages.slice(1)
    .map(({ content }) => content);

function newThread(agent_id = "agent", execution_pattern = "iterative") {
  const fields = { thread_id: randomUUID(), agent_id, execution_pattern, active_tool_set: ["send", "pay"] };
  const say = async (input: string, more: object = {}) => (await api().invoke({ ...fields, input, ...more })).body;
  return Object.assign(say, { fields });
}

describe("a thread", () => {
  test.each(["agent", "chat"])("of %s goes on from its earlier turns, even one that failed", async (id) => {
    service.model.script(({ input }) => (input === "two" ? { status: 400 } : `re ${input}`));
    const say = newThread(id);
    await say("one");
    expect((await say("two")).status).toBe("failed");
    expect(await say("three")).toMatchObject({ output: "re three", usage: { model_calls: 1 } });
    expect(lastSent()).toEqual(["one", "re one", "two", "(No answer was given.)", "three"]);
  });

  test.each(["agent", "chat"])("of %s is busy while it waits, and closes the calls that were left open", async (id) => {
    service.model.script(callsInTurn([["send"], ["pay"]]));
    const say = newThread(id);
    const paused = await say("one");
    expect(await say("too soon")).toMatchObject({ status: 409, code: "thread_busy" });
    await api().cancel(paused);

    service.model.script(() => "ok");
    expect((await say("two")).status).toBe("succeeded");
    expect(lastSent()).toEqual([
      "one",
      null,
      '{"ok":true}',
      expect.stringContaining("Error"),
      "(No answer was given.)",
      "two",
    ]);
    expect(service.tools.requests).toHaveLength(1);
  });

  test("takes one of several turns that arrive at once", async () => {
    service.model.script(callsInTurn([["pay"]]));
    const { fields } = newThread();
    const replies = await Promise.all([1, 2, 3].map(() => api().invoke(fields, ASYNC)));
    expect(replies.map(({ status }) => status).sort()).toEqual([202, 409, 409]);
    await api().rested(replies.find(({ status }) => status === 202)?.body);
  });

  test("belongs to one agent of one tenant", async () => {
    const say = newThread();
    await say("one");
    expect(await say("two", { agent_id: "other" })).toMatchObject({ status: 409, code: "thread_conflict" });
    await api("south").invoke({ ...say.fields, input: "elsewhere" });
    expect(lastSent()).toEqual(["elsewhere"]);
  });

  test("remembers nothing under `working_memory: none`", async () => {
    const say = newThread("forgetful");
    await say("one");
    await say("two");
    expect(lastSent()).toEqual(["two"]);
  });

  test("shows voters the earlier turns, and counts each ballot afresh", async () => {
    service.model.script(({ input }) => JSON.stringify({ vote: input }));
    const say = newThread("panel", "consensus");
    const first = await say("x");
    expect((await say("y")).output.tally).toEqual({ y: 2 });
    expect(lastSent()).toEqual(["x", JSON.stringify(first.output), "y"]);
  });

  test("shows a generator the approved drafts, and no old feedback", async () => {
    service.model.script(({ input }) =>
      input.includes("draft") ? '{"approved":true,"feedback":"fine"}' : `re ${input}`,
    );
    const say = newThread("editor", "reflect-and-revise");
    await say("one");
    expect((await say("two")).output).toBe("re two");
    expect(service.model.requests[2]?.messages.slice(1).map(({ content }) => content)).toEqual([
      "one",
      "re one",
      "two",
    ]);
  });

  test.skipIf(!hasPostgres).each(["agent", "chat"])(
    "of %s stores no more for a late turn than an early one",
    async (id) => {
      const noise = () => Array.from({ length: 25 }, () => randomUUID()).join("");
      service.model.script(noise);
      const say = newThread(id);
      for (let turn = 0; turn < 20; turn += 1) await say(noise());
      const turns = await queryOnce<{ bytes: number }>(
        service.env.DATABASE_URL ?? "",
        `select sum(length(state))::int as bytes from synedrix.runs join synedrix.journal on run_id = id
       where thread_id = $1 group by turn order by turn`,
        [say.fields.thread_id],
      );
      expect(lastSent()).toHaveLength(39);
      expect(turns[19]?.bytes).toBeLessThan((turns[1]?.bytes ?? 0) * 1.25);
    },
  );
});

describe("long-term memory", () => {
  const use = async (tool: string, args: object, fields: object, tenant?: string) => {
    service.model.script(callsInTurn([[tool, args]]));
    return (await api(tenant).invoke({ active_tool_set: ["remember", "recall"], ...fields })).body;
  };

  test("is kept apart by tenant, agent and subject", async () => {
    const stored = await use("remember", { text: "prefers green tea" }, { subject_id: "s1" });
    expect(stored.actions).toMatchObject([{ tool: "remember", status: "succeeded" }]);
    expect((await use("recall", { query: "tea" }, { subject_id: "s1" })).output).toContain("prefers green tea");
    const strangers = [
      await use("recall", {}, { subject_id: "s2" }),
      await use("recall", {}, {}),
      await use("recall", {}, { subject_id: "s1", agent_id: "other" }),
      await use("recall", {}, { subject_id: "s1" }, "south"),
    ];
    expect(strangers.map(({ output }) => output)).toEqual(Array(4).fill('done: {"memories":[]}'));
  });

  test.skipIf(!hasPostgres)("finds the oldest of 1,001 facts, and says so where a search stops short", async () => {
    const hoard = async (subject_id: string, count: number, length: number) => {
      const fields = { agent_id: "hoarder", subject_id, active_tool_set: ["remember", "recall"] };
      return (await api().invoke({ ...fields, input: { count, length } })).body;
    };
    expect(await hoard("few", 1000, 10)).toMatchObject({ output: [expect.stringContaining("the mat")], warnings: [] });
    const cut = await hoard("many", 1030, 32_000);
    expect(cut.output[0]).toMatch(/"memories":\[\],"note":"Only the latest \d+ memories were searched/);
    expect(cut.warnings).toEqual([expect.stringContaining("read only the latest 32 MB of memories")]);
  });

  test("is hidden from a run whose mode is looser than that of the run that stored it", async () => {
    const inMode = (deployment_mode: string) => ({ subject_id: "modes", deployment_mode });
    await use("remember", { text: "stays in the building" }, inMode("self-hosted"));
    expect((await use("recall", {}, inMode("air-gapped"))).output).toContain("stays in the building");
    expect((await use("recall", {}, inMode("cloud-connected"))).output).toBe('done: {"memories":[]}');
  });

  test("passes the gate like any tool", async () => {
    const fields = { subject_id: "s3" };
    const inactive = await use("remember", { text: "x" }, { ...fields, active_tool_set: ["recall"] });
    expect(inactive.events).toMatchObject([{ type: "agent.tool.unauthorized" }]);
    const gated = await use("remember", { text: "x" }, { ...fields, approval_requirements: [{ tool: "remember" }] });
    expect(gated.approvals).toMatchObject([{ tool: "remember" }]);
    expect((await use("recall", {}, fields)).output).toBe('done: {"memories":[]}');
  });

  test("is a graph file's `store`", async () => {
    const visit = async (subject_id: string) => (await api().invoke({ agent_id: "counter", subject_id })).body.output;
    expect([await visit("s1"), await visit("s1"), await visit("s2")]).toEqual([[1], [2], [1]]);
  });
});
