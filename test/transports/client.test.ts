import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { Client, ConnectionError, type Invocation, RefusedError } from "../../src/index.ts";
import { collect } from "../../src/rehearsal/replay/record.ts";
import { invocation } from "../support/api.ts";
import { ACCEPTED, addressOf, callbackTool, PUBLIC_URL } from "../support/callbacks.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { refusingUrl } from "../support/loopback.ts";

const service = shareDeployment({
  registry: {
    tools: { pay: httpTool("pay", { approval: "always" }), job: callbackTool("job") },
    agents: { agent: iterativeAgent(["pay", "job"]) },
  },
  env: { PUBLIC_URL },
});
const request = (fields = {}) => invocation(fields) as Invocation;

test("the client has every route of the API", async () => {
  const asked: string[] = [];
  const client = new Client({
    url: `${service.api.url}/`,
    fetch(url, init) {
      asked.push(`${init?.method} ${new URL(String(url)).pathname}`);
      return fetch(url, init);
    },
  });
  service.model.script(callsInTurn([["pay"]]));
  const id = "a/b?c#d é";
  const paused = await client.invoke(request({ invocation_id: id, active_tool_set: ["pay"] }));
  const [approval] = await collect(client.listApprovals({ status: "pending" }));
  expect(await client.getApproval(approval.approval_id)).toMatchObject(paused.approvals[0]);
  await client.decide(approval.approval_id, { decision: "approve" }, { waitSeconds: 0 });
  const ended = await client.wait(id);
  expect(ended.status).toBe("succeeded");
  expect(await client.cancel(id)).toEqual(ended);
  expect(await collect(client.listInvocations({ agent_id: "agent" }))).toEqual([ended]);
  expect((await collect(client.listEvents(id))).at(-1)?.hash).toBe(ended.audit_head);
  const [checkpoint] = await collect(client.listCheckpoints(id));
  expect(await client.getCheckpoint(id, checkpoint.checkpoint_id)).toMatchObject(checkpoint);
  const [toolCall] = await collect(client.listToolCalls(id));
  expect(await client.getToolCall(id, toolCall.call_id)).toMatchObject(toolCall);
  const [modelCall] = await collect(client.listModelCalls(id));
  expect(await client.getModelCall(id, modelCall.id)).toMatchObject(modelCall);
  expect(await collect(client.listDeliveries(id))).toEqual([]);
  await expect(client.retryDelivery(id, "none")).rejects.toMatchObject({ code: "not_found" });
  await expect(client.callBack("none", { status: "failed", result: null })).rejects.toMatchObject({
    code: "not_found",
  });
  expect(await client.publicKeys()).toEqual({ keys: [] });
  await expect(client.getAttachment(id, "0")).rejects.toMatchObject({ code: "not_found" });
  expect((await client.checkAudit(id)).head).toBe((await client.exportAudit(id)).head);
  expect(await client.getAgent("agent")).toMatchObject((await collect(client.listAgents()))[0]);
  const stop = await client.createStop({ tool: "pay", reason: "A drill." });
  expect(await collect(client.listStops())).toEqual([stop]);
  await client.liftStop(stop.stop_id);
  await Promise.all([collect(client.listUsage()), collect(client.listActions()), collect(client.listBudgets())]);
  expect((await client.eraseInvocation(id)).erased).toBe(1);
  await Promise.allSettled([client.eraseSubject("nobody"), client.eraseThread("none")]);
  await Promise.all([client.whoami(), client.health(), client.readiness(), client.metrics(), client.openapi()]);

  const { paths } = parse(readFileSync(new URL("../../openapi.yaml", import.meta.url), "utf8"));
  const routes = Object.keys(paths).flatMap((path) => Object.keys(paths[path]).map((method) => `${method} ${path}`));
  const wasAsked = (route: string) =>
    asked.some((one) => RegExp(`^${route.replace(/{\w+}/g, "[^/]+")}$`, "i").test(one));
  expect(routes.filter((route) => !wasAsked(route) && !/mcp|a2a|well-known|console/.test(route))).toEqual([]);
});

test("a tool's result goes to the client's service, whatever host its address names", async () => {
  const client = new Client({ url: service.api.url });
  service.model.script(callsInTurn([["job"]]));
  service.tools.handle(() => ACCEPTED);
  const { invocation_id } = await client.invoke(request({ active_tool_set: ["job"] }), { waitSeconds: 0 });
  await client.callBack(addressOf(await service.tools.waitFor(({ path }) => path === "/job")), {
    status: "succeeded",
    result: "built",
  });
  expect((await client.wait(invocation_id)).output).toBe("done: built");
});

test("a list goes on over its pages", async () => {
  const url = service.api.url;
  const client = new Client({
    url,
    fetch: (to, init) => fetch(`${to}${`${to}`.includes("?") ? "&" : "?"}limit=2`, init),
  });
  const { invocation_id: id } = await client.invoke(request());
  expect(await collect(client.listEvents(id))).toEqual((await service.api.read(id, "/events")).items);
});

test("a stream that keeps breaking gives each event once", async () => {
  const { body } = await service.api.invoke();
  const { items } = await service.api.read(body, "/events");
  const client = new Client({
    url: service.api.url,
    async fetch(url, init) {
      const response = await fetch(url, init);
      // The opening comment, two events, and half of a third.
      const frames = (await response.text()).split("\n\n");
      return new Response(`${frames.slice(0, 3).join("\n\n")}\n\n${frames[3]?.slice(0, 20)}`, response);
    },
  });
  expect((await collect(client.stream(body.invocation_id))).map(({ data }) => data)).toEqual(items);
  const whole = new Client({ url: service.api.url });
  expect(await collect(whole.stream(body.invocation_id, { after: items.length }))).toEqual([]);
  const withTokens = await collect(whole.stream(body.invocation_id, { include: ["tokens"] }));
  expect(withTokens).toContainEqual({ kind: "tokens", data: expect.objectContaining({ text: "ok" }) });
});

test("errors are typed, and an abort is the caller's own", async () => {
  const client = new Client({ url: service.api.url });
  const refusal = await client.invoke(request({ execution_pattern: "consensus" })).catch((error) => error);
  expect(refusal).toBeInstanceOf(RefusedError);
  expect(refusal).toMatchObject({ status: 422, code: "pattern_mismatch", errors: [{ path: "execution_pattern" }] });
  await expect(client.wait("vanished")).rejects.toMatchObject({ code: "not_found" });
  await expect(collect(client.stream("vanished"))).rejects.toMatchObject({ code: "not_found" });
  await expect(new Client({ url: await refusingUrl() }).health()).rejects.toBeInstanceOf(ConnectionError);
  const reason = new Error("enough");
  await expect(client.wait("any", { signal: AbortSignal.abort(reason) })).rejects.toBe(reason);
});
