import { describe, expect, onTestFinished, test } from "vitest";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { respond } from "../support/loopback.ts";
import { startMcpServer } from "../support/mcp-server.ts";

const service = shareDeployment({ registry: { agents: { agent: iterativeAgent() } } });
const RESOLVE = { decision: "resolve", value: "receipt 7" };
const REJECT = { decision: "reject", comment: "not today" };

async function declare(pay: object, scope = ["pay"]) {
  service.writeRegistry({ tools: { pay }, agents: { agent: iterativeAgent(scope) } });
  await service.api.reload();
}

async function pause(kind: string) {
  service.model.script(callsInTurn([["pay"]]));
  const { approvals } = (await service.api.invoke({ active_tool_set: ["pay"] })).body;
  expect(approvals).toMatchObject([{ kind }]);
  return approvals[0];
}

describe("with the tool's MCP server down", () => {
  test.each([
    ["unknown_outcome", RESOLVE, "succeeded", "receipt 7"],
    ["unknown_outcome", REJECT, "unknown", "not today"],
    ["unknown_outcome", { decision: "approve" }, "unknown", "Whether it took effect is unknown"],
    ["tool_call", REJECT, "rejected", "not today"],
  ])("%s and %j leave the action %s", async (kind, decision, status, told) => {
    const server = await startMcpServer("modern", [{ name: "pay" }]);
    onTestFinished(server.close);
    let isDown = false;
    server.state.intercept = (method, response) => {
      isDown ||= method === "tools/call";
      if (isDown) respond(response, { status: 502 });
      return isDown;
    };
    await declare({ kind: "mcp", url: server.url, approval: kind === "tool_call" ? "always" : "never" });
    const approval = await pause(kind);
    isDown = true;
    const { body } = await service.api.decide(approval, decision);
    expect(body).toMatchObject({ output: expect.stringContaining(told), actions: [{ status }] });
    expect(server.calls).toHaveLength(kind === "tool_call" ? 0 : 1);
  });
});

test("a call that a reviewer vouches for has succeeded, though its tool has left the scope", async () => {
  await declare(httpTool("pay"));
  service.tools.handle(() => ({ status: 502 }));
  const approval = await pause("unknown_outcome");
  await declare(httpTool("pay"), []);
  const { body } = await service.api.decide(approval, RESOLVE);
  expect(body).toMatchObject({ output: "done: receipt 7", actions: [{ status: "succeeded" }] });
});
