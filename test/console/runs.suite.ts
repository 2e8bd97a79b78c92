import type { Page } from "playwright-core";
import { describe, expect, test } from "vitest";
import { checkScreen, expectInView, hasBrowser } from "../support/browser.ts";
import { callsInTurn, httpTool, iterativeAgent } from "../support/deployment.ts";
import { latch, silence } from "../support/latch.ts";
import {
  BOTH_WIDTHS,
  button,
  choose,
  follow,
  noticeOf,
  press,
  see,
  seeOutcome,
  seeStatus,
  shareConsole,
} from "./rig.ts";

const ECHO = `import { Annotation, StateGraph } from "@langchain/langgraph";
export default () => new StateGraph(Annotation.Root({ input: Annotation(), output: Annotation() }))
  .addNode("echo", ({ input }) => ({ output: "heard " + input }))
  .addEdge("__start__", "echo");
export const toOutput = ({ output }) => output;`;

describe.skipIf(!hasBrowser)("runs and agents in the console", { timeout: 180_000 }, () => {
  const { service, registry, openTab, as, invoke, visit, signIn, pausedPayment } = shareConsole({
    tools: { fax: httpTool("fax", { url: "" }) },
    agents: { echo: iterativeAgent([], { graph: "./echo.mjs" }), changing: iterativeAgent() },
    files: { "echo.mjs": ECHO },
    env: ({ TOOL_URL }) => ({ TRACE_URL_TEMPLATE: `${TOOL_URL}/trace/{trace_id}`, EVENTS_URL: `${TOOL_URL}/events` }),
  });
  const open = (page: Page, run: { invocation_id: string }, query = "") =>
    visit(page, `runs/${run.invocation_id}${query}`);

  test("a reviewer edits and approves a call, watches the run finish, and forks it", async () => {
    const held = latch();
    service.tools.handle(({ path }) => (path === "/pay" ? held.opened : undefined));
    service.model.script(callsInTurn([["wipe"]], [["pay", { amount: 500 }]]));
    const run = await invoke({ invocation_id: "order/7 #1?", input: "Refund order 7." });
    const page = await signIn("desk");

    await follow(page, "amount: 500");
    await see(page, "Refund order 7.");
    await choose(page, "Edit");
    await page.getByLabel("Edited arguments").fill('{"amount": 120}');
    await page.locator("ins", { hasText: '"amount": 120' }).waitFor();
    expect(await page.locator("del").allTextContents()).toEqual(['  "amount": 500']);
    await page.getByLabel("Your name").fill("on-call");
    await page.getByRole("textbox", { name: "Comment" }).fill("Only the shipping.");
    const sent = page.waitForRequest(/\/decision$/);
    await press(page, "Approve with changes");
    expect((await sent).postDataJSON()).toEqual({
      decision: "edit",
      arguments: { amount: 120 },
      digest: run.approvals[0].digest,
      reviewer: "on-call",
      comment: "Only the shipping.",
    });

    await follow(page, "Watch the run");
    await seeStatus(page, "Running");
    await page.locator(".node.active", { hasText: "tools" }).waitFor();
    held.open();
    await seeStatus(page, "Succeeded");
    await page.getByRole("img", { name: "Path taken: start, model, tools, end" }).waitFor();
    await see(page, "The audit chain is intact.");
    expect(service.tools.at("/pay").map(({ body }) => body)).toEqual([{ amount: 120 }]);
    expect(await page.getByRole("link", { name: "Open in Langfuse" }).getAttribute("href")).toBe(run.trace_url);

    await checkScreen(page, "run");
    await follow(page, "Tool pay");
    await page.getByRole("dialog").getByText("Edited and approved by on-call with the key desk").waitFor();
    await page.getByRole("dialog").getByText("You are a test.").waitFor();
    await checkScreen(page, "run-tool-call");
    await page.keyboard.press("Escape");
    await page.waitForURL((url) => !url.hash.includes("tool_call"));
    expect(await page.locator(":focus").textContent()).toBe("Tool pay");
    await follow(page, "Refusals");
    await see(page, "Refused wipe");
    await follow(page, "Deliveries");
    await see(page, "agent.tool.unauthorized");
    await checkScreen(page, "run-deliveries");
    await follow(page, "Model calls");
    await follow(page, "test-model");
    await see(page, "3 tools offered");
    await checkScreen(page, "run-model-call");
    await press(page, "Close");
    await page.waitForURL((url) => !url.hash.includes("model_call="));

    service.model.script(({ input }) => `heard: ${input}`);
    await follow(page, "Checkpoints");
    await follow(page, "Step 0");
    await page.getByLabel("State update").fill('{"messages": [{"role": "user", "content": "Order 8 instead."}]}');
    await press(page, "Fork from here");
    await see(page, /heard: Refund order 7.\s+Order 8 instead./);
    await see(page, "Fork of");
    const { items } = (await as("audit").get("/v1/invocations")).body;
    expect(items[0]).toMatchObject({ status: "succeeded", causation_id: run.invocation_id });
    expect(await page.evaluate("[localStorage.length, document.cookie]")).toEqual([0, ""]);
  });

  test("an agent can be tried, and its long run paged through and found by filter", async () => {
    service.model.script(({ turn }) =>
      turn < 40 ? { calls: [{ name: "lookup", arguments: { turn } }] } : "x".repeat(50_000),
    );
    const page = await signIn("n8n");
    await follow(page, "Agents");
    await see(page, "changing");
    await checkScreen(page, "agents");
    await follow(page, /^agent/);
    await see(page, "When args.amount > 100");
    await page.getByRole("img", { name: "Nodes: start, model, tools, end" }).waitFor();
    await checkScreen(page, "agent");
    await page.getByLabel("Input").fill("Look around.");
    await page.getByText("Metadata", { exact: true }).click();
    await page.getByLabel("A JSON object").fill('{"project": "shop"}');
    await press(page, "Start the run");
    await seeStatus(page, "Succeeded");
    await see(page, "47,000 characters not shown");
    await see(page, "15 to 164 of 164");
    expect(await page.locator(".timeline > li").count()).toBe(150);
    await press(page, "First");
    await see(page, "With the key n8n");
    expect((await as("audit").get("/v1/invocations")).body.items[0].metadata).toEqual({ project: "shop" });
    expect(service.model.requests[0].body.tools).toMatchObject([{ function: { name: "lookup" } }]);

    await page.locator("dt:text('Correlation') + dd a").click();
    await page.getByRole("columnheader", { name: "Started" }).waitFor();
    expect(await page.locator("tbody tr").count()).toBe(1);
    await page.getByRole("combobox", { name: "Status" }).selectOption("failed");
    await see(page, "No run matches");
  });

  test.each(BOTH_WIDTHS)("at %s width, cancelling is confirmed, and warns of an action in flight", async (width) => {
    service.model.script(callsInTurn([["send"]]));
    service.tools.handle(({ path }) => (path === "/send" ? silence() : undefined));
    const { body: run } = await as("n8n").invoke({ active_tool_set: ["send"] }, { prefer: "respond-async" });
    await service.tools.waitFor(({ path }) => path === "/send");
    const page = await signIn("n8n", { width });
    await open(page, run);
    await button(page, "Cancel run").dblclick();
    await expectInView(noticeOf(page, "It may take effect even if you cancel."));
    // Wherever the dialog opens, the second click of a double click must not answer it.
    await button(page, "Cancel for good").dispatchEvent("click", { detail: 2 });
    if (width === "phone") await checkScreen(page, "run-cancel");
    await press(page, "Keep it");
    expect((await as("n8n").read(run)).status).toBe("running");

    await press(page, "Cancel run");
    await press(page, "Cancel for good");
    await seeOutcome(page, /The run was cancelled.*1 action may have happened: send/);
    await page.reload();
    await expectInView(noticeOf(page, "1 action may have happened"));
    await follow(page, "← Runs");
    await see(page, "An action may have happened.");
    if (width === "phone") await checkScreen(page, "runs");
  });

  test("a fork's form warns, and the fork shows what was changed, where and by whom", async () => {
    const run = await invoke({ agent_id: "echo", input: "north" });
    const page = await signIn("desk");
    const forkLast = async (update: object, warning: string) => {
      await open(page, run, "?tab=checkpoints");
      await follow(page, "Step 1");
      await see(page, "The fork will end at once with the old answer");
      await page.getByLabel("State update").fill(JSON.stringify(update));
      await see(page, warning);
    };
    await forkLast({ input: "south" }, "The input has already been read");
    await checkScreen(page, "run-checkpoint");
    await press(page, "Fork from here");
    await see(page, "No step ran in this fork.");
    await see(page, `This run is a fork of ${run.invocation_id}, from step 1, made with the key desk.`);
    expect(await page.getByRole("region", { name: "Fork" }).locator("del, ins").allInnerTexts()).toEqual([
      "north",
      "south",
    ]);

    await forkLast({ output: "All is well." }, "It will be marked as typed");
    await press(page, "Fork from here");
    await see(page, "This was typed into the fork. The agent did not write it.");
    await checkScreen(page, "run-fork");
  });

  test("Refusals says that there are none only once the log has come", async () => {
    const page = await signIn("audit");
    const held = latch();
    await page.route(/\/events$/, (route) => held.opened.then(() => route.continue()));
    await open(page, await pausedPayment(), "?tab=refusals");
    await page.locator(".tabs + .loading").waitFor();
    expect(await page.getByText("No call was refused").count()).toBe(0);
    held.open();
    await see(page, "No call was refused");
  });

  test("a failure is told in plain words", async () => {
    service.model.script(callsInTurn([["a"], ["b"], ["c"], ["d"]]));
    const page = await signIn("audit");
    await open(page, await invoke());
    await expectInView(noticeOf(page, "Too many of the agent's calls were refused or rejected."));
    await see(page, "Ended");
    expect(await page.locator("main").innerText()).not.toContain("max_denials");
  });

  test("a failing callback, a broken chain, an unavailable tool and a changed agent are on the first screen", async () => {
    service.tools.handle(({ path }) => (path === "/events" ? { status: 503 } : undefined));
    service.model.script(callsInTurn([["wipe"]]));
    const unheard = await invoke({ active_tool_set: ["fax"] });
    await expect
      .poll(async () => (await as("n8n").read(unheard, "/deliveries")).items[0]?.attempts, { timeout: 30_000 })
      .toBeGreaterThan(0);
    service.model.script(() => "ok");
    const old = await invoke({ agent_id: "changing", active_tool_set: [] });
    service.writeRegistry({
      ...registry,
      agents: { ...registry.agents, changing: iterativeAgent([], { prompt: "New." }) },
    });
    await service.api.reload();
    await service.database.query("update synedrix.runs set head = repeat('0', 64) where invocation_id = $1", [
      old.invocation_id,
    ]);

    for (const width of BOTH_WIDTHS) {
      const page = await signIn("desk", { width });
      await open(page, unheard);
      await expectInView(noticeOf(page, /1 callback did not arrive.*503/));
      await expectInView(noticeOf(page, /fax is unavailable/));
      if (width === "phone") await checkScreen(page, "run-alerts");
      await open(page, old);
      await expectInView(noticeOf(page, "The audit chain is broken"));
      await expectInView(noticeOf(page, "The agent changing has been changed since this run started."));
      await page.getByRole("link", { name: "changing", exact: true }).click();
      await expectInView(noticeOf(page, "This is an earlier version"));
      await page.getByText("Prompt", { exact: true }).click();
      await see(page, "You are a test.");
      expect(await button(page, "Start the run").count()).toBe(0);
    }
  });

  test("a reply that could not be used says why in words", async () => {
    service.model.script(() => "");
    const page = await signIn("audit");
    await visit(page, `runs/${(await invoke()).invocation_id}`);
    await follow(page, "Model test-model");
    await page.getByRole("dialog").getByText("The reply was empty.").waitFor();
  });

  test("a run or an approval that is gone gets a plain message", async () => {
    const run = await pausedPayment();
    await as("n8n").cancel(run);
    expect((await as("root").send("DELETE", `/v1/invocations/${run.invocation_id}`)).status).toBe(200);
    const page = await signIn("audit", { expected: /status of (404|409)/ });
    await visit(page, `runs/${run.invocation_id}`);
    await see(page, "The content of this run was erased");
    await see(page, "The audit chain is intact.");
    await visit(page, `approvals/${run.approvals[0].approval_id}`);
    await see(page, "This approval is not here");
    await visit(page, "runs/%E0%A4%A");
    await see(page, "This run is not here");
    await visit(page, "agents/retired");
    await see(page, "This agent is not here");
  });

  // This comes last, since it replaces the shared replica.
  test("a run's page follows it across a restart, and with no keys configured none is asked for", async () => {
    const run = await pausedPayment();
    const page = await signIn("audit", { expected: /net::ERR_|status of 503/ });
    await visit(page, `runs/${run.invocation_id}`);
    await see(page, "Approval pay");
    await see(page, "The audit chain is intact.");
    await service.api.stop();
    await see(page, "The live view has lost its connection");
    const keyless = await service.start({ API_KEYS: "", PORT: new URL(service.api.url).port });
    await keyless.decide(run.approvals[0]);
    await seeStatus(page, "Succeeded");
    expect(await page.locator(".timeline").getByText("Accepted").count()).toBe(1);

    await see(await openTab(keyless.url), "No key needed");
  });
});
