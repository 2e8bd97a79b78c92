import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { ASYNC } from "../support/api.ts";
import { command } from "../support/command.ts";
import { type Blueprint, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import type { ModelScript } from "../support/model-server.ts";

/** For a machine that is very busy. */
const TIMEOUT_MS = 900_000;

type Turn = [name: string, args?: unknown][];
type Verdict = { invocation_id: string; verdict: string; reason: string; differences: { kind: string }[] };

/** Each input says which calls the model is to make, turn by turn. */
const obedient: ModelScript = ({ input, turn, toolResults, system }) => {
  if (system === "Vote.") return JSON.stringify({ vote: "yes", reason: randomUUID() });
  if (input === "break") return { status: 400, body: { error: { message: "no" } } };
  const calls = (JSON.parse(input) as Turn[])[turn]?.map(([name, args = {}]) => ({ name, arguments: args }));
  return calls ? { calls } : `done: ${toolResults.join(" | ")}`;
};
const doing = (...turns: Turn[]) => JSON.stringify(turns);
const pay = (amount: number): Turn[number] => ["pay", { amount }];
const gated = (over: number, more = {}) => httpTool("pay", { approval: { count: "args.amount", over, ...more } });

function replayer(service: ReturnType<typeof shareDeployment>) {
  return async (registry: Blueprint["registry"], ...args: string[]) => {
    service.writeRegistry(registry);
    const requests = () => [service.model.requests.length, service.tools.requests.length];
    const before = requests();
    const outside = { EVENTS_URL: `${service.tools.url}/events`, OTEL_EXPORTER_OTLP_ENDPOINT: service.tools.url };
    const env = { ...service.env, ...outside, SYNEDRIX_URL: service.api.url };
    const { code, json, err } = await command(["replay", "--json", ...args], { cwd: service.folder, env });
    expect(err).toBe("");
    expect(requests()).toEqual(before);
    const summaryOf = (run: Verdict) => run.reason ?? (run.differences.map(({ kind }) => kind).join() || "same");
    const runs = Object.fromEntries(json.runs.map((run: Verdict) => [run.invocation_id, summaryOf(run)]));
    return { code, json, runs };
  };
}

const registry = {
  tools: {
    pay: gated(90),
    lookup: httpTool("lookup", { effect: "read" }),
    flaky: httpTool("flaky"),
    refund: httpTool("refund", { approval: { count: "args.amount", over: 10, window_ms: 3_600_000 } }),
  },
  agents: {
    payer: iterativeAgent(["pay"]),
    refunder: iterativeAgent(["refund"]),
    agent: iterativeAgent(["pay", "lookup", "flaky"], { redact: ["card-\\d+"], memory_profile: { long_term: true } }),
    hasty: iterativeAgent(["pay"], { approval_ttl_ms: 1 }),
    boss: { execution_pattern: "hierarchical", workers: ["agent"], decision_scope: { delegable: ["pay", "lookup"] } },
    panel: { execution_pattern: "consensus", voters: ["voter", "voter", "voter"] },
    voter: iterativeAgent([], { prompt: "Vote." }),
  },
};
const changed = (tools: object, agents: object = {}) => ({
  tools: { ...registry.tools, ...tools },
  agents: { ...registry.agents, ...agents },
});

const service = shareDeployment({ registry });
const replay = replayer(service);
const active_tool_set = ["pay", "lookup", "flaky", "refund", "remember", "recall"];

async function record(invocation_id: string, input: string, fields = {}, ...decisions: object[]) {
  service.model.script(obedient);
  let { body } = await service.api.invoke({ invocation_id, input, active_tool_set, ...fields });
  for (const decision of decisions) ({ body } = await service.api.decide(body.approvals[0], decision));
  return body;
}

test(
  "100 runs replay the same, and a lower threshold marks exactly those that it would have stopped",
  async () => {
    const amounts = Array.from({ length: 100 }, (_, index) => index + 1);
    for (const n of amounts)
      await record(`pay-${n}`, doing([pay(n)]), { agent_id: "payer" }, ...(n > 90 ? [{ decision: "approve" }] : []));
    const unchanged = await replay(registry, "--agent", "payer");
    expect(unchanged).toMatchObject({ code: 0, json: { same: 100, differs: 0, not_replayable: 0 } });

    const lowered = await replay(changed({ pay: gated(70) }), "--agent", "payer", "--since", "1d");
    const expected = amounts.map((n) => [`pay-${n}`, n > 70 && n <= 90 ? "newly_gated" : "same"]);
    expect(lowered.runs).toEqual(Object.fromEntries(expected));
    expect(lowered.code).toBe(1);
  },
  TIMEOUT_MS,
);

describe("runs of every kind", () => {
  const same = ["edited", "rejected", "refused", "waiting", "left", "expired", "failed", "limited", "resolved"];
  same.push("output", "turn-1", "turn-2", "workers", "votes", "remembers", "recalls", "window-1", "window-2");

  async function recordReplayable() {
    service.tools.handle(({ path }) => (path === "/flaky" ? { status: 500 } : { body: { id: randomUUID() } }));
    await record("edited", doing([pay(95)]), {}, { decision: "edit", arguments: { amount: 5 } });
    await record("rejected", doing([pay(95), ["lookup"]]), {}, { decision: "reject", comment: "Too much." });
    await record("refused", doing([["refund", { amount: 1 }]]));
    await record("waiting", doing([pay(95)]));
    await service.api.cancel(await record("left", doing([pay(95)])));
    await record("expired", doing([pay(95)]), { agent_id: "hasty" });
    await expect.poll(async () => (await service.api.read("expired")).status, { timeout: 50_000 }).toBe("succeeded");
    await record("failed", "break");
    await record("limited", doing([["lookup"]], [pay(1)]), { limits: { max_steps: 1 } });
    await record("resolved", doing([["flaky"]]), {}, { decision: "approve" }, { decision: "resolve", value: "sent" });
    await record("output", doing(), { approval_requirements: [{ output: true }] }, { decision: "edit", value: "Hi." });
    await record("turn-1", doing([["lookup"]]), { thread_id: "thread" });
    await record("turn-2", doing([pay(1)]), { thread_id: "thread" });
    const tasks = [1, 2].map((n): Turn[number] => [
      "delegate_to_agent",
      { task: doing([["lookup", { n }]], [pay(n)]) },
    ]);
    await record("workers", doing(tasks), { agent_id: "boss", execution_pattern: "hierarchical" });
    await record("votes", "Well?", { agent_id: "panel", execution_pattern: "consensus" });
    await record("remembers", doing([["remember", { text: "Tea at four." }]]));
    await record("recalls", doing([["recall"]]));
    await record("window-1", doing([["refund", { amount: 6 }]]), { agent_id: "refunder" });
    await record("window-2", doing([["refund", { amount: 6 }]]), { agent_id: "refunder" }, { decision: "approve" });
  }

  test(
    "replay the same while the registry is, whichever are chosen",
    async () => {
      await recordReplayable();
      // Without the first turn and the first refund, which the others build on.
      const chosen = same.filter((id) => !["turn-1", "window-1", "remembers"].includes(id));
      const { runs, json } = await replay(registry, ...chosen);
      expect(runs, JSON.stringify(json.runs)).toEqual(Object.fromEntries(chosen.map((id) => [id, "same"])));
    },
    TIMEOUT_MS,
  );

  test(
    "show each kind of change",
    async () => {
      await record("two-steps", doing([pay(1)]), { agent_id: "payer" });
      const { runs } = await replay(
        changed(
          {
            pay: gated(1000),
            refund: httpTool("refund", { approval: { count: "args.amount", over: 12, window_ms: 3_600_000 } }),
            lookup: httpTool("lookup", { effect: "read", parameters: { type: "object", required: ["n"] } }),
          },
          {
            voter: iterativeAgent([], { prompt: "Vote well." }),
            payer: iterativeAgent(["pay"], { limits: { max_steps: 1 } }),
            hasty: iterativeAgent([]),
            boss: iterativeAgent([]),
          },
        ),
        ...same,
        "two-steps",
      );
      expect(runs).toMatchObject({
        waiting: "prompt_changed,no_longer_gated,off_record",
        edited: "prompt_changed,no_longer_gated,off_record",
        expired: "prompt_changed,newly_refused,off_record",
        votes: "prompt_changed",
        "two-steps": "limit_hit",
        workers: "invocation_refused",
        "turn-1": "prompt_changed,newly_refused,off_record",
        "turn-2": expect.stringContaining('builds on "turn-1"'),
        "window-1": "same",
        "window-2": "no_longer_gated",
      });
    },
    TIMEOUT_MS,
  );

  test(
    "are listed with the reason where the record is not enough",
    async () => {
      await record("masked", doing([["lookup", { card: "card-4242" }]]));
      await record("erased", doing());
      await service.api.send("DELETE", "/v1/invocations/erased");
      const { items } = await service.api.read("turn-1", "/checkpoints");
      await record("fork", "", { from: { invocation_id: "turn-1", checkpoint_id: items[0].checkpoint_id } });
      service.model.script(({ closed }) => closed.then(() => "late"));
      for (const invocation_id of ["stopped", "running"]) {
        const asked = service.model.nextRequest();
        await service.api.invoke({ invocation_id }, ASYNC);
        await asked;
      }
      await service.api.cancel("stopped");

      const { code, runs } = await replay(registry, "masked", "erased", "fork", "stopped", "running");
      await service.api.cancel("running");
      expect(runs).toEqual({
        masked: expect.stringContaining("masked"),
        erased: expect.stringContaining("erased"),
        fork: expect.stringContaining("fork"),
        stopped: expect.stringContaining("cancelled in mid-step"),
        running: expect.stringContaining("still running"),
      });
      expect(code).toBe(4);
    },
    TIMEOUT_MS,
  );
});

test.each([
  [["--since", "last week"], 2, "7d"],
  [["--since", "2026-02-31"], 2, "7d"],
  [["--status", "done"], 2, "succeeded"],
  [["--limit", "0"], 2, "whole number"],
  [["pay-1", "--agent", "payer"], 2, "not both"],
  [["vanished"], 3, "vanished"],
  [["--agent", "nobody"], 4, "No recorded run fits"],
  [["--since", "2999-01-01"], 4, "No recorded run fits"],
])("replay %j exits with %i", async (args, code, words) => {
  const result = await command(["replay", ...args], { cwd: service.folder, env: { SYNEDRIX_URL: service.api.url } });
  expect(result.code).toBe(code);
  expect(result.out + result.err).toContain(words);
});
