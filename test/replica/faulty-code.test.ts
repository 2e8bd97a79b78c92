import { describe, expect, test } from "vitest";
import { ASYNC } from "../support/api.ts";
import { type Deployment, deploy, httpTool, iterativeAgent } from "../support/deployment.ts";
import { graphAgents, graphFile } from "../support/graph-files.ts";
import { latch } from "../support/latch.ts";
import { hasPostgres } from "../support/postgres.ts";
import { eventually } from "../support/store.ts";

/** A tool and a graph both misbehave in the way that the run's input names. */
const FAULTS = `
import { createReadStream } from "node:fs";
const forever = new Promise(() => {});
const faults = {
  stream: () => new Promise((resolve) => createReadStream("./missing").on("end", resolve)),
  timer: () => (setTimeout(() => { throw new Error("from a timer"); }), forever),
  rejection: async () => {
    const optional = Promise.reject(new Error("awaited late"));
    await new Promise((resolve) => setTimeout(resolve, 20));
    return optional.catch(() => "did without");
  },
  exit: () => process.exit(1),
  late: () => (setTimeout(() => { throw new Error("too late"); }, 20), "ok"),
  stall: () => { for (const end = Date.now() + 3500; Date.now() < end; ); return "ok"; },
  loop: () => { for (;;); },
  memory: () => { for (const held = []; ; ) held.push(new Array(100_000).fill(0.5)); },
  kill: () => process.kill(process.pid, "SIGKILL"),
};`;
const TOOL = `
import { tool } from "@langchain/core/tools";
import { z } from "zod";
${FAULTS}
export default tool(({ fault }) => faults[fault](), { name: "t", description: "t", schema: z.object({ fault: z.string() }) });`;

const tools = ["peek", "poke", "charge"];
const graphs = graphAgents(tools, {
  faulty: graphFile(
    `return row(["work", async ({ input }) => ({ log: [await ask("first"), await faults[input]()] })]);`,
    FAULTS,
  ),
  bystander: graphFile(`return row(["work", async () => ({ log: [await ask("bystander")] })]);`),
});
const blueprint = {
  registry: {
    tools: {
      peek: { kind: "module", path: "./tool.ts", effect: "read", locality: "local" },
      poke: { kind: "module", path: "./tool.ts", locality: "local" },
      charge: httpTool("charge", { timeout_ms: 2500 }),
    },
    agents: { agent: iterativeAgent(tools), ...graphs.agents },
  },
  files: { "tool.ts": TOOL, ...graphs.files },
};

/** The input `peek timer` has the model call `peek` with that fault. Bystanders wait for their model until released. */
function script({ model }: Deployment) {
  const bystanders = latch();
  model.script(async ({ input, turn, toolResults }) => {
    if (input === "bystander") await bystanders.opened;
    const [name, fault] = input.split(" ");
    if (turn === 0 && tools.includes(name)) return { calls: [{ name, arguments: { fault } }] };
    if (fault === "late") await bystanders.opened;
    return toolResults[0] ?? "ok";
  });
  return bystanders;
}
const run = (input: string, agent_id = "agent") => ({
  invocation_id: `${agent_id} ${input}`,
  agent_id,
  input,
  active_tool_set: tools,
});

test("an error thrown outside its promise fails its own call or run, and the process lives", async () => {
  const service = await deploy(blueprint);
  const api = await service.spawn();
  const bystanders = script(service);
  await api.invoke(run("bystander"), ASYNC);
  await api.invoke(run("poke late"), ASYNC);
  const causes = { stream: "ENOENT", timer: "from a timer", exit: "process.exit() was called" };
  for (const [fault, cause] of Object.entries(causes)) {
    const quoted = expect.stringContaining(cause);
    const replies = await Promise.all(
      [run(`peek ${fault}`), run(`poke ${fault}`), run(fault, "faulty")].map((fields) => api.invoke(fields)),
    );
    expect(replies.map(({ body }) => body)).toMatchObject([
      { status: "succeeded", output: quoted },
      { approvals: [{ kind: "unknown_outcome", reason: quoted }], actions: [{ status: "unknown" }] },
      { status: "failed", failure: { code: "graph_error", message: quoted } },
    ]);
  }
  const sound = await Promise.all(
    [run("poke rejection"), run("rejection", "faulty")].map((fields) => api.invoke(fields)),
  );
  expect(sound.map(({ body }) => body)).toMatchObject([
    { status: "succeeded", output: "did without", actions: [{ status: "succeeded" }] },
    { status: "succeeded" },
  ]);
  await eventually(() => expect(api.lines.join()).toMatch(/too late.*awaited late|awaited late.*too late/));
  bystanders.open();
  expect(await api.rested("agent poke late")).toMatchObject({
    actions: [{ status: "succeeded" }],
    warnings: [expect.stringContaining("threw after its call had ended")],
  });
  expect(await api.rested("agent bystander")).toMatchObject({ status: "succeeded", warnings: [] });
});

describe.skipIf(!hasPostgres)("beside other replicas", { timeout: 120_000 }, () => {
  test("a stall past the lease and a tool's time-out costs an answered charge nothing", async () => {
    const service = await deploy({ ...blueprint, env: { REPLICA_TIMEOUT_MS: "2000" } });
    const [api] = await Promise.all([service.spawn(), service.start()]);
    script(service);
    const stalled = "select from synedrix.replicas where stalled_by is not null";
    service.tools.handle(() =>
      eventually(async () => void expect(await service.database.query(stalled)).toHaveLength(1)),
    );
    const charge = api.invoke(run("charge"));
    await service.tools.waitFor(() => true);
    const replies = await Promise.all([charge, api.invoke(run("peek stall"))]);
    expect(replies.map(({ body }) => body)).toMatchObject([
      { status: "succeeded", actions: [{ status: "succeeded" }] },
      { status: "succeeded", output: "ok" },
    ]);
    expect(service.tools.requests).toHaveLength(1);
    expect(await service.database.query("select from synedrix.runs where crashes > 0")).toEqual([]);
  });

  test.for([
    { fault: run("loop", "faulty"), deaths: 1 },
    { fault: run("peek memory"), deaths: 2 },
    { fault: run("kill", "faulty"), deaths: 2 },
  ])("the run $fault.invocation_id is set aside after $deaths, and no other is", async ({ fault, deaths }) => {
    const env = { REPLICA_TIMEOUT_MS: "1000", MAX_STALL_MS: "3000", NODE_OPTIONS: "--max-old-space-size=256" };
    const service = await deploy({ ...blueprint, env });
    const bystanders = script(service);
    const innocents = [run("bystander"), run("bystander", "bystander")];
    let replica = await service.spawn();
    for (const innocent of innocents) await replica.invoke(innocent, ASYNC);
    await eventually(() => expect(service.model.requests).toHaveLength(2));
    await replica.invoke(fault, ASYNC);
    for (let death = 1; death <= deaths; death += 1) {
      await replica.exited;
      if (death < deaths) replica = await service.spawn();
    }
    const last = await service.spawn();
    // Only a blocked event loop shows that the run's code was the cause. After any other death, a person is asked.
    const { approvals } = await last.rested(fault);
    if (deaths === 1) expect(approvals).toEqual([]);
    for (const approval of approvals) await last.decide(approval, { decision: "reject" });
    expect((await last.rested(fault)).failure).toMatchObject({
      code: "recovery_exhausted",
      message: expect.stringContaining("own code"),
      retryable: false,
    });
    bystanders.open();
    for (const innocent of innocents) expect((await last.rested(innocent)).status).toBe("succeeded");
  });

  test("a sound run whose replica is twice killed from outside, during its own code, asks and then goes on", async () => {
    const patient = graphFile(
      `return row(["work", async () => ({ log: [await (await fetch(process.env.TOOL_URL)).text()] })]);`,
    );
    const { agents, files } = graphAgents([], { patient });
    const service = await deploy({ registry: { agents }, files, env: { REPLICA_TIMEOUT_MS: "1000" } });
    service.tools.handle(() => new Promise(() => {}));
    const sound = run("sound", "patient");
    for (const tries of [1, 2]) {
      const replica = await service.spawn();
      await replica.invoke(sound, ASYNC);
      await eventually(() => expect(service.tools.requests).toHaveLength(tries));
      await replica.kill();
    }
    service.tools.handle(() => undefined);
    const last = await service.spawn();
    const { approvals } = await last.rested(sound);
    expect([approvals.map(({ kind }) => kind), service.tools.requests.length]).toEqual([["after_crash"], 2]);
    expect((await last.decide(approvals[0])).body.status).toBe("succeeded");
  });
});
