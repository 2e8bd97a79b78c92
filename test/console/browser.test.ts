// The suites share one file, since loading the service and starting Chromium for each would cost more than its tests.
import { afterAll } from "vitest";
import { closeBrowser } from "../support/browser.ts";
import "./people.suite.ts";
import "./deciding.suite.ts";
import "./approval-kinds.suite.ts";
import "./governance.suite.ts";
import "./callbacks.suite.ts";
import "./receipts.suite.ts";
import "./inputs.suite.ts";

afterAll(closeBrowser);
