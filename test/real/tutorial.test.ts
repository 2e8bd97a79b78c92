import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { Client } from "../../src/client/index.ts";
import { scratchFolder } from "../support/scratch-folder.ts";
import { startToolServer } from "../support/tool-server.ts";
import { readTutorial, splitAtN8n, startReader } from "../support/tutorial.ts";
import { callerWorkflow, patiently, prepareN8n } from "./n8n-server.ts";
import { INSTALL_TIMEOUT_MS } from "./peers.ts";

// Follows all of docs/tutorial.md, with the packed tarball, npm and n8n. It needs the package registry.

const PROJECT = fileURLToPath(new URL("../..", import.meta.url));
const N8N_KEY = "tutorial-key-of-n8n";

test("the tutorial goes as it says, from the tarball to n8n", { timeout: INSTALL_TIMEOUT_MS }, async () => {
  const folder = scratchFolder();
  await promisify(execFile)("npm", ["pack", "--pack-destination", folder], { cwd: PROJECT });
  const [n8n, reports] = await Promise.all([prepareN8n(), startToolServer()]);
  onTestFinished(async () => void (await Promise.all([n8n.close(), reports.close()])));

  // npm keeps its own settings, such as the registry's address, but not those of the project that ran this test.
  const inherited = Object.entries(process.env).filter(([name]) =>
    /^(PATH|HOME|NODE_EXTRA_CA_CERTS|npm_config_(registry|cafile|cache|userconfig)|(https?|no)_proxy)$/i.test(name),
  );
  const env = { ...Object.fromEntries(inherited), npm_config_prefer_offline: "true", npm_config_audit: "false" };
  const reader = await startReader(folder, env, { "http://localhost:5678": n8n.url });
  const [withoutN8n, withN8n] = splitAtN8n(readTutorial());
  await reader.follow(withoutN8n);

  const installed = join(folder, "node_modules/synedrix-agent-runtime");
  expect(readdirSync(join(installed, "docs"))).toEqual(readdirSync(join(PROJECT, "docs")));
  expect(existsSync(join(installed, "examples/refund-desk/graphs/agent.yaml"))).toBe(true);

  const shipped = readFileSync(join(installed, "examples/n8n/call-and-wait.json"), "utf8");
  const workflow = JSON.parse(shipped.replaceAll("http://langgraph-agent:8765", reader.serviceUrl));
  const credential = { id: "synedrixInvoker", name: "key", type: "httpBearerAuth", data: { token: N8N_KEY } };
  await n8n.install([workflow, callerWorkflow()], [credential], ["/webhook/caller"]);
  const invocation = JSON.parse(readFileSync(join(folder, "invocation.json"), "utf8").replaceAll("T-7", "T-8"));
  await fetch(`${n8n.url}/webhook/caller`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ id: workflow.id, invocation, report_to: `${reports.url}/report` }),
  });
  const client = new Client({ url: reader.serviceUrl, apiKey: N8N_KEY });
  await patiently(async () => expect((await client.getInvocation("T-8")).status).toBe("awaiting_approval"));

  await reader.follow(withN8n);
  const report = await reports.waitFor(({ path }) => path === "/report");
  expect(report.body).toMatchObject({ invocation_id: "T-8", branch: "done" });
});
