import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, chromium, type Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";

const PATIENCE_MS = 30_000;
const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

const { CHROMIUM_PATH, PATH = "", REQUIRE_POSTGRES } = process.env;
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

/** One Chromium for a file or a `describe`. */
export function shareBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath, args: FLAGS });
  });
  afterAll(() => browser?.close());

  /**
   * A fresh tab, which fails its test on any request to another origin and on any error in the browser's console.
   * Chromium logs each request that fails there, so a test that expects some gives their pattern.
   */
  return async function openTab(url: string, expected?: RegExp): Promise<Page> {
    const context = await browser.newContext({ viewport: { width: 1280, height: 860 } });
    context.setDefaultTimeout(PATIENCE_MS);
    const page = await context.newPage();
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(String(error.stack)));
    page.on("console", (message) => {
      const isExpected = expected?.test(message.text());
      if (message.type() === "error" && !isExpected) faults.push(`${message.text()} at ${message.location().url}`);
    });
    context.on("request", (request) => {
      if (new URL(request.url()).origin !== new URL(url).origin) faults.push(`outside request: ${request.url()}`);
    });
    onTestFinished(async () => {
      const seen = [...faults];
      await context.close();
      expect(seen).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}
