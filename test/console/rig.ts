import type { Page } from "playwright-core";
import { expect } from "vitest";
import { expectInView, openTab, type TabOptions } from "../support/browser.ts";
import { type Blueprint, callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";

const ROLES = {
  n8n: ["invoker"],
  desk: ["invoker", "approver"],
  gateway: ["approver"],
  audit: ["auditor"],
  root: ["admin"],
  hub: ["approver"],
  clerk: ["approver"],
};
const TRAITS = { hub: { gateway: true }, clerk: { groups: ["finance"] } };
type KeyName = keyof typeof ROLES;
type Paused = { approvals: { approval_id: string }[] };

export const BOTH_WIDTHS = ["desktop", "phone"] as const;
export const secretOf = (name: string) => `${name}-0123456789abcdef0123456789abcdef`;

export const see = (page: Page, text: string | RegExp) =>
  page.getByText(text).filter({ visible: true }).first().waitFor();
export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
export const press = (page: Page, name: string) => button(page, name).click();
export const follow = (page: Page, name: string | RegExp) => page.getByRole("link", { name }).first().click();
export const choose = (page: Page, name: string) => page.getByRole("radio", { name: new RegExp(`^${name}`) }).check();
export const seeStatus = (page: Page, hasText: string) =>
  page.getByRole("status", { name: "Status" }).filter({ hasText }).waitFor();
export const seeCount = (page: Page, text: string) =>
  page.getByRole("status", { name: "Count" }).getByText(text, { exact: true }).waitFor();
export const noticeOf = (page: Page, hasText: string | RegExp) => page.locator(".notice", { hasText }).first();

/** An outcome counts only if it is inside the viewport and has the focus. Gives its text. */
export async function seeOutcome(page: Page, text: string | RegExp): Promise<string> {
  const notice = noticeOf(page, text);
  await expectInView(notice);
  expect(await notice.and(page.locator(":focus")).count()).toBe(1);
  return notice.innerText();
}

/** A tab that is shown again polls at once, which saves a test the wait for its timer. */
export const pollNow = (page: Page) => page.evaluate("document.dispatchEvent(new Event('visibilitychange'))");

export async function enterKey(page: Page, key: string) {
  await page.getByLabel("API key").fill(key);
  await page.keyboard.press("Enter");
}

/** One deployment for a suite. `more` is laid over three tools, and an agent that may call any tool. */
export function shareConsole(
  more: { tools?: object; agents?: object; approvers?: object; budgets?: object; models?: object } & Omit<
    Blueprint,
    "registry"
  > = {},
) {
  const { files, env, ...entries } = more;
  const parameters = { type: "object", properties: { amount: { type: "number" } } };
  const tools = {
    lookup: httpTool("lookup", { effect: "read" }),
    send: httpTool("send"),
    pay: httpTool("pay", {
      description: "Pays a refund to a customer.",
      approval: { when: "args.amount > 100" },
      parameters,
    }),
    ...more.tools,
  };
  const agents = { agent: iterativeAgent(Object.keys(tools), { limits: { max_steps: 100 } }), ...more.agents };
  const registry = { ...entries, tools, agents };
  const service = shareDeployment({
    registry,
    files,
    env: (urls) => ({
      API_KEYS: JSON.stringify(
        Object.entries(ROLES).map(([name, roles]) => ({ name, roles, secret: secretOf(name), ...TRAITS[name] })),
      ),
      ...(typeof env === "function" ? env(urls) : env),
    }),
  });
  const as = (name: KeyName) => service.api.withKey(secretOf(name));
  const invoke = async (fields = {}, name: KeyName = "n8n") =>
    (await as(name).invoke({ active_tool_set: ["lookup", "send", "pay"], ...fields })).body;
  const visit = (page: Page, path: string) => page.goto(`${service.api.url}/console/#/${path}`);
  return {
    ...{ service, registry, openTab, as, invoke, visit },
    async review(page: Page, { approvals }: Paused) {
      await page.evaluate("document.querySelector('.title')?.setAttribute('data-old', '')");
      await visit(page, `approvals/${approvals[0].approval_id}`);
      await page.locator(".title:not([data-old])").waitFor();
    },
    async signIn(name: KeyName, options?: TabOptions) {
      const page = await openTab(`${service.api.url}/console/`, options);
      if (service.env.OIDC_ISSUER) await page.getByText("Use an API key").click();
      await enterKey(page, secretOf(name));
      await see(page, "Change key");
      return page;
    },
    pausedPayment(args: object | string = { amount: 500 }, name: KeyName = "n8n") {
      service.model.script(callsInTurn([["pay", args]]));
      return invoke({}, name);
    },
  };
}
