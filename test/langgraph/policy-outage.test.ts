import { afterAll, expect, test } from "vitest";
import { ASYNC } from "../support/api.ts";
import { httpTool, shareDeployment } from "../support/deployment.ts";
import { graphAgents, graphFile } from "../support/graph-files.ts";
import { allow, startPolicyServer } from "../support/policy-server.ts";

const policy = await startPolicyServer();
afterAll(policy.close);
const { agents, files } = graphAgents(["refund"], {
  agent: graphFile(`
    const refunds = (turn) => Promise.all([1, 2].map((order) => use("refund", { turn, order, id: crypto.randomUUID() })));
    return row(["first", async () => ({ log: await refunds(1) })], ["second", async () => ({ log: await refunds(2) })]);`),
});
const service = shareDeployment({
  registry: { tools: { refund: httpTool("refund") }, agents },
  files,
  env: policy.env,
});

test("the waits for the policy server double though each try makes new calls, and start again after a verdict", async () => {
  const triesWithoutVerdict: Record<number, number> = { 1: 3, 2: 1 };
  policy.answer(({ resource }) => {
    const { turn } = resource.properties.arguments;
    const asked = policy.evaluations.filter((one) => one.resource.properties.arguments.turn === turn);
    return asked.length <= 2 * triesWithoutVerdict[turn] ? { status: 503 } : allow();
  });
  const { body } = await service.api.invoke({ active_tool_set: ["refund"] }, ASYNC);
  expect((await service.api.rested(body)).status).toBe("succeeded");
  expect(service.tools.requests.map((request) => request.body.turn)).toEqual([1, 1, 2, 2]);

  // Each wait is chosen after its call's `policy.evaluated`, and before the `invocation.waiting` that names it.
  const { items } = await service.api.read(body, "/events?limit=200");
  const ofType = (wanted: string) => items.filter(({ type }: { type: string }) => type === wanted);
  const longestWaits = [1000, 2000, 4000, 1000];
  expect(ofType("invocation.waiting")).toHaveLength(longestWaits.length);
  for (const [index, { time, data }] of ofType("invocation.waiting").entries()) {
    const [{ call_id, retry_at }] = data.waiting;
    const asked = ofType("policy.evaluated").find((event: typeof items) => event.data.call_id === call_id);
    expect(Date.parse(retry_at) - Date.parse(asked.time)).toBeGreaterThanOrEqual(longestWaits[index] / 2);
    expect(Date.parse(retry_at) - Date.parse(time)).toBeLessThanOrEqual(longestWaits[index]);
  }
});
