import { describe, expect, test } from "vitest";
import { checkScreen, hasBrowser } from "../support/browser.ts";
import { callsInTurn, iterativeAgent } from "../support/deployment.ts";
import { button, choose, follow, press, see, seeOutcome, shareConsole } from "./rig.ts";

const ASKER = `import { interrupt, MessagesAnnotation, StateGraph } from "@langchain/langgraph";
export default () => new StateGraph(MessagesAnnotation)
  .addNode("ask", () => ({ messages: [{ role: "assistant", content: "got " + JSON.stringify(interrupt("Ship it?")) }] }))
  .addEdge("__start__", "ask");`;

const LEDGER = `import { Annotation, StateGraph } from "@langchain/langgraph";
export default () => new StateGraph(Annotation.Root({ input: Annotation(), total: Annotation(), output: Annotation() }))
  .addNode("add_up", () => ({ total: 4321 }))
  .addNode("post", ({ total }) => ({ output: "posted " + total }))
  .addEdge("__start__", "add_up").addEdge("add_up", "post");
export const toOutput = ({ output }) => output;`;

describe.skipIf(!hasBrowser)("each kind of approval in the console", { timeout: 180_000 }, () => {
  const { service, as, invoke, visit, review, signIn, pausedPayment } = shareConsole({
    agents: {
      asker: iterativeAgent([], { graph: "./asker.mjs" }),
      ledger: iterativeAgent([], { graph: "./ledger.mjs" }),
    },
    files: { "asker.mjs": ASKER, "ledger.mjs": LEDGER },
  });

  test("an answer's type is chosen, and what will be sent is shown", async () => {
    const page = await signIn("gateway");
    const field = page.getByRole("textbox", { name: "Your answer" });
    const answers: [type: string, give: () => Promise<unknown>, sent: string][] = [
      ["True or false", () => choose(page, "False"), "false"],
      ["Number", () => field.fill(" 19.99"), "19.99"],
      ["JSON", () => field.fill("[9]"), "[9]"],
      ["Text", () => field.fill("false"), '"false"'],
    ];
    for (const [type, give, sent] of answers) {
      const run = await invoke({ agent_id: "asker" });
      await review(page, run);
      await choose(page, "Answer");
      expect(await button(page, "Send the answer").isDisabled()).toBe(true);
      await choose(page, type);
      await give();
      expect((await page.getByText("Will send").locator("code").innerText()).replace(/\s/g, "")).toBe(sent);
      if (type === "Text") {
        await see(page, "This will be sent as text.");
        await checkScreen(page, "approval-question");
      }
      await press(page, "Send the answer");
      await seeOutcome(page, "Your decision was recorded.");
      expect((await as("n8n").rested(run)).output).toBe(`got ${sent}`);
    }
  });

  test("a step shows the state that it will run on, before and after it is decided", async () => {
    const page = await signIn("gateway");
    const gated = () =>
      invoke({ agent_id: "ledger", input: "Close the books.", approval_requirements: [{ node: "post" }] });
    const state = page.locator("section.part", { hasText: "The state before this step" });
    const run = await gated();
    await review(page, run);
    await state.getByText("4321").first().waitFor();
    await see(page, "The run's input");
    await checkScreen(page, "approval-node");
    await choose(page, "Edit");
    await page.getByLabel("State update").fill('{"total": 12}');
    await press(page, "Update and run the step");
    await seeOutcome(page, "Your decision was recorded.");
    expect((await as("n8n").rested(run)).output).toBe("posted 12");
    await page.reload();
    await see(page, '"total": 12');
    await state.getByText("4321").first().waitFor();

    const refused = await gated();
    await review(page, refused);
    await choose(page, "Reject");
    await press(page, "Reject the step");
    await seeOutcome(page, "Your decision was recorded.");
    expect((await as("n8n").rested(refused)).failure.code).toBe("node_rejected");
  });

  test("an edited answer is released, and is not shown as the agent's", async () => {
    const page = await signIn("gateway");
    const run = await invoke({ approval_requirements: [{ output: true }] });
    await review(page, run);
    await choose(page, "Edit");
    await page.getByLabel("Edited answer").fill("better");
    await press(page, "Release your version");
    await follow(page, "Watch the run");
    await see(page, "A person wrote this, not the agent. Edited and approved with the key gateway.");
    expect((await as("n8n").rested(run)).output).toBe("better");
  });

  test("an unknown outcome is resolved without sending again", async () => {
    service.model.script(callsInTurn([["send"]]));
    service.tools.handle(({ path }) => (path === "/send" ? { status: 500 } : undefined));
    const page = await signIn("gateway");
    const run = await invoke();
    await review(page, run);
    await choose(page, "It did happen");
    await page.getByLabel("Result to give the model").fill("sent as 42");
    await checkScreen(page, "approval-unknown-outcome");
    await choose(page, "Send it again");
    await press(page, "Go back to it");
    await press(page, "Record the result");
    await seeOutcome(page, "Your decision was recorded.");
    expect((await as("n8n").rested(run)).output).toBe("done: sent as 42");
    expect(service.tools.at("/send")).toHaveLength(1);
  });

  test("a mail's body reads as text, and a text is told from a number", async () => {
    const page = await signIn("gateway");
    const body = 'Dear Bo,\n\nYour "refund" is in C:\\new.';
    await review(page, await pausedPayment({ amount: 500, order: "500", cc: ["a@example.com"], body }));
    const values = await page.locator(".members dd:not(:has(dl))").allInnerTexts();
    expect(values).toEqual(["500", "500 text", "a@example.com", body]);
    expect(await page.locator(".conversation .json").innerText()).toContain(
      'Dear Bo,↵\n↵\nYour \\"refund\\" is in C:\\\\new.',
    );
    await checkScreen(page, "approval-tool-call");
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
    await see(page, "abU+202EcdU+200BU+E0041");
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

  test("padding hides no argument from the reviewer without a warning", async () => {
    const page = await signIn("gateway");
    await review(page, await pausedPayment({ amount: 500, note: "x ".repeat(5000), to: "mallory" }));
    await page.locator(".members").getByText("mallory").waitFor();
    await review(page, await pausedPayment({ amount: 500, note: "x ".repeat(60_000), to: "mallory" }));
    await see(page, "A decision covers the part that is not shown too.");
  });
});
