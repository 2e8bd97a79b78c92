import type { Page } from "playwright-core";
import { describe, expect, test } from "vitest";
import { checkScreen, hasBrowser } from "../support/browser.ts";
import { iterativeAgent } from "../support/deployment.ts";
import {
  BOTH_WIDTHS,
  button,
  choose,
  enterKey,
  follow,
  pollNow,
  press,
  secretOf,
  see,
  seeOutcome,
  shareConsole,
} from "./rig.ts";

describe.skipIf(!hasBrowser)("deciding in the console", { timeout: 180_000 }, () => {
  const { service, openTab, as, invoke, review, signIn, pausedPayment } = shareConsole({
    agents: { hasty: iterativeAgent(["pay"], { approval_ttl_ms: 1000 }) },
  });
  const paid = () => service.tools.at("/pay").map(({ body }) => body);
  const editor = (page: Page) => page.getByLabel("Edited arguments");

  async function edit(page: Page, text: string) {
    await choose(page, "Edit");
    await editor(page).fill(text);
  }

  /** Lets `first` happen between the click and the request's arrival. */
  const overtake = (page: Page, first: () => Promise<unknown>) =>
    page.route(/\/decision$/, (route) => first().then(() => route.continue()), { times: 1 });

  describe.each(BOTH_WIDTHS)("at %s width", (width) => {
    test("a refused edit, and then a lost race, are in view and have the focus", async () => {
      const run = await pausedPayment({ amount: 300, note: "A line.\n".repeat(30) });
      const page = await signIn("desk", { width, expected: /status of (422|409)/ });
      await review(page, run);
      await edit(page, "{amount");
      await see(page, "This is not valid JSON");
      await editor(page).fill('{"amount": "lots"}');
      await press(page, "Approve with changes");
      await seeOutcome(page, "arguments.amount");

      await editor(page).fill('{"amount": 30}');
      await overtake(page, () => as("gateway").decide(run.approvals[0], { decision: "approve", reviewer: "finance" }));
      await press(page, "Approve with changes");
      const told = await seeOutcome(page, "Someone else decided this first, so your decision was not used.");
      expect(told).toMatch(/Approved by finance with the key gateway.*What stands: amount: 300/s);
      expect(paid()).toMatchObject([{ amount: 300 }]);
      if (width === "phone") await checkScreen(page, "approval-lost-race");
    });

    test("an open approval closes by itself when it is decided, cancelled or expired", async () => {
      const page = await signIn("gateway", { width });
      const decided = await pausedPayment();
      await review(page, decided);
      await as("desk").decide(decided.approvals[0], { decision: "reject" });
      // One of the cases waits for the page's own timer.
      if (width === "phone") await pollNow(page);
      await seeOutcome(page, /closed while you had it open.*Rejected with the key desk/);

      const cancelled = await pausedPayment();
      await review(page, cancelled);
      await edit(page, '{"amount": 5}');
      await as("n8n").cancel(cancelled);
      await pollNow(page);
      await seeOutcome(page, /your decision was not used.*its run ended first/);
      expect(await page.getByRole("radio").count()).toBe(0);
      await see(page, "What you had typed");

      const hasty = await invoke({ agent_id: "hasty", active_tool_set: ["pay"] });
      const pending = (await as("audit").get(`/v1/approvals/${hasty.approvals[0].approval_id}`)).body;
      // The first read is the one taken above, so that a slow machine still opens the approval before it expires.
      await page.route(
        `**/approvals/${pending.approval_id}`,
        (route) => route.fulfill({ json: { ...pending, ...hasty.approvals[0] } }),
        { times: 1 },
      );
      await review(page, hasty);
      await expect.poll(async () => (await as("n8n").read(hasty)).approvals, { timeout: 30_000 }).toEqual([]);
      await pollNow(page);
      await seeOutcome(page, "Expired: nobody decided in time");
    });

    test("an edit is not dropped by Approve, a link or a reload, and Enter decides nothing", async () => {
      const run = await pausedPayment({ amount: 900 });
      const page = await signIn("gateway", { width });
      const sent: unknown[] = [];
      page.on("request", (request) => request.method() === "POST" && sent.push(request.postDataJSON()));
      await review(page, run);
      await edit(page, '{"amount": 9}');
      await page.getByRole("textbox", { name: "Comment" }).fill("A typo.");
      for (const field of [
        page.getByRole("textbox", { name: "Comment" }),
        page.getByLabel("Your name"),
        page.getByRole("radio", { checked: true }),
      ])
        await field.press("Enter");

      await choose(page, "Approve");
      await seeOutcome(page, "“Approve” would not use what you typed under “Edit”.");
      expect(await button(page, "Approve the call").isDisabled()).toBe(true);
      await press(page, "Go back to it");
      await follow(page, run.invocation_id);
      await see(page, "Timeline");
      await page.goBack();
      expect(await editor(page).inputValue()).toBe('{"amount": 9}');
      await page.reload();
      expect(await editor(page).inputValue()).toBe('{"amount": 9}');
      if (width === "phone") await checkScreen(page, "approval-edit");

      expect(sent).toEqual([]);
      await press(page, "Approve with changes");
      await seeOutcome(page, "Your decision was recorded.");
      expect(sent).toEqual([
        { decision: "edit", arguments: { amount: 9 }, comment: "A typo.", digest: run.approvals[0].digest },
      ]);
      await as("n8n").rested(run);
      expect(paid()).toEqual([{ amount: 9 }]);
    });

    test("when a reply is lost, the console checks and says what happened", async () => {
      const page = await signIn("gateway", { width, expected: /net::ERR_/ });
      const run = await pausedPayment();
      await review(page, run);
      await choose(page, "Approve");
      await page.route(/\/decision$/, (route) => route.abort(), { times: 1 });
      await press(page, "Approve the call");
      await seeOutcome(page, "your decision is not on record");

      await page.route(/\/v1\/approvals\//, async (route) => {
        if (route.request().method() === "POST") await route.fetch();
        await route.abort();
      });
      await press(page, "Approve the call");
      await seeOutcome(page, "Your decision may have been recorded.");
      await page.unrouteAll({ behavior: "wait" });
      await pollNow(page);
      await seeOutcome(page, "The reply was lost, but your decision was recorded.");
      await as("n8n").rested(run);
      expect(paid()).toHaveLength(1);
    });
  });

  test("an edit can be discarded on purpose, and the same decision by someone else is not taken for one's own", async () => {
    const run = await pausedPayment();
    const page = await signIn("desk");
    await review(page, run);
    await edit(page, '{"amount": 9}');
    await choose(page, "Approve");
    await press(page, "Discard it");
    await overtake(page, () => as("gateway").decide(run.approvals[0], { decision: "approve", reviewer: "finance" }));
    await press(page, "Approve the call");
    await seeOutcome(page, /Someone else decided this first.*Approved by finance/);
  });

  test("changing key clears the last reviewer's name and drafts", async () => {
    const run = await pausedPayment();
    const page = await signIn("desk");
    await review(page, run);
    await edit(page, '{"amount": 9}');
    await page.getByLabel("Your name").fill("Ana");
    await press(page, "Change key");
    expect(await page.evaluate("JSON.stringify(sessionStorage)")).not.toMatch(/Ana|amount/);
    await enterKey(page, secretOf("gateway"));
    await choose(page, "Approve");
    await press(page, "Approve the call");
    await seeOutcome(page, "Approved with the key gateway");
  });

  test("a key that stops working returns to the same draft, which another key does not get", async () => {
    const page = await signIn("desk", { expected: /status of 401/ });
    await review(page, await pausedPayment());
    await edit(page, '{"amount": 9}');
    await page.getByLabel("Your name").fill("Ana");
    for (const [name, reviewer] of [
      ["desk", "Ana"],
      ["gateway", ""],
    ]) {
      await page.evaluate("sessionStorage.setItem('synedrix.key', 'withdrawn')");
      await pollNow(page);
      await enterKey(page, secretOf(name));
      expect(await page.getByLabel("Your name").inputValue()).toBe(reviewer);
      expect(await editor(page).count()).toBe(reviewer ? 1 : 0);
    }
  });

  test("a wrong key, and what a key may not do, get plain messages", async () => {
    const run = await pausedPayment({ amount: 500 }, "desk");
    const page = await openTab(service.api.url, { expected: /status of 401/ });
    await enterKey(page, "not-a-key");
    await see(page, "That key is not known here.");
    await checkScreen(page, "sign-in");
    await enterKey(page, "ключ");
    await see(page, "A key has only plain letters");
    await enterKey(page, secretOf("audit"));
    await review(page, run);
    await see(page, "The key audit cannot decide approvals. That needs the role approver, and it has auditor.");
    await press(page, "Change key");
    await enterKey(page, secretOf("desk"));
    await see(page, "The key desk started this run, so it cannot decide its approvals.");
    expect(await page.getByRole("radio").count()).toBe(0);
  });
});
