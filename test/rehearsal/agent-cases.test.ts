import { join } from "node:path";
import { expect, test } from "vitest";
import { subAgentsOf } from "../../src/definitions/agent.ts";
import { loadRegistry } from "../../src/registry/load.ts";
import { findCaseFiles, loadCases } from "../../src/rehearsal/cases/load.ts";
import { PACKAGED_GRAPHS_DIR } from "../../src/settings/load.ts";
import { command } from "../support/command.ts";
import { SAVED_FORMS, scratchFolder } from "../support/scratch-folder.ts";

const STAGE_TIMEOUT_MS = 200_000;
const REGISTRY = `
models: { default: [{ base_url: "", model: any }] }
tools: { pay: { kind: http, url: "", description: Pay., approval: { when: args.amount > 5 } } }
agents: { agent: { execution_pattern: iterative, decision_scope: { tools: [pay] } } }
`;

test("every shipped agent has cases, and they pass with nothing set up", { timeout: STAGE_TIMEOUT_MS }, async () => {
  const { code, json } = await command(["test", "--json"], { cwd: scratchFolder() });
  expect(json.cases.flatMap(({ faults }: { faults: unknown[] }) => faults)).toEqual([]);
  expect(code).toBe(0);
  const { agents } = loadRegistry(PACKAGED_GRAPHS_DIR, {});
  const below = [...agents.values()].flatMap(subAgentsOf);
  const tested = new Set(json.cases.map(({ agent_id }: { agent_id: string }) => agent_id));
  expect(tested).toEqual(new Set([...agents.keys()].filter((id) => !below.includes(id))));
});

test("init's cases pass, and each way of failing names its line", { timeout: STAGE_TIMEOUT_MS }, async () => {
  const cwd = scratchFolder({
    "graphs/.keep": "",
    "more.test.yaml": `x-base: &base { agent_id: account-cleaner, input: Go., active_tool_set: [delete_accounts] }
x-call: &call { calls: [{ tool: delete_accounts, arguments: { ids: [a, b, c, d, e, f] } }] }
cases:
  - { <<: *base, name: output, model_replies: { account-cleaner: [Hi.] }, expect: { status: succeeded, output: Bye. } }
  - { <<: *base, name: no reply, expect: { status: failed } }
  - { <<: *base, name: no decision, model_replies: { account-cleaner: [*call] }, expect: { status: succeeded } }
  - { <<: *base, name: no result, model_replies: { account-cleaner: [*call] }, decisions: [approve], expect: { status: failed } }
  - { <<: *base, name: bad edit, model_replies: { account-cleaner: [*call] }, decisions: [{ decision: edit, arguments: {} }], expect: { status: failed } }
  - { <<: *base, name: approvals, model_replies: { account-cleaner: [*call] }, expect: { status: awaiting_approval, approvals: [] } }
  - name: unused
    <<: *base
    model_replies:
      account-cleaner:
        - { sees: Stop., answer: Hi. }
        - Again.
    tool_replies: { delete_accounts: [done] }
    decisions: [approve]
    expect: { status: succeeded }
  - { <<: *base, name: refused, approval_requirements: [{ node: none }], expect: { status: succeeded } }
  - { <<: *base, name: problem, approval_requirements: [{ node: none }], expect: { problem: invalid_request } }
`,
  });
  await command(["init"], { cwd });
  const { code, out } = await command(["test", "graphs", "more.test.yaml"], { cwd });
  for (const fault of [
    /:4: expect.output differs\n +expected "Bye."\n +but got "Hi."/,
    /:5: model_replies has no reply 1 for account-cleaner/,
    /:6: expect.status differs[^:]*no decision is left for delete_accounts/,
    /:7: tool_replies has no reply 1 for delete_accounts/,
    /:8: the decision is refused: arguments/,
    /:9: expect.approvals\[0\] differs\n +expected nothing/,
    /:14: .*the model was not sent "Stop."/,
    /:15: model_replies.account-cleaner\[1\] was never used/,
    /:16: tool_replies.delete_accounts\[0\] was never used/,
    /:17: decisions\[0\] was never used/,
    /:19: the invocation is refused \(invalid_request\)/,
  ])
    expect(out).toMatch(fault);
  expect(out).toContain("4 passed, 8 failed.");
  expect(code).toBe(1);
});

const CASE = "cases:\n  - name: café\n    agent_id: agent\n    input: Go.\n    expect: { status: succeeded }\n";

test.each([
  ["", "a.test.yaml: holds no cases"],
  ["- name: x", "a.test.yaml:1: must be a map"],
  ["cases: [", "is not valid YAML"],
  [CASE.replace("expect", "expects"), 'a.test.yaml:5: cases[0].expects: is not a known key (did you mean "expect"?)'],
  [CASE.replace(": agent", ": agnet"), 'a.test.yaml:3: cases[0].agent_id: there is no agent "agnet"'],
  [CASE.replace("    input: Go.\n", ""), "a.test.yaml:2: cases[0].input: is required"],
  [CASE.replace("status: succeeded", "output: x"), "exactly one of status, problem"],
  [`${CASE}    active_tool_set: [pays]`, 'a.test.yaml:6: cases[0].active_tool_set[0]: there is no tool "pays"'],
  [`${CASE}    model_replies: { agent: [{ answer: a, fails: model_unavailable }] }`, "exactly one of answer"],
])("the case file %j is refused", async (text, fault) => {
  const cwd = scratchFolder({ "graphs/registry.yaml": REGISTRY, "graphs/a.test.yaml": text });
  expect(await command(["test"], { cwd })).toMatchObject({ code: 1, err: expect.stringContaining(fault) });
});

test("having no case to run is no success", async () => {
  expect((await command(["test"], { cwd: scratchFolder({ "graphs/registry.yaml": REGISTRY }) })).code).toBe(1);
  expect((await command(["test", "--name", "no such"], { cwd: scratchFolder() })).code).toBe(2);
});

test.each(SAVED_FORMS)("a case file is read when saved with %s", (_, save) => {
  const cwd = scratchFolder({ "graphs/registry.yaml": REGISTRY, "graphs/a.test.yaml": save(CASE) });
  const registry = loadRegistry(join(cwd, "graphs"), {});
  expect(loadCases(findCaseFiles(cwd), registry, cwd)).toMatchObject([{ name: "café" }]);
});
