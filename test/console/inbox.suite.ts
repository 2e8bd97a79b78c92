import type { Page } from "playwright-core";
import { beforeAll, describe, expect, test } from "vitest";
import { checkScreen, expectInView, hasBrowser } from "../support/browser.ts";
import { iterativeAgent } from "../support/deployment.ts";
import { BOTH_WIDTHS, follow, press, see, seeCount, seeOutcome, shareConsole } from "./rig.ts";

describe.skipIf(!hasBrowser)("the console's lists", { timeout: 180_000 }, () => {
  const { service, as, invoke, visit, signIn } = shareConsole({ agents: { other: iterativeAgent(["send"]) } });
  const row = (page: Page, order: number) => page.locator(".queue-link", { hasText: `order: o${order}.` });
  const seeOpen = (page: Page, order: number) =>
    page.locator(".members").getByText(`o${order}.`, { exact: true }).waitFor();
  const runs: Awaited<ReturnType<typeof invoke>>[] = [];

  beforeAll(async () => {
    service.model.script(({ turn, input }) => (turn === 0 ? { calls: [JSON.parse(input)] } : "done"));
    for (let order = 1; order <= 60; order += 1) {
      const name = order % 20 === 0 ? "send" : "pay";
      const input = JSON.stringify({ name, arguments: { amount: 500 + order, order: `o${order}.` } });
      const gate = name === "send" && { agent_id: "other", approval_requirements: [{ tool: name }] };
      runs.push(await invoke({ invocation_id: `run-${order}`, input, active_tool_set: [name], ...gate }));
    }
  }, 180_000);

  test("the inbox is oldest first, with true counts, filters and a search past the first page", async () => {
    const page = await signIn("gateway");
    await seeCount(page, "The first 50 of 60 approvals");
    await expect.poll(() => page.title(), { timeout: 30_000 }).toBe("(60) Approvals · Synedrix console");
    expect(await page.locator(".queue-link").first().innerText()).toContain("order: o1.");
    await page.getByLabel("Search").pressSequentially("O59. pay");
    await seeCount(page, "1 found in 60 approvals");
    await row(page, 59).waitFor();
    await page.getByLabel("Search").fill("nowhere");
    await follow(page, "Clear the filters");
    await page.getByRole("combobox", { name: "Tool" }).selectOption("pay");
    await seeCount(page, "The first 50 of 57 approvals");
    await page.getByRole("combobox", { name: "Tool" }).selectOption("");
    await page.getByRole("combobox", { name: "Agent" }).selectOption("other");
    await page.getByRole("combobox", { name: "Order" }).selectOption("newest");
    await seeCount(page, "3 approvals");
    await page.locator(".queue li:first-child", { hasText: "o60." }).waitFor();
    await checkScreen(page, "inbox");
  });

  test.each(BOTH_WIDTHS)(
    "at %s width, the inbox keeps its place, filter and focus, and steps by key",
    async (width) => {
      const page = await signIn("gateway", { width });
      await page.getByRole("combobox", { name: "Tool" }).selectOption("pay");
      await seeCount(page, "The first 50 of 57 approvals");
      await row(page, 52).click();
      await seeOpen(page, 52);
      await page.goBack();
      await expectInView(row(page, 52).and(page.locator(":focus")));

      await page.keyboard.press("Enter");
      await see(page, "50 of 57");
      await page.getByRole("link", { name: "Next" }).waitFor();
      for (const [key, order] of [
        ["j", 53],
        ["j", 54],
        ["k", 53],
      ] as const) {
        await page.keyboard.press(key);
        await seeOpen(page, order);
      }
      await page.getByRole("textbox", { name: "Comment" }).pressSequentially("juk");
      await seeOpen(page, 53);
      await follow(page, "← Approvals");
      await expectInView(row(page, 53).and(page.locator(":focus")));
      expect(await page.getByRole("combobox", { name: "Tool" }).inputValue()).toBe("pay");
    },
  );

  test.each(BOTH_WIDTHS)("at %s width, the list of runs does too", async (width) => {
    const page = await signIn("n8n", { width });
    const focused = (name: string) => page.getByRole("link", { name, exact: true }).and(page.locator(":focus"));
    await page.getByRole("combobox", { name: "Agent" }).selectOption("agent");
    await page.locator("tbody tr:first-child", { hasText: "run-59" }).waitFor();
    await seeCount(page, "The newest 50 runs");
    await press(page, "Show more");
    await seeCount(page, "57 runs");
    await page.getByRole("link", { name: "run-4", exact: true }).click();
    await see(page, "54 of 57");
    await page.goBack();
    await expectInView(focused("run-4"));

    await page.keyboard.press("Enter");
    await see(page, "54 of 57");
    await page.keyboard.press("j");
    await page.getByRole("heading", { name: "run-3" }).waitFor();
    await page.keyboard.press("u");
    await expectInView(focused("run-3"));
    expect(await page.getByRole("combobox", { name: "Agent" }).inputValue()).toBe("agent");
  });

  // These two come last, since they change the counts.
  test("approvals are worked through by keyboard alone, and a decided one keeps its place", async () => {
    const page = await signIn("gateway");
    await row(page, 10).press("Enter");
    await seeOpen(page, 10);
    // The keys pass the JSON and the run's link, choose Approve, and pass the name and the comment.
    for (const key of ["Tab", "Tab", "Tab", "Space", "Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
    await seeOutcome(page, "Your decision was recorded.");
    await seeCount(page, "The first 50 of 59 approvals");
    await page.keyboard.press("j");
    await seeOpen(page, 11);
    await page.keyboard.press("k");
    await seeOpen(page, 9);
    expect((await as("n8n").rested(runs[9])).actions).toMatchObject([{ status: "succeeded" }]);
  });

  test("an edited approval's row and page show what was paid", async () => {
    await as("gateway").decide(runs[0].approvals[0], { decision: "edit", arguments: { amount: 30 } });
    const page = await signIn("audit");
    await visit(page, "approvals?status=edited");
    await seeCount(page, "1 approval");
    expect(await page.locator(".queue-link > .hash").innerText()).toBe("amount: 30");
    await follow(page, "Edited from amount: 501");
    await see(page, "Arguments, as edited and approved");
    expect(await page.locator(".members dd").allInnerTexts()).toEqual(["30"]);
    await checkScreen(page, "approval-edited");
  });
});
