import { randomUUID } from "node:crypto";
import { beforeAll, describe, expect, test } from "vitest";
import { type Api, ASYNC } from "../support/api.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { latch, silence } from "../support/latch.ts";
import { hasPostgres } from "../support/postgres.ts";

describe.skipIf(!hasPostgres)("on two replicas", () => {
  const service = shareDeployment({
    registry: {
      tools: { pay: httpTool("pay", { approval: "always" }), send: httpTool("send") },
      agents: { agent: iterativeAgent(["pay", "send"]) },
    },
  });
  const active_tool_set = ["pay", "send"];
  let other: Api;
  beforeAll(async () => {
    other = await service.start();
  });
  const race = <Result>(count: number, act: (api: Api, index: number) => Promise<Result>) =>
    Promise.all(Array.from({ length: count }, (_, index) => act(index % 2 ? other : service.api, index)));
  const countOf = async (run: { invocation_id: string }, wanted: string) =>
    (await other.read(run, "/events")).items.filter(({ type }) => type === wanted).length;

  async function pause(calls = 1) {
    service.model.script(callsInTurn(Array.from({ length: calls }, (_, n) => ["pay", { n }])));
    return (await service.api.invoke({ active_tool_set })).body;
  }

  test("twenty different decisions at once have one winner, and only its arguments are sent", async () => {
    const run = await pause();
    const replies = await race(20, (api, n) => api.decide(run.approvals[0], { decision: "edit", arguments: { n } }));
    const winner = replies.findIndex(({ status }) => status === 200);
    expect(replies.toSpliced(winner, 1).map(({ body }) => body.code)).toEqual(Array(19).fill("already_decided"));
    expect(service.tools.requests.map(({ body }) => body)).toEqual([{ n: winner }]);
    expect(await countOf(run, "approval.closed")).toBe(1);
  });

  test("twenty equal decisions at once all get the one outcome", async () => {
    const run = await pause();
    const replies = await race(20, (api) => api.decide(run.approvals[0]));
    const ended = await other.read(run);
    expect(ended.status).toBe("succeeded");
    for (const { body } of replies) expect(body).toEqual(ended);
    expect((await other.decide(run.approvals[0], { decision: "reject" })).status).toBe(409);
    expect(service.tools.requests).toHaveLength(1);
  });

  test.each([2, 12])("the last %i decisions at once resume the run once", async (count) => {
    const run = await pause(count);
    const replies = await race(count, (api, index) => api.decide(run.approvals[index]));
    expect(replies.map(({ status }) => status).sort()).toEqual([200, ...Array(count - 1).fill(202)]);
    expect([service.tools.requests.length, service.model.requests.length]).toEqual([count, 2]);
    expect(await countOf(run, "invocation.started")).toBe(2);
  });

  test("decisions and cancellations at once leave one ending, which tells the truth", async () => {
    const run = await pause();
    await race(8, (api, index) => (index < 4 ? api.decide(run.approvals[0]) : api.cancel(run)));
    const { actions } = await other.read(run);
    const truthful = service.tools.requests.length > 0 ? ["succeeded", "unknown"] : ["failed", "unknown"];
    expect(truthful).toContain(actions[0].status);
    expect(await countOf(run, "invocation.ended")).toBe(1);
    expect(await other.read(run, "/audit")).toMatchObject({ valid: true });
  });

  test("the same invocation six times at once is one run, and another under its id is refused", async () => {
    const invocation_id = randomUUID();
    const replies = await race(6, (api) => api.invoke({ invocation_id }));
    for (const { body } of replies)
      expect(body).toMatchObject({ output: "ok", audit_head: replies[0].body.audit_head });
    expect(service.model.requests).toHaveLength(1);
    expect((await other.invoke({ invocation_id, input: "else" })).body.code).toBe("invocation_conflict");
  });

  test("a thread takes one of several invocations at once, and loses no turn", async () => {
    const answer = latch();
    service.model.script(() => answer.opened.then(() => "ok"));
    const replies = await race(6, (api, index) => api.invoke({ thread_id: "t", input: `${index}` }, ASYNC));
    const winner = replies.findIndex(({ status }) => status === 202);
    expect(replies.toSpliced(winner, 1).map(({ body }) => body.code)).toEqual(Array(5).fill("thread_busy"));
    answer.open();
    await other.rested(replies[winner].body);
    await other.invoke({ thread_id: "t", input: "next" });
    expect(service.model.requests[1].messages.slice(1).map(({ content }) => content)).toEqual([
      `${winner}`,
      "ok",
      "next",
    ]);
  });

  test("a cancellation on one closes the model's socket on the other, answers its caller and frees the thread", async () => {
    service.model.script(silence);
    const [invocation_id, asked] = [randomUUID(), service.model.nextRequest()];
    const caller = service.api.invoke({ invocation_id, thread_id: "c", active_tool_set });
    const request = await asked;
    const { body } = await other.cancel(invocation_id);
    await request.closed;
    expect(body.status).toBe("cancelled");
    expect((await caller).body).toEqual(body);
    service.model.script(() => "ok");
    expect((await other.invoke({ thread_id: "c" })).body.status).toBe("succeeded");
  });

  test.each(["its owner", "the other"])("an action in flight is unknown once cancelled on %s", async (where) => {
    service.model.script(callsInTurn([["send"]], [["send", { again: true }]]));
    service.tools.handle(silence);
    const { body: run } = await service.api.invoke({ active_tool_set }, ASYNC);
    const request = await service.tools.waitFor(() => true);
    const replies = await race(4, () => (where === "its owner" ? service.api : other).cancel(run));
    await request.closed;
    for (const { body } of replies)
      expect(body).toMatchObject({ status: "cancelled", actions: [{ status: "unknown" }] });
    expect(await countOf(run, "invocation.ended")).toBe(1);
    expect(service.model.requests).toHaveLength(1);
  });
});
