import { join } from "node:path";
import { vi } from "vitest";
import { createTestDatabase, hasPostgres } from "../support/postgres.ts";
import { freePort } from "../support/server-process.ts";
import { node24, npmPeer, pathWith } from "./peers.ts";
import { createWorkplace } from "./program.ts";

const N8N_VERSION = "2.40.7";
const OUTSIDE_FEATURES = ["DIAGNOSTICS", "VERSION_NOTIFICATIONS", "TEMPLATES", "DYNAMIC_BANNERS", "LICENSE_AUTO_RENEW"];

export const patiently = <Result>(check: () => Promise<Result>) =>
  vi.waitFor(check, { timeout: 200_000, interval: 250 });

/** A stock n8n, but for its addresses and whatever would call the internet. Nothing runs until `install`. */
export async function prepareN8n() {
  if (!hasPostgres) throw new Error("n8n needs PostgreSQL here. Install it, or set PG_BIN or TEST_DATABASE_URL.");
  const [port, brokerPort, database] = await Promise.all([freePort(), freePort(), createTestDatabase()]);
  const url = `http://127.0.0.1:${port}`;
  const workplace = createWorkplace();
  const postgres = new URL(database.url ?? "");
  const env: Record<string, string> = {
    // Each of the commands below loads all of n8n.
    NODE_COMPILE_CACHE: join(workplace.folder, "compiled"),
    DB_TYPE: "postgresdb",
    DB_POSTGRESDB_HOST: postgres.hostname,
    DB_POSTGRESDB_PORT: postgres.port || "5432",
    DB_POSTGRESDB_USER: decodeURIComponent(postgres.username),
    DB_POSTGRESDB_PASSWORD: decodeURIComponent(postgres.password),
    DB_POSTGRESDB_DATABASE: postgres.pathname.slice(1),
    N8N_LISTEN_ADDRESS: "127.0.0.1",
    N8N_PORT: String(port),
    N8N_RUNNERS_BROKER_PORT: String(brokerPort),
    N8N_WEBHOOK_URL: `${url}/`,
    N8N_DISABLE_UI: "true",
    N8N_DISABLED_MODULES: "mcp-registry,community-packages,instance-ai",
    ...Object.fromEntries(OUTSIDE_FEATURES.map((feature) => [`N8N_${feature}_ENABLED`, "false"])),
  };
  let server: Awaited<ReturnType<typeof workplace.serve>> | undefined;

  return {
    url,
    query: database.query,
    log: () => server?.log(),
    /** Imports, publishes and serves, until each of `paths` is registered, which is later than n8n's own readiness. */
    async install(workflows: { id: string }[], credentials: object[], paths: string[]) {
      const n8n = join(await npmPeer("n8n", N8N_VERSION), "n8n");
      env.PATH = pathWith(await node24());
      workplace.write("credentials.json", JSON.stringify(credentials));
      for (const workflow of workflows) workplace.write(`workflows/${workflow.id}.json`, JSON.stringify(workflow));
      await workplace.run(n8n, ["import:credentials", "--input=credentials.json"], env);
      await workplace.run(n8n, ["import:workflow", "--separate", "--input=workflows"], env);
      await Promise.all(workflows.map(({ id }) => workplace.run(n8n, ["publish:workflow", `--id=${id}`], env)));
      const isRegistered = async (path: string) => (await (await fetch(url + path)).text()).includes("Did you mean");
      server = await workplace.serve(n8n, ["start"], env, async () =>
        (await Promise.all(paths.map(isRegistered))).every(Boolean),
      );
    },
    async close() {
      await workplace.close();
      await database.drop();
    },
  };
}

/** A user's workflow: it passes `invocation` to the workflow `id`, and posts what comes back to `report_to`. */
export function callerWorkflow() {
  const request = "$('Webhook').first().json.body";
  const steps: [name: string, type: string, typeVersion: number, parameters: object][] = [
    ["Webhook", "webhook", 2, { httpMethod: "POST", path: "caller" }],
    ["Input", "set", 3.4, { mode: "raw", jsonOutput: "={{ $json.body.invocation }}" }],
    ["Call", "executeWorkflow", 1, { workflowId: `={{ ${request}.id }}` }],
    [
      "Report",
      "httpRequest",
      4.2,
      {
        method: "POST",
        url: `={{ ${request}.report_to }}`,
        sendBody: true,
        specifyBody: "json",
        jsonBody: "={{ $json }}",
      },
    ],
  ];
  const nodes = steps.map(([name, type, typeVersion, parameters]) => ({
    id: name,
    name,
    type: `n8n-nodes-base.${type}`,
    typeVersion,
    parameters,
    position: [0, 0],
    ...(name === "Webhook" && { webhookId: "caller" }),
    ...(name === "Call" && { onError: "continueRegularOutput" }),
  }));
  const links = nodes
    .slice(1)
    .map(({ name }, at) => [nodes[at]?.name, { main: [[{ node: name, type: "main", index: 0 }]] }]);
  return {
    id: "caller",
    name: "caller",
    nodes,
    connections: Object.fromEntries(links),
    settings: { executionOrder: "v1" },
  };
}
