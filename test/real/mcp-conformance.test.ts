import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { node24, npmPeer, pathWith } from "./peers.ts";

/** The newest release, and the first line that knows revision 2026-07-28. */
const RELEASE = "0.1.16";
const ALPHA = "0.2.0-alpha.12";

const HANDSHAKE_SCENARIOS = ["server-initialize", "ping", "tools-list", "tools-call-error", "dns-rebinding-protection"];
const STATELESS_SCENARIOS = [
  "server-stateless",
  "tools-list",
  "tools-call-error",
  "dns-rebinding-protection",
  "http-header-validation",
  "server-sse-multiple-streams",
  "caching",
  "input-required-result-unsupported-methods",
];

/** Checks that the suite counts as failed although they try something that we do not offer. docs/mcp-and-a2a.md has the other scenarios. */
const INAPPLICABLE_CHECKS: Record<string, string[]> = {
  // There are no prompts or resources to list.
  caching: [
    "sep-2549-prompts-list-caching-hints",
    "sep-2549-resources-list-caching-hints",
    "sep-2549-resources-templates-list-caching-hints",
  ],
  // These need diagnostic tools that ask the client for something, or log to it.
  "server-stateless": [
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "sep-2575-http-server-no-independent-requests-on-stream",
    "sep-2575-server-no-log-without-loglevel",
  ],
};

const CASES = [
  ...HANDSHAKE_SCENARIOS.map((scenario) => [RELEASE, "2025-11-25", scenario]),
  ...HANDSHAKE_SCENARIOS.map((scenario) => [ALPHA, "2025-11-25", scenario]),
  ...STATELESS_SCENARIOS.map((scenario) => [ALPHA, "2026-07-28", scenario]),
];

// The suite cannot send a key. It calls `test_error_handling` with no arguments, which any agent refuses.
const service = shareDeployment({ registry: { agents: { test_error_handling: iterativeAgent() } } });
const commands = new Map<string, string>();

beforeAll(async () => {
  for (const version of [RELEASE, ALPHA]) {
    commands.set(version, join(await npmPeer("@modelcontextprotocol/conformance", version), "conformance"));
  }
});

async function checksOf(
  version: string,
  revision: string,
  scenario: string,
): Promise<{ id: string; status: string }[]> {
  const results = mkdtempSync(join(service.folder, ".results-"));
  const args = ["server", "--url", `${service.api.url}/mcp`, "--scenario", scenario, "--output-dir", results];
  if (version === ALPHA) args.push("--spec-version", revision);
  const env = { ...process.env, PATH: pathWith(await node24()) };
  // It exits with 1 for an inapplicable check too, so the verdict is read from its results.
  const output = await new Promise((resolve) =>
    execFile(commands.get(version) ?? "", args, { env }, (_, stdout, stderr) => resolve(stdout + stderr)),
  );
  const [folder] = readdirSync(results);
  if (!folder) throw new Error(`The suite wrote no results:\n${output}`);
  return JSON.parse(readFileSync(join(results, folder, "checks.json"), "utf8"));
}

test.each(CASES)("conformance %s, revision %s: %s", async (version, revision, scenario) => {
  const checks = await checksOf(version, revision, scenario);
  const faults = checks.filter(({ status }) => status === "FAILURE" || status === "WARNING");
  expect(faults).toMatchObject((INAPPLICABLE_CHECKS[scenario] ?? []).map((id) => ({ id })));
  expect(checks.map(({ status }) => status)).toContain("SUCCESS");
});
