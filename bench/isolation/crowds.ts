// Much of something: bytes, queued runs, readers or memories.
import assert from "node:assert/strict";
import { once } from "node:events";
import { get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { iterativeAgent } from "../../test/support/deployment.ts";
import { graphFile } from "../../test/support/graph-files.ts";
import { silence } from "../../test/support/latch.ts";
import { ABUSE_MS, expectIn, repeat, SUCCEEDED } from "./abuse.ts";
import type { Case } from "./stage.ts";

const LARGE_RUNS = 50;
const READERS = 500;

export const CROWDS: Record<string, Case> = {
  "large-inputs": {
    async abuse({ abuser }) {
      const input = Array.from({ length: 190_000 }, (_, row) => ({ id: 100_000 + row, n: row % 20 }));
      let sent = 0;
      const caller = async () => {
        while (sent++ < LARGE_RUNS) expectIn(await abuser.invoke({ input }), SUCCEEDED);
      };
      await Promise.all(Array.from({ length: 5 }, caller));
      const lists = await repeat(1, async () => {
        assert.equal((await abuser.send(`/v1/invocations?limit=${LARGE_RUNS}`)).body.items?.length, LARGE_RUNS);
      });
      return `${LARGE_RUNS} inputs of 3.9 MB succeeded, five at a time, and were listed ${lists} times`;
    },
  },
  "full-queue": {
    env: { MAX_CONCURRENT_RUNS: "16", MAX_QUEUED_RUNS: "300" },
    model: () => sleep(200, "ok"),
    async abuse({ abuser }) {
      let refused = 0;
      const end = performance.now() + 4 * ABUSE_MS;
      const send = async () => {
        if ((await abuser.invoke({}, "respond-async")).status === 429) refused += 1;
      };
      while (refused === 0 && performance.now() < end) await Promise.all(Array.from({ length: 50 }, send));
      await repeat(4, send);
      assert.ok(refused > 0, "the queue never filled");
      return `${refused} invocations were refused`;
    },
  },
  "token-readers": {
    model: silence,
    async abuse({ abuser, replicas, database }) {
      const { body } = await abuser.invoke({}, "respond-async");
      const url = `${replicas[0].url}/v1/invocations/${body.invocation_id}/events?stream=tokens`;
      const requests = Array.from({ length: READERS }, () =>
        get(url, { headers: { ...abuser.headers, accept: "text/event-stream" } }),
      );
      try {
        for (const [response] of await Promise.all(requests.map((request) => once(request, "response")))) {
          assert.equal(response.resume().statusCode, 200);
        }
        // A backend reports its counts about once a second.
        await sleep(1500);
        const reads = async () => {
          const sql = "select seq_scan + idx_scan as reads from pg_stat_user_tables where relname = 'tokens'";
          return Number((await database.query(sql))[0].reads);
        };
        const before = await reads();
        await sleep(ABUSE_MS);
        const perSecond = Math.round(((await reads()) - before) / (ABUSE_MS / 1000));
        assert.ok(perSecond < READERS / 10, `the table of tokens was read ${perSecond} times a second`);
        return `${READERS} readers cost ${perSecond} reads of tokens a second`;
      } finally {
        for (const request of requests) request.on("error", () => {}).destroy();
      }
    },
  },
  memories: {
    agents: { agent: iterativeAgent([], { graph: "./hoard.ts", memory_profile: { long_term: true } }) },
    files: {
      "hoard.ts": graphFile(`return row(["hoard", async ({ input }) => {
        for (let n = 0; n < input; n++) await store.put(["memories"], "k" + n, { text: n ? "word ".repeat(800) : "oldest fact" });
        return { log: await use("recall", { query: "oldest" }) };
      }]);`),
    },
    async abuse({ abuser }) {
      const recall = async (input: number) =>
        expectIn(await abuser.invoke({ input, active_tool_set: ["recall"] }), /oldest fact/);
      await recall(1001);
      return `the oldest of 1,001 memories was found ${await repeat(2, () => recall(0))} times`;
    },
  },
};
