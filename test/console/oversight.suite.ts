import { describe, expect, test } from "vitest";
import { checkScreen, expectInView, hasBrowser } from "../support/browser.ts";
import { callsInTurn, iterativeAgent } from "../support/deployment.ts";
import {
  BOTH_WIDTHS,
  button,
  follow,
  noticeOf,
  pollNow,
  press,
  see,
  seeCount,
  seeOutcome,
  seeStatus,
  shareConsole,
} from "./rig.ts";

const DAY_MS = 86_400_000;

describe.skipIf(!hasBrowser)("stops, spend and actions in the console", { timeout: 180_000 }, () => {
  const binding = { base_url: "${MODEL_URL}", model: "test-model", locality: "local" };
  const { service, as, invoke, visit, signIn, pausedPayment } = shareConsole({
    models: { default: [binding], priced: [{ ...binding, price: { input: 100_000, output: 100_000 } }] },
    agents: { spender: iterativeAgent([], { model: "priced" }) },
    budgets: {
      daily: { agents: ["spender"], max_cost_usd: 10, window_ms: DAY_MS },
      hourly: { agents: ["spender"], max_tokens: 30, window_ms: DAY_MS / 24 },
    },
  });

  test.each(BOTH_WIDTHS)("at %s width, a stop is set, seen on every page and on its run, and lifted", async (width) => {
    const admin = await signIn("root", { width });
    await see(admin, "Nothing is stopped");
    await admin.getByRole("combobox", { name: "Tool" }).selectOption("send");
    expect(await button(admin, "Set the stop").isDisabled()).toBe(true);
    await admin.getByLabel("Reason").fill("The mail server is looping.");
    await press(admin, "Set the stop");
    await admin.getByRole("dialog", { name: "Stop the tool send?" }).waitFor();
    await press(admin, "Stop now");
    await seeOutcome(admin, "The stop on the tool send is in force.");

    service.model.script(callsInTurn([["send"]]));
    const { body: run } = await as("n8n").invoke({ active_tool_set: ["send"] }, { prefer: "respond-async" });
    const page = await signIn("n8n", { width });
    const banner = page.getByRole("region", { name: "Stops in force" });
    await expectInView(banner.filter({ hasText: "Stopped: the tool send. The mail server is looping." }));
    await visit(page, `runs/${run.invocation_id}`);
    await expectInView(noticeOf(page, "Waiting for the stop on the tool send to be lifted."));
    await page.locator(".timeline").getByText("Waiting for the stop on the tool send").waitFor();
    if (width === "phone")
      for (const [tab, name] of [
        [admin, "stops"],
        [page, "run-stopped"],
      ] as const)
        await checkScreen(tab, name);
    expect(service.tools.at("/send")).toEqual([]);

    await press(admin, "Lift");
    await press(admin, "Lift the stop");
    await seeOutcome(admin, "The stop on the tool send is lifted.");
    await admin.getByRole("region", { name: "Lifted" }).getByText("by root").first().waitFor();
    await seeStatus(page, "Succeeded");
    await pollNow(page);
    await banner.waitFor({ state: "detached" });
    expect(service.tools.at("/send")).toHaveLength(1);
    await follow(page, "Stops");
    await see(page, "The key n8n cannot set or lift a stop.");
  });

  test("a stop whose reply is lost is found, and not set twice", async () => {
    const page = await signIn("root", { expected: /net::ERR_/ });
    await page.route(/\/v1\/stops$/, (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await page.getByLabel("Reason").fill("A drill.");
    await press(page, "Set the stop");
    await press(page, "Stop now");
    await seeOutcome(page, "The stop on every agent and tool is in force.");
    const { items } = (await as("root").get("/v1/stops")).body;
    expect(items).toMatchObject([{ tool: null, agent_id: null }]);
    await as("root").send("DELETE", `/v1/stops/${items[0].stop_id}`);
  });

  test("spend is shown against each budget, and by agent, model and day", async () => {
    for (let runs = 0; runs < 2; runs += 1) await invoke({ agent_id: "spender", active_tool_set: [] });
    const page = await signIn("audit");
    const cells = (name: string) =>
      page.locator("tr", { has: page.locator("strong", { hasText: name }) }).locator("td");
    await follow(page, "Spend");
    await see(page, "$3.00 of $10.00");
    await cells("hourly").filter({ hasText: "30 tokens of 30 tokensSpent" }).waitFor();
    await cells("spender").first().waitFor();
    expect(await cells("spender").allInnerTexts()).toEqual(["spender", "2", "20", "10", "$3.00"]);
    await checkScreen(page, "spend");
    await page.getByRole("combobox", { name: "Group by" }).selectOption("model");
    await cells("priced").first().waitFor();
    await page.getByRole("combobox", { name: "Group by" }).selectOption("day");
    const [{ day }] = (await as("audit").get("/v1/usage?group_by=day")).body.items;
    await page.getByLabel("Last day").fill(new Date(Date.parse(day) - DAY_MS).toISOString().slice(0, 10));
    await see(page, "No usage");
    await page.getByLabel("Last day").fill(day);
    await cells(day).first().waitFor();
  });

  test("actions across runs are filtered, show what ran and who approved it, and lead to the call", async () => {
    const [edited, rejected] = [await pausedPayment(), await pausedPayment({ amount: 700 })];
    await as("gateway").decide(edited.approvals[0], { decision: "edit", arguments: { amount: 50 }, reviewer: "Ana" });
    await as("gateway").decide(rejected.approvals[0], { decision: "reject" });
    const page = await signIn("audit");
    await follow(page, "Actions");
    // The approvals page has a filter of the same name.
    await page.getByRole("heading", { name: "Actions", exact: true }).waitFor();
    await page.getByRole("combobox", { name: "Tool" }).selectOption("pay");
    await seeCount(page, "2 actions");
    await checkScreen(page, "actions");
    await page.getByRole("combobox", { name: "Status" }).selectOption("succeeded");
    await seeCount(page, "1 action");
    expect((await page.locator("td").allInnerTexts()).slice(0, 4)).toEqual([
      "pay",
      "Succeeded",
      "amount: 50",
      "gateway",
    ]);
    await follow(page, "pay");
    await page.getByRole("dialog").getByText("Edited and approved by Ana").waitFor();
    await page.goBack();
    await page.locator(".row-link:focus").waitFor();
    await seeCount(page, "1 action");
  });
});
