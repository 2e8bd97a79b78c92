import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { shareDeployment } from "../support/deployment.ts";
import {
  EXAMPLES,
  examplesIn,
  expectRefusalOutsideToolSet,
  expectResumeAfterRestart,
  LARGE,
  refundsAt,
  startRefund,
  TODOS,
} from "../support/graph-judge/package-examples.ts";

const pathOf = (relative: string) => fileURLToPath(new URL(`../../${relative}`, import.meta.url));
const FOLDER = pathOf("examples/packages");
const SMALL = 40;

const shop = shareDeployment(examplesIn(FOLDER));
const start = (agent_id: string, amount: number) => startRefund(shop, shop.api, amount, { agent_id });
const pendingOf = (run: { approvals: { approval_id: string; status: string }[] }) =>
  run.approvals.filter(({ status }) => status === "pending");

async function restart() {
  await shop.api.stop();
  shop.api = await shop.start();
  return shop.api;
}

describe.each(EXAMPLES)("%s", (...example) => {
  test("is refused a tool outside active_tool_set", () => expectRefusalOutsideToolSet(shop, shop.api, example[0]));

  test("pauses, and resumes after a restart with no call repeated", () =>
    expectResumeAfterRestart(shop, shop.api, restart, example));
});

describe("the question of humanInTheLoopMiddleware", () => {
  async function question() {
    const { approvals } = await start("human-in-the-loop", SMALL);
    expect(approvals).toMatchObject([{ kind: "input", value: { actionRequests: [{ name: "refund" }] } }]);
    return approvals[0];
  }
  const edit = (amount: number) => ({ decision: "edit", arguments: { order: "o1", amount } });
  const resolve = (decision: object) => ({ decision: "resolve", value: { decisions: [decision] } });
  const editedAction = { name: "refund", args: { order: "o1", amount: 7 } };

  test.each([
    ["approve", { decision: "approve" }, [SMALL]],
    ["edit", edit(5), [5]],
    ["resolve with its own approve", resolve({ type: "approve" }), [SMALL]],
    ["resolve with its own edit", resolve({ type: "edit", editedAction }), [7]],
    ["resolve with its own reject", resolve({ type: "reject", message: "No." }), []],
  ])("takes %s", async (_, decision, amounts) => {
    const { body } = await shop.api.decide(await question(), decision);
    expect(body).toMatchObject({ status: "succeeded", failure: null });
    expect(refundsAt(shop)).toEqual(amounts.map((amount) => ({ order: "o1", amount })));
  });

  test("takes reject, which cancels the run", async () => {
    const { body } = await shop.api.decide(await question(), { decision: "reject" });
    expect([body.status, refundsAt(shop)]).toEqual(["cancelled", []]);
  });

  test("does not lift the registry's rule for an edited call", async () => {
    const { body } = await shop.api.decide(await question(), edit(LARGE));
    expect(pendingOf(body)).toMatchObject([{ kind: "tool_call", arguments: { amount: LARGE } }]);
    expect(refundsAt(shop)).toEqual([]);
  });

  test("refuses a value of the wrong shape with 422, and can still be answered", async () => {
    const approval = await question();
    const decisions = [[], [{ type: "maybe" }], [{ type: "edit" }], [{ type: "approve" }, { type: "approve" }]];
    for (const value of ["yes", { type: "approve" }, ...decisions.map((list) => ({ decisions: list }))]) {
      const { status, body } = await shop.api.decide(approval, { decision: "resolve", value });
      expect([value, status, body.code]).toEqual([value, 422, "decision_invalid"]);
    }
    expect((await shop.api.decide(approval)).body.status).toBe("succeeded");
    expect(refundsAt(shop)).toHaveLength(1);
  });
});

test.each([
  ["todo-list", { answer: expect.stringContaining(`refunded ${LARGE}`), todos: TODOS }, 4],
  ["structured-output", { order: "o1", refunded: LARGE }, 3],
])("%s uses its own tool and a gated one", async (agent, output, modelCalls) => {
  const paused = await start(agent, LARGE);
  expect(paused).toMatchObject({ failure: null, approvals: [{ kind: "tool_call", tool: "refund" }] });
  const { body } = await shop.api.decide(paused.approvals[0]);
  expect(body).toMatchObject({ status: "succeeded", output, warnings: [] });
  expect([shop.model.requests.length, refundsAt(shop).length]).toEqual([modelCalls, 1]);
});

test("the examples pass the type checker", async () => {
  const command = [pathOf("node_modules/typescript/bin/tsc"), "-p", FOLDER];
  const { stdout } = await promisify(execFile)(process.execPath, command).catch((error) => ({
    stdout: error.stdout || error,
  }));
  expect(stdout).toBe("");
}, 180_000);
