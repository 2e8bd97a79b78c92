import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import axe from "axe-core";
import { type Browser, type BrowserContext, chromium, type Locator, type Page } from "playwright-core";
import { expect, onTestFinished } from "vitest";

const TIMEOUT_MS = 30_000;
/**
 * Chromium draws its toolbar and address bar as web pages, even headless, and starts a process ahead for the next page.
 * This list replaces Playwright's, so it ends with those of Playwright's that would reach the network.
 */
const UNUSED_FEATURES = [
  ...["InitialWebUI", "WebUIReloadButton", "WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup"],
  ...["PreloadTopChromeWebUI", "SpareRendererForSitePerProcess", "RenderDocument", "PaintHolding"],
  ...["AimEnabled", "HttpsUpgrades", "LensOverlay", "MediaRouter", "NetworkTimeServiceQuerying", "OptimizationHints"],
  ...["PreconnectToSearch", "Translate", "AutofillServerCommunication"],
];
const FLAGS = [
  `--disable-features=${UNUSED_FEATURES.join(",")}`,
  "--disable-site-isolation-trials",
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

const WIDTHS = { desktop: { width: 1280, height: 860 }, phone: { width: 375, height: 667 } };
type Width = keyof typeof WIDTHS;

const { CHROMIUM_PATH, CONSOLE_SCREENSHOTS, PATH = "", REQUIRE_POSTGRES } = process.env;
const onPath = PATH.split(delimiter).flatMap((folder) =>
  ["chromium", "chromium-browser"].map((name) => join(folder, name)),
);
const executablePath = CHROMIUM_PATH || onPath.find((path) => existsSync(path));

export const hasBrowser = executablePath !== undefined;
if (!hasBrowser) {
  const message = "The console's browser tests need Chromium: put `chromium` on PATH or set CHROMIUM_PATH.";
  if (REQUIRE_POSTGRES === "1") throw new Error(message);
  console.warn(`${message} Skipping them.`);
}

export type TabOptions = {
  expected?: RegExp;
  width?: Width;
  /** An identity provider's origin. The tab may go there, and shares no cookie with any other. */
  provider?: string;
};

let started: Promise<{ browser: Browser; shared: BrowserContext }> | undefined;
/** A new tab costs a process, so a test takes one that an earlier test has left. */
const idleTabs: Page[] = [];

async function launch() {
  const browser = await chromium.launch({ executablePath, args: FLAGS });
  // Tabs share only the HTTP cache, since the console keeps all else in `sessionStorage`.
  return { browser, shared: await browser.newContext() };
}

export async function closeBrowser(): Promise<void> {
  await (await started)?.browser.close();
}

async function release(page: Page): Promise<void> {
  await page.unrouteAll({ behavior: "ignoreErrors" });
  await page.evaluate("sessionStorage.clear()");
  await page.goto("about:blank");
  idleTabs.push(page);
}

/**
 * An empty tab, which fails its test on any request to another origin and on any error in the browser's console.
 * Chromium logs each request that fails there, so a test that expects some gives their pattern.
 */
export async function openTab(url: string, { expected, width = "desktop", provider }: TabOptions = {}): Promise<Page> {
  started ??= launch();
  const { browser, shared } = await started;
  const page = provider ? await browser.newPage() : (idleTabs.pop() ?? (await shared.newPage()));
  page.setDefaultTimeout(TIMEOUT_MS);
  await page.setViewportSize(WIDTHS[width]);
  const errors: string[] = [];
  page.on("pageerror", (error) => errors.push(String(error.stack)));
  page.on("console", (message) => {
    const isExpected = expected?.test(message.text());
    if (message.type() === "error" && !isExpected) errors.push(`${message.text()} at ${message.location().url}`);
  });
  page.on("request", (request) => {
    if (![new URL(url).origin, provider].includes(new URL(request.url()).origin))
      errors.push(`outside request: ${request.url()}`);
  });
  onTestFinished(async ({ task }) => {
    const seen = [...errors];
    for (const event of ["pageerror", "console", "request"]) page.removeAllListeners(event);
    await (provider || task.result?.state === "fail" ? page.close() : release(page));
    expect(seen).toEqual([]);
  });
  await page.goto(url);
  return page;
}

/** Waits for the element, which must then lie wholly inside the viewport although the test has not scrolled to it. */
export async function expectInView(element: Locator): Promise<void> {
  await element.waitFor();
  const { x, y, width, height } = await element.boundingBox();
  const viewport = element.page().viewportSize();
  const margins = { top: y, left: x, bottom: viewport.height - y - height, right: viewport.width - x - width };
  expect(Object.entries(margins).filter(([, margin]) => margin < -1)).toEqual([]);
}

/**
 * Checks the screen as it stands, light at desktop width and dark at phone width: axe-core finds nothing serious, and
 * nothing is wider than the page. With CONSOLE_SCREENSHOTS set to a folder, it also saves a picture of each.
 */
export async function checkScreen(page: Page, name: string): Promise<void> {
  const before = page.viewportSize();
  await page.locator(".loading").first().waitFor({ state: "detached" });
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
  for (const [width, size] of Object.entries(WIDTHS)) {
    await page.setViewportSize(size);
    await page.emulateMedia({ colorScheme: width === "phone" ? "dark" : "light" });
    if (CONSOLE_SCREENSHOTS) {
      const fullPage = (await page.locator("dialog[open]").count()) === 0;
      await page.screenshot({ path: join(CONSOLE_SCREENSHOTS, `${name}-${width}.png`), fullPage });
    }
    const violations: axe.Result[] = await page.evaluate(
      "axe.run({ preload: false, resultTypes: ['violations'] }).then(({ violations }) => violations)",
    );
    const serious = violations
      .filter(({ impact }) => impact === "serious" || impact === "critical")
      .flatMap(({ id, nodes }) => nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`));
    expect(serious, `${name} at ${width} width`).toEqual([]);
    expect(await page.evaluate("document.documentElement.scrollWidth"), name).toBeLessThanOrEqual(size.width);
  }
  await page.emulateMedia({ colorScheme: "light" });
  await page.setViewportSize(before);
}
