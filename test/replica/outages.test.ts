import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { describe, expect, onTestFinished, test } from "vitest";
import { type Api, ASYNC } from "../support/api.ts";
import { startCommitProxy } from "../support/commit-proxy.ts";
import { deploy, httpTool } from "../support/deployment.ts";
import { graphAgents, graphFile } from "../support/graph-files.ts";
import { latch } from "../support/latch.ts";
import { hasPostgres } from "../support/postgres.ts";
import { eventually } from "../support/store.ts";

/** One branch charges. The other waits for the test, says so, and then uses its store. */
const GRAPH = graphFile(`
  const remember = async () => {
    await fetch(prompt);
    const stored = store.put(["notes"], "key", { kept: true });
    await fetch(prompt + "/storing");
    await stored;
    return (await store.get(["notes"], "key")).value;
  };
  return row(["work", async () => ({ log: await Promise.all([use("charge"), remember()]) })]);`);
const { agents, files } = graphAgents(["charge"], { agent: GRAPH });
const blueprint = {
  registry: {
    tools: { charge: httpTool("charge", { timeout_ms: 300_000 }) },
    agents: { agent: { ...agents.agent, prompt: "${TOOL_URL}/wait" } },
  },
  files,
};

/** The heartbeat still fits, as a small update may on a disk that is full. */
const FILL_DISK = `
  create function disk_full() returns trigger language plpgsql as $$ begin raise disk_full; end $$;
  create trigger disk_full before insert on synedrix.journal execute function disk_full();
  create trigger disk_full before insert on synedrix.memories execute function disk_full()`;

const readinessIs = (api: Api, status: number) =>
  eventually(async () => expect((await api.get("/readyz")).status).toBe(status));

/** A proxy that can swallow all that follows on the connections that carry a heartbeat, without closing them. */
async function startSilencer(databaseUrl: string) {
  const target = new URL(databaseUrl);
  const silencer = { url: "", toSilence: 0, beats: 0 };
  const server = createServer((client) => {
    const upstream = connect(Number(target.port), target.hostname);
    let isSilent = false;
    client.on("data", (chunk) => {
      if (chunk.includes("with beat as")) {
        isSilent = silencer.toSilence-- > 0;
        if (!isSilent) silencer.beats += 1;
      }
      if (!isSilent) upstream.write(chunk);
    });
    upstream.pipe(client);
    for (const socket of [client, upstream])
      socket.on("error", () => {}).on("close", () => [client.destroy(), upstream.destroy()]);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  silencer.url = Object.assign(new URL(target), { port: (server.address() as AddressInfo).port }).href;
  return silencer;
}

describe.skipIf(!hasPostgres)("a run with a charge in flight", () => {
  async function startRun(through: (url: string) => Promise<{ url: string }>, env = {}) {
    const service = await deploy({ ...blueprint, env });
    const api = await service.start({ DATABASE_URL: (await through(service.database.url ?? "")).url });
    const answers = latch();
    service.tools.handle(() => answers.opened);
    const { body: run } = await api.invoke({ active_tool_set: ["charge"] }, ASYNC);
    await service.tools.waitFor(() => true, 2);
    async function expectNothingLost() {
      await readinessIs(api, 200);
      expect(await api.rested(run)).toMatchObject({
        failure: null,
        output: ['{"ok":true}', { kept: true }],
        actions: [{ status: "succeeded" }],
      });
      // A run that had been taken up again would have run its node twice.
      expect([service.tools.at("/charge").length, service.tools.at("/wait").length]).toEqual([1, 1]);
    }
    return { service, api, answers, expectNothingLost };
  }

  test.for(["is away", "has a full disk"])("loses nothing if the database %s during store.put", async (fault) => {
    let proxy: Awaited<ReturnType<typeof startCommitProxy>> | undefined;
    onTestFinished(() => proxy?.close());
    const { service, api, answers, expectNothingLost } = await startRun(async (url) => {
      proxy = await startCommitProxy(url);
      return proxy;
    });
    if (fault === "is away") proxy?.setReachable(false);
    else await service.database.query(FILL_DISK);
    answers.open();
    await service.tools.waitFor(({ path }) => path === "/wait/storing");
    await readinessIs(api, 503);
    const refused = await api.invoke();
    expect([refused.status, refused.headers.has("retry-after")]).toEqual([503, true]);
    proxy?.setReachable(true);
    await service.database.query("drop function if exists disk_full cascade");
    await expectNothingLost();
  });

  test("keeps its lease when the heartbeat's connection goes silent, and /readyz says when none gets through", async () => {
    let silencer = { url: "", toSilence: 0, beats: 0 };
    const through = async (url: string) => {
      silencer = await startSilencer(url);
      return silencer;
    };
    const { service, api, answers, expectNothingLost } = await startRun(through, { REPLICA_TIMEOUT_MS: "4000" });
    Object.assign(silencer, { toSilence: 1, beats: 0 });
    const isAlive = "select now() < seen_at + timeout_ms * interval '1 ms' as is_alive from synedrix.replicas";
    const lease = new Set<unknown>();
    await eventually(async () => {
      lease.add((await service.database.query(isAlive))[0].is_alive);
      expect(silencer.beats).toBeGreaterThan(0);
    });
    expect([...lease]).toEqual([true]);
    silencer.toSilence = Number.POSITIVE_INFINITY;
    await readinessIs(api, 503);
    silencer.toSilence = 0;
    answers.open();
    await expectNothingLost();
  });
});
