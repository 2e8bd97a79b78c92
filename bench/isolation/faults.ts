// Faulty code, a faulty connection and damaged rows.
import assert from "node:assert/strict";
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { callsInTurn, httpTool, iterativeAgent } from "../../test/support/deployment.ts";
import { expectIn, repeat } from "./abuse.ts";
import type { Case } from "./stage.ts";

const LEASE_MS = 3000;
const SHORT_LEASE = { REPLICA_TIMEOUT_MS: String(LEASE_MS) };
const CALL = { active_tool_set: ["faulty"] };

function faultyTool(code: string): Omit<Case, "abuse"> {
  return {
    tools: { faulty: { kind: "module", path: "./tool.ts", effect: "read", locality: "local" } },
    agents: { agent: iterativeAgent(["faulty"]) },
    files: {
      "tool.ts": `import { createReadStream } from "node:fs";
        import { tool } from "@langchain/core/tools";
        import { z } from "zod";
        export default tool(() => { ${code} }, { name: "faulty", description: "faulty", schema: z.object({}) });`,
    },
    model: callsInTurn([["faulty"]]),
  };
}

function crashing(code: string, mostDeaths: number): Case {
  return {
    ...faultyTool(code),
    replicas: mostDeaths + 1,
    env: { ...SHORT_LEASE, MAX_STALL_MS: String(LEASE_MS + 1000) },
    async abuse({ abuser, deaths }) {
      expectIn(await abuser.invoke({ ...CALL, invocation_id: "faulty" }), /recovery_exhausted|after_crash/);
      assert.ok(deaths() <= mostDeaths, `${deaths()} replicas died`);
      return `the run was set aside, and ${deaths()} of ${mostDeaths + 1} replicas died`;
    },
  };
}

/** When `isArmed`, the next connection to carry a heartbeat stays open, and passes nothing on from then. */
function silentHeartbeat(): Case {
  let isArmed = false;
  return {
    replicas: 2,
    env: SHORT_LEASE,
    async proxy(databaseUrl) {
      const target = new URL(databaseUrl);
      const server = createServer({ noDelay: true }, (client) => {
        const upstream = connect({ host: target.hostname, port: Number(target.port), noDelay: true });
        let isSilent = false;
        client.on("data", (chunk) => {
          if (isArmed && chunk.includes("with beat as")) [isArmed, isSilent] = [false, true];
          if (!isSilent) upstream.write(chunk);
        });
        upstream.pipe(client);
        for (const socket of [client, upstream])
          socket.on("error", () => {}).on("close", () => [client.destroy(), upstream.destroy()]);
      });
      await once(server.listen(0, "127.0.0.1"), "listening");
      const url = Object.assign(new URL(target), { port: (server.address() as AddressInfo).port }).href;
      return { url, close: () => server.close() };
    },
    async abuse({ database }) {
      isArmed = true;
      const lapsed = "select from synedrix.replicas where seen_at + timeout_ms * interval '1 ms' < now()";
      for (const end = performance.now() + 2 * LEASE_MS; performance.now() < end; await sleep(200)) {
        assert.equal((await database.query(lapsed)).length, 0, "a replica lost its lease");
      }
      assert.ok(!isArmed, "no heartbeat was seen");
      return "the replica kept its lease";
    },
  };
}

export const FAULTS: Record<string, Case> = {
  "stray-error": {
    ...faultyTool(`return new Promise((resolve) => createReadStream("./missing").on("end", resolve));`),
    abuse: async ({ abuser }) =>
      `${await repeat(2, async () => expectIn(await abuser.invoke(CALL), /ENOENT/))} calls failed`,
  },
  "endless-loop": crashing("for (;;);", 1),
  // The second replica to die may be the steady tenant's, and whatever it has in flight dies with it.
  "killed-process": { ...crashing(`process.kill(process.pid, "SIGKILL");`, 2), reportsOnly: ["latency", "unknown"] },
  "silent-heartbeat": silentHeartbeat(),
  "damaged-journal": {
    tools: { pay: httpTool("pay", { approval: "always" }) },
    agents: { agent: iterativeAgent(["pay"]) },
    model: callsInTurn([["pay"]]),
    async abuse({ abuser, database }) {
      for (const invocation_id of ["whole", "damaged"])
        await abuser.invoke({ invocation_id, active_tool_set: ["pay"] });
      await database.query(
        "delete from synedrix.journal where revision = 1 and run_id = (select id from synedrix.runs where invocation_id = 'damaged')",
      );
      const lists = await repeat(2, async (turn) => {
        const { status, body } = await abuser.send(turn % 2 ? "/v1/approvals" : "/v1/invocations");
        assert.ok(body.items?.length === 2, `a list gave ${status}, and not both runs`);
      });
      return `${lists} lists had both runs`;
    },
  },
};
