// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the registry's own references
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { loadRegistry } from "../../src/registry/load.ts";
import { registrySecretWarnings } from "../../src/registry/secrets.ts";
import { callsInTurn, deploy, httpTool, iterativeAgent } from "../support/deployment.ts";
import { scratchFolder } from "../support/scratch-folder.ts";

const KEY = "AIzaSy+7c1/9f3b2e8d4a6";

function secretsOf(tool: object, environment: Record<string, string>) {
  return loadRegistry(scratchFolder({ "a.yaml": stringify({ tools: { t: tool } }) }), environment).secrets;
}

test.each<[string, Record<string, string>, string[]]>([
  ["http://t/?key=${MAPS}", { MAPS: "7c19f3b2" }, ["7c19f3b2"]],
  ["http://t/?k=${MAPS_KEY}", { MAPS_KEY: "7c19f3b2" }, ["7c19f3b2"]],
  ["http://t/?k=${MAPS}", { MAPS: KEY }, [KEY]],
  ["${HOOK}", { HOOK: "http://t/run?api-version=2016-10-01&sig=7c19%2Ff3b2" }, ["7c19%2Ff3b2", "7c19/f3b2"]],
  [`http://t/?access_token=${KEY}`, {}, [KEY]],
  ["http://t/?code=standard&sort_key=created_at_descending", {}, []],
  ["http://t/?region=${AREA}&org=${ORG_ID}", { AREA: "eu-central-1", ORG_ID: "0af7651916cd43dd8448eb21" }, []],
  ["${BASE}/projects/${PROJECT_KEY}", { BASE: "http://a-long-host-name.test", PROJECT_KEY: "PLATFORM" }, []],
])("the URL %s with %j has the secrets %j", (url, environment, secrets) => {
  expect(secretsOf({ kind: "http", url }, environment)).toEqual(secrets);
});

test("a key is found in a header of any name, and in the query of a URL that a tool is handed", () => {
  const headers = { "x-maps": "${MAPS_KEY}", "x-team": "${TEAM}" };
  expect(secretsOf({ kind: "http", url: "http://t", headers }, { MAPS_KEY: KEY, TEAM: "platform" })).toEqual([KEY]);
  expect(secretsOf({ kind: "mcp", command: "s", args: ["http://t/?key=${MAPS}"] }, { MAPS: KEY })).toEqual([KEY]);
});

test("a module tool's env is masked as an MCP server's is", () => {
  const tool = { kind: "module", path: "./t.mjs", env: { CRM: "${CRM}", MODE: "production" } };
  const folder = scratchFolder({ "a.yaml": stringify({ tools: { t: tool } }), "t.mjs": "" });
  expect(loadRegistry(folder, { CRM: KEY }).secrets).toEqual([KEY]);
});

test("a weak secret is named by its variable, and a short setting that is no credential is passed over", () => {
  const environment = { STAGE: "production", DEBUG: "1", CRM_TOKEN: "hush", MAPS_KEY: KEY };
  const env = Object.fromEntries(Object.keys(environment).map((name) => [name, `\${${name}}`]));
  const warnings = registrySecretWarnings(secretsOf({ kind: "mcp", command: "s", env }, environment), environment);
  expect(warnings.toSorted()).toEqual([
    expect.stringMatching(/^CRM_TOKEN .*too short to be masked/),
    expect.stringMatching(/^STAGE .*ordinary word/),
  ]);
});

test("a key in a tool's query, echoed by its 404, reaches neither the model nor the envelope", async () => {
  const tools = { geocode: httpTool("geocode?key=${MAPS_KEY}", { effect: "read", description: "Finds a place." }) };
  const deployment = await deploy({
    registry: { tools, agents: { agent: iterativeAgent(["geocode"]) } },
    env: { MAPS_KEY: KEY },
  });
  deployment.tools.handle(({ path }) => ({ status: 404, body: `Cannot POST ${path}` }));
  deployment.model.script(callsInTurn([["geocode"]]));
  const { body } = await (await deployment.start()).invoke({ active_tool_set: ["geocode"] });
  expect(deployment.tools.requests[0]?.path).toContain("9f3b2e8d4a6");
  expect(body.output).toContain("Cannot POST /geocode?key=[redacted]");
  expect(JSON.stringify([body, deployment.model.requests])).not.toContain("9f3b2e8d4a6");
});

test("serve tells the operator of weak secrets and misspelt settings as it starts", async () => {
  const tools = { crm: httpTool("crm", { headers: { "x-api-key": "${CRM_KEY}" } }) };
  const env = { CRM_KEY: "changeme", DEPLOYMENT_MOD: "air-gapped" };
  const service = await (await deploy({ registry: { tools, agents: { agent: iterativeAgent() } }, env })).spawn();
  expect(service.lines.join()).toMatch(/DEPLOYMENT_MOD is not a setting.*CRM_KEY holds a secret that looks like/s);
  expect(service.lines.join()).not.toContain("changeme");
});
