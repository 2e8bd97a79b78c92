import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { callsInTurn, shareDeployment } from "../support/deployment.ts";
import type { ModelScript } from "../support/model-server.ts";

const pathOf = (relative: string) => fileURLToPath(new URL(`../../${relative}`, import.meta.url));
const json = JSON.stringify;

describe("examples/graphs", () => {
  const folder = pathOf("examples/graphs");
  // Copied, so that they run where there is no node_modules. Their registry.yaml takes the place of the test's.
  const files = Object.fromEntries(
    readdirSync(folder).map((name) => [name, readFileSync(`${folder}/${name}`, "utf8")]),
  );
  const service = shareDeployment({ registry: { agents: {} }, files });

  test.each<[string, ModelScript, unknown]>([
    [
      "prompt-chaining",
      ({ input }) => (input.includes("JSON") ? json({ facts: ["opens at 9"] }) : `News: ${input.split("\n")[1]}`),
      "News: opens at 9",
    ],
    [
      "parallelization",
      ({ input }) =>
        input.startsWith("Say") ? input.split("\n").slice(2).join() : input.includes("risks") ? "r" : "c",
      { risks: "r", costs: "c", advice: "Risks: r,Costs: c" },
    ],
    [
      "routing",
      ({ system }) => (system.includes("JSON") ? json({ desk: "technical" }) : system),
      "You help with faults. Give numbered steps.",
    ],
    [
      "orchestrator-worker",
      ({ input }) => (input.includes("JSON") ? json({ headings: ["A", "B"] }) : `on ${input.at(-1)}`),
      "## A\non A\n\n## B\non B",
    ],
    [
      "evaluator-optimizer",
      ({ input }) => {
        if (input.includes("JSON")) return json({ accepted: input.endsWith("short"), feedback: "Cut it." });
        return input.includes("Cut it.") ? "short" : "long";
      },
      "short",
    ],
    ["tool-calling-agent", callsInTurn([["days_between", { from: "2024-02-01", to: "2024-03-01" }]]), "done: 29"],
  ])("%s runs, twice in a thread", async (agent_id, script, output) => {
    service.model.script(script);
    for (const input of ["First.", "Second."]) {
      const { body } = await service.api.invoke({
        agent_id,
        input,
        thread_id: agent_id,
        active_tool_set: ["days_between"],
      });
      expect([body.failure, body.output]).toEqual([null, output]);
    }
  });

  test("they pass the type checker", async () => {
    const command = [pathOf("node_modules/typescript/bin/tsc"), "-p", folder];
    const { stdout } = await promisify(execFile)(process.execPath, command).catch((error) => ({
      stdout: error.stdout || error,
    }));
    expect(stdout).toBe("");
  }, 180_000);
});

describe("the shipped agents", () => {
  const service = shareDeployment({
    registry: { agents: {} },
    env: ({ MODEL_URL }) => ({ GRAPHS_DIR: pathOf("graphs"), VLLM_BASE_URL: MODEL_URL }),
  });
  const run = async (agent_id: string, execution_pattern: string, script: ModelScript) => {
    service.model.script(script);
    return (await service.api.invoke({ agent_id, execution_pattern, active_tool_set: ["calculator"] })).body;
  };
  const calculates = callsInTurn([["calculator", { expression: "3 * 4" }]]);

  test("calculator", async () => {
    expect((await run("calculator", "iterative", calculates)).output).toBe("done: 12");
  });

  test("release-notes, whose prompts name each member of the JSON that they are sent", async () => {
    const body = await run("release-notes", "reflect-and-revise", ({ system, input }) => {
      if (system.includes('"approved"')) return json({ approved: input.includes("second"), feedback: "Again." });
      return input.includes("Again.") ? "second" : "first";
    });
    expect(body.output).toBe("second");
    for (const { system, input } of service.model.requests.slice(1)) {
      for (const member of Object.keys(JSON.parse(input))) expect(system).toContain(`"${member}"`);
    }
  });

  test("incident-triage", async () => {
    const body = await run("incident-triage", "consensus", ({ system }) =>
      json({ vote: system.includes("security") ? "ignore" : "page", reason: "Because." }),
    );
    expect(body.output).toMatchObject({ decision: "page", tally: { page: 2, ignore: 1 } });
  });

  test("quote-desk", async () => {
    const desk = callsInTurn(
      [["delegate_to_quote-pricer", { task: "3 at 4" }]],
      [["delegate_to_quote-writer", { task: "12" }]],
    );
    const body = await run("quote-desk", "hierarchical", (asked) => {
      if (asked.system.startsWith("You run")) return desk(asked);
      return asked.system.startsWith("You price") ? calculates(asked) : `That is ${asked.input}.`;
    });
    expect(body.output).toBe("done: done: 12 | That is 12.");
  });
});
