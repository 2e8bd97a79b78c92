import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { chromium } from "playwright-core";
import { Webhook } from "standardwebhooks";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { ASYNC, invocation } from "../support/api.ts";
import { callbackTool, waitingFor } from "../support/callbacks.ts";
import { callsInTurn, deploy, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { latch } from "../support/latch.ts";
import { MARKUP, nodeOf, SIGNING_KEY, shippedWorkflows, WEBHOOK_SECRET } from "../support/n8n-workflows.ts";
import { freePort } from "../support/server-process.ts";
import { callerWorkflow, patiently, prepareN8n } from "./n8n-server.ts";
import { prerequisite } from "./peers.ts";

const KEYS = { invoker: "i".repeat(32), approver: "a".repeat(32) };
const [username, password] = ["reviewers", "open-sesame"];
const LOGIN = { authorization: `Basic ${btoa(`${username}:${password}`)}` };
const GATEWAY = "/webhook/synedrix-approvals";
const [TOOL, TOOL_KEY] = ["/webhook/synedrix-tool", "t".repeat(32)];

const n8n = await prepareN8n();
afterAll(n8n.close);
const service = shareDeployment({
  registry: {
    tools: { calculator: { kind: "calculator" }, pay: httpTool("pay", { approval: "always" }) },
    agents: { agent: iterativeAgent(["pay"]), calculator: iterativeAgent(["calculator"]) },
  },
  env: {
    API_KEYS: JSON.stringify(Object.entries(KEYS).map(([name, secret]) => ({ name, secret, roles: [name] }))),
    HITL_GATEWAY_URL: n8n.url + GATEWAY,
    CALLBACK_ALLOWED_ORIGINS: n8n.url,
    WEBHOOK_SECRET,
  },
});
const as = (role: keyof typeof KEYS) => service.api.withKey(KEYS[role]);

beforeAll(async () => {
  const shipped = shippedWorkflows({
    "http://langgraph-agent:8765": service.api.url,
    "https://slack.invalid/your-incoming-webhook": `${service.tools.url}/slack`,
    "https://reports.invalid/your-slow-service": `${service.tools.url}/work`,
  });
  const impatient = { ...structuredClone(shipped["call-and-wait"]), id: "impatient", name: "impatient" };
  Object.assign(nodeOf(impatient, "Wait").parameters, { resumeAmount: 1, resumeUnit: "seconds" });
  const credentials = [
    ["synedrixInvoker", "httpBearerAuth", { token: KEYS.invoker }],
    ["synedrixApprover", "httpBearerAuth", { token: KEYS.approver }],
    ["synedrixSigning", "crypto", { hmacSecret: SIGNING_KEY }],
    ["synedrixTool", "httpHeaderAuth", { name: "Authorization", value: TOOL_KEY }],
    ["synedrixReviewer", "httpBasicAuth", { user: username, password }],
  ].map(([id, type, data]) => ({ id, name: id, type, data }));
  const workflows = [...Object.values(shipped), impatient, callerWorkflow()];
  await n8n.install(workflows, credentials, [GATEWAY, TOOL, "/webhook/caller"]);
});
beforeEach(({ onTestFailed }) => onTestFailed(() => console.log(n8n.log())));

/** Runs a workflow as a step of another, and gives the item that it ends with. */
async function runWorkflow(id: string, fields: object) {
  const path = `/report/${randomUUID()}`;
  await fetch(`${n8n.url}/webhook/caller`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ id, invocation: fields, report_to: service.tools.url + path }),
  });
  return (await service.tools.waitFor((request) => request.path === path)).body;
}

/** Starts a run that must ask, and gives the Slack message that does. */
async function askToPay(args: object, workflow = "synedrixCallWait") {
  service.model.script(callsInTurn([["pay", args]]));
  const request = invocation({ active_tool_set: ["pay"] });
  const count = service.tools.at("/slack").length + 1;
  const ending = runWorkflow(workflow, request);
  const slack = await service.tools.waitFor(({ path }) => path === "/slack", count);
  return { request, ending, slack, link: linkIn(slack.raw) };
}

const linkIn = (message: string) => /<(http[^|]+)\|Review it>/.exec(message)?.[1] ?? "";

function submit(url: string, fields: string[], headers = {}) {
  const body = new FormData();
  for (const [index, value] of fields.entries()) body.set(`field-${index}`, value);
  return fetch(url, { method: "POST", headers, body });
}

/** Follows a link as a reviewer's browser does, as far as the page after their name. */
async function openReview(link: string) {
  const first = await (await fetch(link, { headers: LOGIN })).text();
  const approvalId = /<input[^>]*name=["']field-0["'][^>]*value=["']([^"']+)/.exec(first)?.[1] ?? "";
  const { formWaitingUrl: url } = await (await submit(link, [approvalId, "Reviewer 7"], LOGIN)).json();
  const pageWith = (text: RegExp) =>
    patiently(async () => {
      const page = await (await fetch(url, { signal: AbortSignal.timeout(5000) })).text();
      expect(page).toMatch(text);
      return page;
    });
  const ENDING = /Recorded|Nothing was decided/;
  return {
    page: await pageWith(new RegExp(`Replacement|${ENDING.source}`)),
    async decide(decision: string, replacement = "") {
      await submit(url, ["", decision, replacement, "Seen."]);
      return pageWith(ENDING);
    },
  };
}

test.each(["synedrixCall", "synedrixCallMcp"])("%s runs an agent with its own defaults", async (id) => {
  service.model.script(callsInTurn([["calculator", { expression: "(12 + 5) * 3" }]]));
  expect(await runWorkflow(id, {})).toMatchObject({ status: "succeeded", output: "done: 51" });
});

test.each([
  ["synedrixCall", "could not be processed"],
  ["synedrixCallMcp", "pattern_mismatch"],
])("%s fails on a refusal", async (id, message) => {
  const { error } = await runWorkflow(id, invocation({ execution_pattern: "consensus" }));
  expect(JSON.stringify(error)).toContain(message);
});

test("a run waits, a person approves it in the gateway's form, and the callback resumes the workflow", async () => {
  const { request, ending, slack, link } = await askToPay({ note: MARKUP });
  expect(slack.raw).toContain("&lt;!channel&gt; &lt;a href=");
  expect(slack.raw).not.toMatch(/<!channel>|<a /);

  expect((await fetch(link)).status).toBe(401);
  expect((await fetch(`${link}&Decision=approve`, { headers: LOGIN })).status).toBe(200);
  const review = await openReview(link);
  expect(review.page).toContain(
    '&lt;!channel&gt; &lt;a href=\\"x\\"&gt;é &amp; ü&lt;/a&gt; {{ 6 * 7 }} $&amp; \\u{202e}',
  );
  const [approval] = (await as("invoker").read(request)).approvals;
  expect([approval.status, service.tools.at("/pay")]).toEqual(["pending", []]);

  expect(await review.decide("approve")).toContain("Recorded");
  expect(await ending).toMatchObject({ branch: "done", actions: [{ tool: "pay", status: "succeeded" }] });
  expect((await as("approver").get(`/v1/approvals/${approval.approval_id}`)).body).toMatchObject({
    decided_by: "approver",
    reviewer: "Reviewer 7",
    comment: "Seen.",
  });
  expect((await openReview(link)).page).toContain("This request is approved already.");

  // A repeat finds the run ended, and so must not wait for a callback.
  expect(await runWorkflow("synedrixCallWait", request)).toMatchObject({ branch: "done" });
  expect(service.tools.at("/pay")).toMatchObject([{ body: { note: MARKUP } }]);
  expect(service.tools.at("/slack")).toHaveLength(1);
});

test("an action that is rejected in a browser is not taken for done, whatever the model says", async () => {
  const executablePath = process.env.CHROMIUM_PATH || prerequisite("chromium", "Install it, or set CHROMIUM_PATH.");
  // n8n's pages ask the internet for a font and an icon.
  const args = ["--disable-gpu", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath, args });
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ httpCredentials: { username, password } });
  page.setDefaultTimeout(90_000);

  const { ending, link } = await askToPay({ note: MARKUP });
  await page.goto(link);
  await page.getByLabel("Your name").fill("Reviewer 7");
  await page.getByRole("button", { name: "Show the request" }).click();
  expect(await page.locator("pre", { hasText: '"note"' }).textContent()).toContain('<!channel> <a href=\\"x\\">');
  await page.getByLabel("Decision").selectOption("reject");
  await page.getByRole("button", { name: "Decide" }).click();
  await page.getByText("The runtime has your decision.").waitFor();
  expect(await ending).toMatchObject({ status: "succeeded", branch: "not_all_done" });
  expect(service.tools.at("/pay")).toEqual([]);
});

test("a refused decision is explained, and an edited call whose outcome stays unknown is flagged", async () => {
  service.tools.handle(({ path }) => (path === "/pay" ? { status: 500 } : undefined));
  const { ending, link } = await askToPay({ amount: 500 });
  expect(await (await openReview(link)).decide("edit")).toMatch(/Nothing was decided.*is required to/s);
  await (await openReview(link)).decide("edit", '{"amount": 5}');

  const second = await service.tools.waitFor(({ path }) => path === "/slack", 2);
  await (await openReview(linkIn(second.raw))).decide("reject");
  expect(await ending).toMatchObject({ branch: "check_by_hand", actions: [{ status: "unknown" }] });
  expect(service.tools.at("/pay")).toMatchObject([{ body: { amount: 5 } }]);
});

test("the gateway refuses what is not signed, and announces an event once, even if Slack fails at first", async () => {
  const body = '{ "type": "approval.requested", "data": {"approval_id": "x", "agent_id": "é", "reason": "r"} }';
  async function deliver({ secret = WEBHOOK_SECRET, ageMs = 0, sent = body } = {}) {
    const time = new Date(Date.now() - ageMs);
    const headers = {
      "content-type": "application/json",
      "webhook-id": "event-1",
      "webhook-timestamp": String(Math.floor(time.getTime() / 1000)),
      "webhook-signature": new Webhook(secret).sign("event-1", time, body),
    };
    return (await fetch(n8n.url + GATEWAY, { method: "POST", headers, body: sent })).status;
  }
  expect(await deliver({ secret: `whsec_${btoa("x".repeat(32))}` })).toBe(401);
  expect(await deliver({ ageMs: 600_000 })).toBe(401);
  expect(await deliver({ sent: body.replace('"x"', '"y"') })).toBe(401);
  expect((await fetch(n8n.url + GATEWAY, { method: "POST" })).status).toBe(401);
  expect(service.tools.at("/slack")).toEqual([]);

  service.tools.handle(() => ({ status: 500 }));
  expect(await deliver()).toBe(500);
  service.tools.handle(() => undefined);
  expect(await deliver()).toBe(204);
  // n8n saves a workflow's static data just after it has answered.
  const saved = `select 1 from workflow_entity where "staticData"::text like '%event-1%'`;
  await patiently(async () => expect(await n8n.query(saved)).toHaveLength(1));
  expect(await deliver()).toBe(204);
  expect(service.tools.at("/slack")).toHaveLength(2);
});

test("at the Wait's limit the run is cancelled, and its approval can no longer be given", async () => {
  const { ending, link } = await askToPay({}, "impatient");
  expect(await ending).toMatchObject({ status: "cancelled", branch: "failed" });
  expect((await openReview(link)).page).toContain("This request is cancelled already.");
});

test("an agent calls a workflow as a tool, every replica is killed while it works, and the run ends with its result", async () => {
  const ports = [await freePort(), await freePort()];
  const report = callbackTool("report", { url: n8n.url + TOOL, headers: { authorization: "${TOOL_KEY}" } });
  const own = await deploy({
    registry: { tools: { report }, agents: { agent: iterativeAgent(["report"]) } },
    env: { PUBLIC_URL: `http://127.0.0.1:${ports[1]}`, TOOL_KEY },
  });
  const spawnAll = () => Promise.all(ports.map((port) => own.spawn({ PORT: String(port) })));
  own.model.script((request) => callsInTurn([["report", { of: request.input }]])(request));
  // The work ends while no replica is up, or after the restart, or fails.
  const ends = { outage: latch(), restart: latch(), failure: latch() };
  const names = Object.keys(ends);
  service.tools.handle(async ({ body }) => {
    await ends[body.of as keyof typeof ends].opened;
    return body.of === "failure" ? { status: 400 } : { body: { of: body.of, note: MARKUP } };
  });

  const before = await spawnAll();
  for (const name of names) {
    await before[0].invoke({ invocation_id: name, input: name, active_tool_set: ["report"] }, ASYNC);
    await service.tools.waitFor(({ body }) => body?.of === name);
    await waitingFor(1, before[0], name);
  }
  await Promise.all(before.map((replica) => replica.kill()));
  // A proxy with no replica behind it takes the first callback, to show that the workflow sends it again.
  const proxy = createServer((_request, response) => response.writeHead(502, { connection: "close" }).end());
  await once(proxy.listen(ports[1], "127.0.0.1"), "listening");
  ends.outage.open();
  await once(proxy, "request");
  await once(proxy.close(), "close");
  const [after] = await spawnAll();
  ends.restart.open();
  ends.failure.open();

  for (const name of names) {
    await patiently(async () => expect((await after.read(name)).status).toBe("succeeded"));
    const { output, actions, events } = await after.read(name);
    expect([actions[0].status, events]).toEqual([name === "failure" ? "failed" : "succeeded", []]);
    expect(output).toContain(name === "failure" ? "400" : JSON.stringify({ of: name, note: MARKUP }));
  }
  expect(service.tools.at("/work")).toHaveLength(names.length);
  const executions = `select status from execution_entity where "workflowId" = 'synedrixTool'`;
  await patiently(async () => expect(await n8n.query(executions)).toEqual(names.map(() => ({ status: "success" }))));
  expect((await fetch(n8n.url + TOOL, { method: "POST" })).status).toBe(403);
});

test("a workflow whose work ends in a 504 does not call back that it failed, and a person is asked", async () => {
  const port = await freePort();
  const report = callbackTool("report", {
    url: n8n.url + TOOL,
    headers: { authorization: "${TOOL_KEY}" },
    callback: { timeout_ms: 1 },
  });
  const own = await deploy({
    registry: { tools: { report }, agents: { agent: iterativeAgent(["report"]) } },
    env: { PUBLIC_URL: `http://127.0.0.1:${port}`, TOOL_KEY },
  });
  own.model.script(callsInTurn([["report"]]));
  service.tools.handle(() => ({ status: 504 }));
  const replica = await own.spawn({ PORT: String(port) });
  const { body: run } = await replica.invoke({ active_tool_set: ["report"] }, ASYNC);
  const last = `select status from execution_entity where "workflowId" = 'synedrixTool' order by id desc limit 1`;
  await patiently(async () => expect(await n8n.query(last)).toEqual([{ status: "error" }]));
  expect(await replica.rested(run)).toMatchObject({ approvals: [{ kind: "unknown_outcome" }] });
  expect(service.tools.at("/work")).toHaveLength(1);
});
