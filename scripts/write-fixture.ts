// Stores ended, waiting and running runs, kills the service, and dumps its database for later releases to open.
// Run it once for each new storage format: tsx scripts/write-fixture.ts format-3. Its folder has blueprint.ts and runs.ts.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { ASYNC } from "../test/support/api.ts";
import { createDeployment } from "../test/support/deployment.ts";
import { postgresBin, startCluster } from "../test/support/postgres.ts";

const folder = new URL(`../test/fixtures/${process.argv[2]}/`, import.meta.url);
const { blueprint, script, ENCRYPTION_KEYS } = await import(new URL("blueprint.ts", folder).href);
const { storeRuns } = await import(new URL("runs.ts", folder).href);
const cluster = await startCluster();
process.env.TEST_DATABASE_URL = cluster.url;
const deployment = await createDeployment(blueprint);
try {
  deployment.model.script(script);
  const active_tool_set = ["send", "pay", "remember", "recall"];
  const plain = await deployment.start();
  const invoke = (
    api: { invoke: typeof plain.invoke },
    invocation_id: string,
    input: string,
    more = {},
    headers = {},
  ) => api.invoke({ invocation_id, correlation_id: invocation_id, input, active_tool_set, ...more }, headers);
  const ended = await invoke(plain, "ended", "send remember", { thread_id: "thread", subject_id: "subject" });
  await invoke(plain, "erased", "send");
  await plain.send("DELETE", "/v1/invocations/erased");
  await invoke(plain, "waiting", "send pay");
  await invoke(plain, "waiting-nested", "pay", { agent_id: "boss", execution_pattern: "hierarchical" });
  await invoke(plain, "waiting-input", "", { agent_id: "asker" });
  await storeRuns(deployment, plain);
  await plain.stop();

  const doomed = await deployment.spawn({ ENCRYPTION_KEYS, MAX_CONCURRENT_RUNS: "1", REPLICA_TIMEOUT_MS: "2000" });
  await invoke(doomed, "waiting-encrypted", "send pay");
  deployment.tools.handle(() => new Promise(() => {}));
  await invoke(doomed, "running", "send", {}, ASYNC);
  await deployment.tools.waitFor(({ headers }) => headers["x-correlation-id"] === "running");
  await invoke(doomed, "queued", "hello", {}, ASYNC);
  await doomed.kill();

  const words = ["--schema=synedrix", "--inserts", "--no-owner", "--no-privileges", String(deployment.database.url)];
  const dump = execFileSync(String(postgresBin("pg_dump")), words, { encoding: "utf8" });
  // Only psql understands the backslash commands, and the test loads it without psql.
  const statements = dump.replace(
    /^(--$|-- (Name|Data|Dumped|PostgreSQL)|\\(un)?restrict|SET |SELECT pg_catalog\.set_config).*\n/gm,
    "",
  );
  writeFileSync(
    new URL("dump.sql", folder),
    `SET check_function_bodies = false;${statements.replace(/\n{3,}/g, "\n\n")}`,
    { flag: "wx" },
  );
  writeFileSync(new URL("ended.json", folder), `${JSON.stringify(ended.body, null, 2)}\n`, { flag: "wx" });
} finally {
  await deployment.close();
  await cluster.destroy();
}
