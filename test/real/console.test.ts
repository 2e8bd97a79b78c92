// CI has no time for all of the console's suites. These cover its lists, run pages and reports.
import { afterAll } from "vitest";
import { closeBrowser } from "../support/browser.ts";
import "../console/inbox.suite.ts";
import "../console/runs.suite.ts";
import "../console/oversight.suite.ts";

afterAll(closeBrowser);
