import type { Page } from "playwright-core";
import { describe, expect, test } from "vitest";
import { hasBrowser, shareBrowser } from "../support/browser.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";

const ROLES = {
  n8n: ["invoker"],
  desk: ["invoker", "approver"],
  gateway: ["approver"],
  audit: ["auditor"],
  root: ["admin"],
};
type KeyName = keyof typeof ROLES;
const secretOf = (name: string) => `${name}-0123456789abcdef0123456789abcdef`;

const ASKER = `import { interrupt, MessagesAnnotation, StateGraph } from "@langchain/langgraph";
export default () => new StateGraph(MessagesAnnotation)
  .addNode("ask", () => ({ messages: [{ role: "assistant", content: "size " + interrupt("Which size?").size }] }))
  .addEdge("__start__", "ask");`;

describe.skipIf(!hasBrowser)("the console", { timeout: 180_000 }, () => {
  const parameters = { type: "object", properties: { amount: { type: "number" } } };
  const service = shareDeployment({
    registry: {
      tools: {
        lookup: httpTool("lookup", { effect: "read" }),
        send: httpTool("send"),
        pay: httpTool("pay", { approval: { when: "args.amount > 100" }, parameters }),
      },
      agents: {
        agent: iterativeAgent(["lookup", "send", "pay"], { limits: { max_steps: 100 } }),
        asker: iterativeAgent([], { graph: "./asker.mjs" }),
      },
    },
    files: { "asker.mjs": ASKER },
    env: ({ TOOL_URL }) => ({
      API_KEYS: JSON.stringify(Object.entries(ROLES).map(([name, roles]) => ({ name, roles, secret: secretOf(name) }))),
      TRACE_URL_TEMPLATE: `${TOOL_URL}/trace/{trace_id}`,
      EVENTS_URL: `${TOOL_URL}/events`,
    }),
  });
  const openTab = shareBrowser();

  const as = (name: KeyName) => service.api.withKey(secretOf(name));
  const invoke = async (fields = {}, name: KeyName = "n8n") =>
    (await as(name).invoke({ active_tool_set: ["lookup", "send", "pay"], ...fields })).body;
  const see = (page: Page, text: string | RegExp) => page.getByText(text).first().waitFor();
  const press = (page: Page, name: string) => page.getByRole("button", { name, exact: true }).click();
  const follow = (page: Page, name: string | RegExp) => page.getByRole("link", { name }).first().click();
  const choose = (page: Page, name: string) => page.getByRole("radio", { name: new RegExp(`^${name}`) }).check();
  const seeStatus = (page: Page, hasText: string) =>
    page.getByRole("status", { name: "Status" }).filter({ hasText }).waitFor();
  const visit = (page: Page, path: string) => page.goto(`${service.api.url}/console/#/${path}`);
  const review = (page: Page, { approvals }: { approvals: { approval_id: string }[] }) =>
    visit(page, `approvals/${approvals[0].approval_id}`);

  async function enterKey(page: Page, key: string) {
    await page.getByLabel("API key").fill(key);
    await page.keyboard.press("Enter");
  }

  async function signIn(name: KeyName, expected?: RegExp) {
    const page = await openTab(service.api.url, expected);
    await enterKey(page, secretOf(name));
    await see(page, "Change key");
    return page;
  }

  function pausedPayment(args: object = { amount: 500 }, name: KeyName = "n8n") {
    service.model.script(callsInTurn([["pay", args]]));
    return invoke({}, name);
  }

  test("a reviewer edits and approves a call, watches the run finish, and forks it", async () => {
    let release = () => {};
    const held = new Promise<undefined>((resolve) => {
      release = () => resolve(undefined);
    });
    service.tools.handle(({ path }) => (path === "/pay" ? held : undefined));
    service.model.script(callsInTurn([["wipe"]], [["pay", { amount: 500 }]]));
    const run = await invoke({ invocation_id: "order/7 #1?", input: "Refund order 7." });
    const page = await signIn("desk");

    await follow(page, /args\.amount > 100/);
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
    release();
    await seeStatus(page, "Succeeded");
    await page.getByRole("img", { name: "Path taken: start, model, tools, end" }).waitFor();
    await see(page, "The audit chain is intact.");
    expect(service.tools.at("/pay").map(({ body }) => body)).toEqual([{ amount: 120 }]);
    expect(await page.getByRole("link", { name: "Open in Langfuse" }).getAttribute("href")).toBe(run.trace_url);

    await follow(page, "Tool pay");
    await page.getByRole("dialog").getByText("Edited and approved by on-call with the key desk").waitFor();
    await page.getByRole("dialog").getByText("You are a test.").waitFor();
    await page.keyboard.press("Escape");
    await page.waitForURL((url) => !url.hash.includes("tool_call"));
    expect(await page.locator(":focus").textContent()).toBe("Tool pay");
    await follow(page, "Refusals");
    await see(page, "Refused wipe");
    await follow(page, "Deliveries");
    await see(page, "agent.tool.unauthorized");
    await follow(page, "Model calls");
    await follow(page, "test-model");
    await see(page, "3 tools offered");
    await press(page, "Close");
    await page.waitForURL((url) => !url.hash.includes("model_call="));

    service.model.script(({ input }) => `heard: ${input}`);
    await follow(page, "Checkpoints");
    await follow(page, "Step 0");
    await page.getByLabel("State update").fill('{"messages": [{"role": "user", "content": "Order 8 instead."}]}');
    await press(page, "Fork from here");
    await see(page, "heard: Order 8 instead.");
    await see(page, "Fork of");
    const { items } = (await as("audit").get("/v1/invocations")).body;
    expect(items[0]).toMatchObject({ status: "succeeded", causation_id: run.invocation_id });
    expect(await page.evaluate("[localStorage.length, document.cookie]")).toEqual([0, ""]);
  });

  test("every other kind of approval can be decided", async () => {
    const page = await signIn("gateway");
    const decide = async (fields: object, choice: string, verb: string, fill?: () => Promise<unknown>) => {
      const run = await invoke(fields);
      await review(page, run);
      await see(page, run.invocation_id);
      await choose(page, choice);
      await fill?.();
      await press(page, verb);
      await see(page, "Watch the run");
      return as("n8n").rested(run);
    };
    const [outputGate, nodeGate] = [{ output: true }, { node: "model" }].map((gate) => ({
      approval_requirements: [gate],
    }));

    const edited = await decide(outputGate, "Edit", "Release your version", () =>
      page.getByLabel("Edited answer").fill("better"),
    );
    expect(edited.output).toBe("better");
    expect((await decide(nodeGate, "Reject", "Reject the step")).failure.code).toBe("node_rejected");
    expect((await decide(nodeGate, "Approve", "Run the step")).output).toBe("ok");
    const answered = await decide({ agent_id: "asker" }, "Answer", "Send the answer", async () => {
      await page.getByLabel("Read this as JSON").check();
      await page.getByRole("textbox", { name: "Your answer" }).fill('{"size": 9}');
    });
    expect(answered.output).toBe("size 9");

    service.model.script(callsInTurn([["send"]]));
    service.tools.handle(({ path }) => (path === "/send" ? { status: 500 } : undefined));
    const resolved = await decide({}, "It did happen", "Record the result", async () => {
      await see(page, "it may happen twice");
      await page.getByLabel("Result to give the model").fill("sent as 42");
    });
    expect(resolved.output).toBe("done: sent as 42");
    expect(service.tools.at("/send")).toHaveLength(1);
  });

  test("an agent can be tried, and its long run paged through and found by filter", async () => {
    service.model.script(({ turn }) =>
      turn < 40 ? { calls: [{ name: "lookup", arguments: { turn } }] } : "x".repeat(50_000),
    );
    const page = await signIn("n8n");
    await follow(page, "Agents");
    await follow(page, /^agent/);
    await see(page, "When args.amount > 100");
    await page.getByRole("img", { name: "Nodes: start, model, tools, end" }).waitFor();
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

  test("markup and escapes stay text, and hidden characters are shown", async () => {
    const markup = '<img src="/x" onerror="alert(1)"><b id="injected">';
    service.tools.handle(() => ({ body: `\u001b[31m${markup}` }));
    service.model.script(
      callsInTurn([["lookup"]], [["pay", { amount: 500, to: "ab\u202ecd\u200b\u{e0041}", markup }]]),
    );
    const run = await invoke({ input: `\u001b[2J${markup}` });
    const page = await signIn("gateway");
    await review(page, run);
    await see(page, "3 invisible or direction-changing characters");
    await see(page, '"abU+202EcdU+200BU+E0041"');
    await see(page, `U+001B[2J${markup}`);
    await choose(page, "Edit");
    expect(await page.getByLabel("Edited arguments").inputValue()).toContain("ab\\u202Ecd\\u200B\\uDB40\\uDC41");
    await see(page, "Nothing is changed.");
    for (const awaited of ["What led to this", "Tool pay"]) {
      await see(page, awaited);
      expect(await page.locator("main img, #injected").count()).toBe(0);
      const text = await page.locator("main").textContent();
      expect(["\u001b", "\u202e", "\u200b"].filter((character) => text.includes(character))).toEqual([]);
      await visit(page, `runs/${run.invocation_id}`);
    }
  });

  test("a bad edit is explained, and so is a decision that came second", async () => {
    const run = await pausedPayment();
    const page = await signIn("desk", /status of (422|409)/);
    await review(page, run);
    await choose(page, "Edit");
    await page.getByLabel("Edited arguments").fill("{amount");
    await see(page, "This is not valid JSON");
    await page.getByLabel("Edited arguments").fill('{"amount": "lots"}');
    await press(page, "Approve with changes");
    await page.getByRole("alert").getByText("arguments.amount").waitFor();

    await as("gateway").decide(run.approvals[0], { decision: "reject", reviewer: "finance" });
    await choose(page, "Approve");
    await press(page, "Approve the call");
    await see(page, "Someone else decided this first");
    await see(page, "Rejected by finance with the key gateway");
    expect(service.tools.at("/pay")).toEqual([]);
  });

  test("a reviewer is told when someone else made the same decision first", async () => {
    const run = await pausedPayment();
    const page = await signIn("desk");
    await review(page, run);
    await choose(page, "Approve");
    await as("gateway").decide(run.approvals[0], { decision: "approve", reviewer: "finance" });
    await press(page, "Approve the call");
    await see(page, "Someone else decided this first");
    await see(page, "Approved by finance");
  });

  test("padding hides no argument from the reviewer without a warning", async () => {
    const page = await signIn("gateway");
    await review(page, await pausedPayment({ amount: 500, note: "x ".repeat(5000), to: "mallory" }));
    await see(page, '"mallory"');
    await review(page, await pausedPayment({ amount: 500, note: "x ".repeat(60_000), to: "mallory" }));
    await see(page, "A decision covers the part that is not shown too.");
  });

  test("an approval is told from its like in the queue, and decided by keyboard alone", async () => {
    await pausedPayment({ amount: 701 });
    const run = await pausedPayment({ amount: 702 });
    const page = await signIn("gateway");
    await page.getByRole("link", { name: '{"amount":702}' }).press("Enter");
    await page.locator(":focus", { hasText: "Your decision" }).waitFor();
    // Past the link to the run, to the first choice, and on to the name.
    for (const key of ["Tab", "Tab", "Space", "Tab", "Enter"]) await page.keyboard.press(key);
    await see(page, "Watch the run");
    expect((await as("n8n").rested(run)).actions).toMatchObject([{ status: "succeeded" }]);
  });

  test("a step that no model led to is shown with the run's input", async () => {
    const page = await signIn("gateway");
    await review(page, await invoke({ input: "Close the books.", approval_requirements: [{ node: "model" }] }));
    await see(page, "Close the books.");
  });

  test("a reply that could not be used says why in words", async () => {
    service.model.script(() => "");
    const page = await signIn("audit");
    await visit(page, `runs/${(await invoke()).invocation_id}`);
    await follow(page, "Model test-model");
    await page.getByRole("dialog").getByText("The reply was empty.").waitFor();
  });

  test("a wrong key, and what a key may not do, get plain messages", async () => {
    const run = await pausedPayment({ amount: 500 }, "desk");
    const page = await openTab(service.api.url, /status of 401/);
    await enterKey(page, "not-a-key");
    await see(page, "That key is not known here.");
    await enterKey(page, "ключ");
    await see(page, "A key has only plain letters");
    await enterKey(page, secretOf("audit"));
    await review(page, run);
    await see(page, "The key audit cannot decide approvals. That needs the role approver, and it has auditor.");
    await press(page, "Change key");
    await enterKey(page, secretOf("desk"));
    await see(page, "The key desk started this run, so it cannot decide its approvals.");
    expect(await page.getByRole("radio").count()).toBe(0);

    await follow(page, run.invocation_id);
    await press(page, "Cancel run");
    await press(page, "Cancel for good");
    await seeStatus(page, "Cancelled");
  });

  test("a run or an approval that is gone gets a plain message", async () => {
    const run = await pausedPayment();
    await as("n8n").cancel(run);
    expect((await as("root").send("DELETE", `/v1/invocations/${run.invocation_id}`)).status).toBe(200);
    const page = await signIn("audit", /status of (404|409)/);
    await visit(page, `runs/${run.invocation_id}`);
    await see(page, "The content of this run was erased");
    await see(page, "The audit chain is intact.");
    await review(page, run);
    await see(page, "This approval is not here");
    await visit(page, "runs/%E0%A4%A");
    await see(page, "This run is not here");
    await visit(page, "agents/retired");
    await see(page, "This agent is not here");
  });

  // Last, since it replaces the shared replica.
  test("a run's page follows it across a restart, and with no keys configured none is asked for", async () => {
    const run = await pausedPayment();
    const page = await signIn("audit", /net::ERR_|status of 503/);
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
