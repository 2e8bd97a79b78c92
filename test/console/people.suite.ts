import type { Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { checkScreen, expectInView, hasBrowser, openTab, type TabOptions } from "../support/browser.ts";
import { callsInTurn, httpTool } from "../support/deployment.ts";
import { type Login, type OidcProvider, PASSWORD, startOidcProvider } from "../support/oidc-provider.ts";
import { choose, follow, noticeOf, pollNow, press, see, seeCount, seeOutcome, shareConsole } from "./rig.ts";

describe.skipIf(!hasBrowser)("people in the console", { timeout: 180_000 }, () => {
  let provider: OidcProvider;
  beforeAll(async () => {
    provider = await startOidcProvider();
  });
  afterAll(() => provider?.close());
  const rules = [
    { when: "args.amount <= 1000", ask: "leads" },
    { when: "args.amount > 1000", ask: "finance" },
    { when: "args.amount == 2000", ask: "leads" },
  ];
  const { service, as, invoke, visit, review, signIn } = shareConsole({
    tools: {
      refund: httpTool("refund", { rules }),
      wire: httpTool("wire", { rules: [{ when: "true", ask: "desk" }] }),
    },
    approvers: {
      leads: { group: "support-leads", escalate: { after_ms: 4.5 * 3_600_000, to: "finance" } },
      finance: { group: "finance", quorum: 2 },
      desk: { group: "desk", escalate: { after_ms: 1, to: "finance" } },
    },
    env: () => provider.env,
  });
  const paid = () => service.tools.at("/refund").map(({ body }) => body.amount);
  const people = (page: Page) => page.getByRole("region", { name: "People" });
  const addressOf = ({ approvals }) => `${service.api.url}/console/#/approvals/${approvals[0].approval_id}`;
  const byToken = async (login: Login) => service.api.withKey(await provider.tokenFor(login));

  function refund(amount: number, more = {}, tool = "refund") {
    service.model.script(callsInTurn([[tool, { amount }]]));
    return invoke({ active_tool_set: [tool], ...more });
  }

  const ownBrowser = (url: string, options?: TabOptions) => openTab(url, { ...options, provider: provider.issuer });

  async function logIn(page: Page, login: Login) {
    await press(page, "Sign in");
    await page.getByLabel("Login").fill(login);
    await page.getByLabel("Password").fill(PASSWORD);
    await press(page, "Continue");
  }

  async function arrive(login: Login, url: string, options?: TabOptions) {
    const page = await ownBrowser(url, options);
    await logIn(page, login);
    await see(page, "Sign out");
    return page;
  }

  async function approve(page: Page) {
    await choose(page, "Approve");
    await press(page, "Approve the call");
  }

  /** What the service answers if a page that offers no form is made to send a vote all the same. */
  async function forceVote(page: Page, { approvals: [approval] }) {
    const token: string = await page.evaluate("sessionStorage.getItem('synedrix.key')");
    expect(await page.getByRole("radio").count()).toBe(0);
    return (await service.api.withKey(token).decide(approval)).status;
  }

  test("two members of Finance approve a large refund, which is sent once, after the second", async () => {
    // The requester is in Finance too, so that only having asked can bar them.
    const run = await refund(4000, { requested_by: "Fred@example.com" });
    const fred = await arrive("fred", addressOf(run));
    await see(fred, "You asked for this run, so you cannot decide its approvals.");
    expect(await forceVote(fred, run)).toBe(403);
    const otto = await arrive("otto", addressOf(run));
    await see(otto, "Only a member of finance can decide this. You are in staff.");
    await see(otto, "Nothing is waiting for you");
    expect(await forceVote(otto, run)).toBe(403);

    const fay = await arrive("fay", service.api.url, { width: "phone" });
    await seeCount(fay, "1 approval");
    await follow(fay, "Needs 2 members of finance");
    await people(fay).getByText("Fred@example.com").waitFor();
    expect(await fay.getByLabel("Your name").count()).toBe(0);
    await fay.getByRole("textbox", { name: "Comment" }).fill("The invoice matches.");
    await approve(fay);
    await seeOutcome(fay, /Your vote was recorded, and is not the last.*Still needed: 1 member of finance/);
    await checkScreen(fay, "approval-voted");
    await fay.reload();
    await seeOutcome(fay, "Your vote was recorded");
    expect(await forceVote(fay, run)).toBe(202);
    expect([(await as("n8n").read(run)).approvals[0].votes.length, paid()]).toEqual([1, []]);

    const finn = await arrive("finn", addressOf(run));
    await people(finn).getByText("The invoice matches.").waitFor();
    expect(finn.url()).toBe(addressOf(run));
    await approve(finn);
    await seeOutcome(finn, /Your decision was recorded.*Approved by fay@example.com and finn@example.com/);
    expect([(await as("n8n").rested(run)).status, paid()]).toEqual(["succeeded", [4000]]);
    await pollNow(fay);
    await seeOutcome(fay, "Your vote counted");

    const { items } = await as("audit").read(run, "/events");
    expect(items.find(({ type }) => type === "approval.closed").data.votes).toMatchObject([
      { person: "fay@example.com", decision: "approve" },
      { person: "finn@example.com", decision: "approve" },
    ]);
    await follow(finn, "Watch the run");
    await see(finn, "The audit chain is intact.");
    await finn.locator(".timeline > li", { hasText: /Approval refund.*by fay@example.com and finn@/ }).waitFor();
    await finn.locator(".timeline > li", { hasText: /Vote by fay@example.com.*1 member of finance/ }).waitFor();
  });

  test("an expired session returns to the same approval and draft, which the next person does not get", async () => {
    const run = await refund(60);
    const page = await arrive("lee", addressOf(run), { expected: /status of 401/ });
    await people(page)
      .getByText(/Escalates in 4 hours.*2 members of finance can then decide/)
      .waitFor();
    await choose(page, "Edit");
    await page.getByLabel("Edited arguments").fill('{"amount": 45}');
    const expired = await provider.sign({ email: "lee@example.com", exp: Date.now() / 1000 - 60 });
    await page.evaluate(`sessionStorage.setItem('synedrix.key', '${expired}')`);
    await pollNow(page);
    await expectInView(noticeOf(page, "Your session has ended."));
    await checkScreen(page, "session-ended");
    await press(page, "Sign in");
    expect(await page.getByLabel("Edited arguments").inputValue()).toBe('{"amount": 45}');
    expect(page.url()).toBe(addressOf(run));

    await press(page, "Sign out");
    expect(await page.evaluate("JSON.stringify(sessionStorage)")).not.toMatch(/amount|eyJ/);
    await press(page, "Sign in");
    await page.getByLabel("Login").waitFor();
  });

  test("a sign-in that fails says why", async () => {
    const page = await ownBrowser(`${service.api.url}/console/?code=stray`, { expected: /status of 40[13]/ });
    await seeOutcome(page, "That sign-in was not started in this tab.");
    await logIn(page, "nora");
    await seeOutcome(page, "OIDC_ROLES");
    expect(page.url()).toBe(`${service.api.url}/console/`);
    await page.route(`${provider.issuer}/**`, (route) => {
      const state = new URL(route.request().url()).searchParams.get("state");
      const answer = new URLSearchParams({ error: "access_denied", state, iss: provider.issuer });
      return route.fulfill({ status: 302, headers: { location: `${service.api.url}/console/?${answer}` } });
    });
    await press(page, "Sign in");
    await seeOutcome(page, "access_denied");
  });

  test("someone else's edit is shown before a vote, whether a poll or a refusal finds it", async () => {
    const run = await refund(60);
    const [asked] = run.approvals;
    const page = await signIn("hub", { width: "phone", expected: /status of 409/ });
    const edit = async (login: Login, amount: number) => {
      const [{ digest }] = (await as("n8n").read(run)).approvals;
      await (await byToken(login)).decide(asked, { decision: "edit", arguments: { amount }, digest });
    };
    const changes = () => page.getByRole("region", { name: "Decision" }).locator("del, ins").allInnerTexts();
    await review(page, run);
    await choose(page, "Approve");
    await edit("lee", 4999);
    await pollNow(page);
    await seeOutcome(page, "lee@example.com edited this after you opened it.");
    await page.reload();
    await seeOutcome(page, "Your decision was about the earlier version");
    expect([await changes(), await page.getByRole("radio").count()]).toEqual([
      ['  "amount": 60', '  "amount": 4999'],
      0,
    ]);
    await checkScreen(page, "approval-edited-meanwhile");
    await press(page, "Decide on the new version");
    await see(page, "Edited by lee@example.com.");

    await page.getByLabel("Your name").fill("Gil");
    await page.getByLabel("Your groups").fill("staff, Finance");
    await page.route(/\/decision$/, (route) => edit("lee", 5000).then(() => route.continue()), { times: 1 });
    await approve(page);
    await seeOutcome(page, "edited this after you opened it.");
    expect(await changes()).toEqual(['  "amount": 4999', '  "amount": 5000']);
    await press(page, "Decide on the new version");
    await approve(page);
    await seeOutcome(page, "Still needed: 1 member of finance.");
    await press(page, "Give another decision");
    await page.getByLabel("Your name").fill("Hal");
    await checkScreen(page, "approval-gateway");
    await approve(page);
    await seeOutcome(page, /Your decision was recorded.*Edited and approved by lee@example.com, Gil and Hal/);
    await as("n8n").rested(run);
    expect(paid()).toEqual([5000]);
  });

  test("a vote whose reply is lost is found, and can be changed to an edit or a rejection", async () => {
    const run = await refund(2000);
    const page = await signIn("clerk", { expected: /net::ERR_/ });
    await review(page, run);
    await page.route(/\/decision$/, (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await approve(page);
    await seeOutcome(page, "Still needed: 1 member of finance and 1 member of support-leads.");
    await press(page, "Change your decision");
    await choose(page, "Edit");
    expect(await page.getByRole("radio").count()).toBe(2);
    await page.getByLabel("Edited arguments").fill('{"amount": 1500}');
    await press(page, "Approve with changes");
    await seeOutcome(page, "Your vote was recorded");
    await see(page, "Edited by clerk.");
    await press(page, "Change your decision");
    await choose(page, "Reject");
    await press(page, "Reject the call");
    await seeOutcome(page, /Your decision was recorded.*Rejected/);
    expect(paid()).toEqual([]);
  });

  test("an escalated approval reaches those whom it has escalated to", async () => {
    const run = await refund(10, {}, "wire");
    onTestFinished(async () => void (await as("n8n").cancel(run)));
    const hasEscalated = async () => (await as("n8n").read(run)).approvals[0].escalations[0].escalated;
    await expect.poll(hasEscalated, { timeout: 30_000 }).toBe(true);
    expect((await as("clerk").decide(run.approvals[0])).status).toBe(202);
    const page = await signIn("clerk");
    await review(page, run);
    await people(page)
      .getByText(/Escalated.*2 members of finance can now decide in place of desk/)
      .waitFor();
    await seeOutcome(page, "Still needed: 1 member of desk or 1 member of finance.");
    await visit(page, `runs/${run.invocation_id}`);
    await page.locator(".timeline > li", { hasText: "Escalated to finance" }).waitFor();
    await checkScreen(page, "run-escalated");
  });
});
