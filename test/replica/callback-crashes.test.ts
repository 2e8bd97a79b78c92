import { expect, onTestFinished, test, vi } from "vitest";
import { type Api, ASYNC } from "../support/api.ts";
import { ACCEPTED, callBack, callbackTool, PUBLIC_URL, waitingFor } from "../support/callbacks.ts";
import { type SeenCommit, startCommitProxy } from "../support/commit-proxy.ts";
import { deploy, iterativeAgent } from "../support/deployment.ts";
import { silence } from "../support/latch.ts";
import { hasPostgres } from "../support/postgres.ts";

// As in crash-points.test.ts, one SIGKILL serves every point: each has a run of its own, which is kept there until then.

/** The tool calls back once its run waits, or before it answers 202, or before an answer of its own that must lose. */
const TIMINGS = ["waiting", "early", "overruling"] as const;
type Point = { name: string; commit: SeenCommit; lose: "before" | "after" };

const PATIENTLY = { timeout: 60_000, interval: 50 };

test.skipIf(!hasPostgres)(
  "killed at every commit boundary of a tool that calls back, a run ends with its result and one send",
  async () => {
    const registry = {
      tools: { job: callbackTool("job", { timeout_ms: 300_000 }) },
      agents: { agent: iterativeAgent(["job"]) },
    };
    const service = await deploy({ registry, env: { PUBLIC_URL } });
    const proxy = await startCommitProxy(service.database.url ?? "");
    onTestFinished(proxy.close);
    const victim = await service.spawn({ DATABASE_URL: proxy.url, REPLICA_TIMEOUT_MS: "600000" });
    let replica: Api = victim;

    const sends = (run: string) => service.tools.requests.filter(({ body }) => body.run === run);
    // A callback that got 200 is never sent again, so the runtime alone must see it through.
    const calledBack = new Set<string>();
    async function answer(run: string) {
      if (calledBack.has(run)) return;
      calledBack.add(run);
      expect((await callBack(replica, sends(run)[0])).status, run).toBe(200);
    }
    service.model.script(({ input: run, turn, toolResults }) =>
      turn === 0 ? { calls: [{ name: "job", arguments: { run } }] } : toolResults.join(),
    );
    service.tools.handle(async ({ body: { run } }) => {
      if (!run.startsWith("waiting")) await answer(run);
      if (run.endsWith("inside the call")) return silence();
      return run.startsWith("overruling") ? { body: "its own answer" } : ACCEPTED;
    });

    const seen: SeenCommit[] = [];
    const points = new Map<string, Point>();
    const lost = new Map<string, SeenCommit>();
    proxy.intercept((commits) => {
      seen.push(...commits);
      const commit = commits.find(({ invocationId, seq }) => seq >= (points.get(invocationId)?.commit.seq ?? 1e9));
      const point = commit && points.get(commit.invocationId);
      if (!point) return undefined;
      // After an error the runtime sends each commit by itself, so that the others go through.
      if (commits.length > 1) return "error";
      return {
        lose: lost.has(point.name) ? "before" : point.lose,
        onLost: () => lost.has(point.name) || lost.set(point.name, commit),
      };
    });
    const begin = (name: string) =>
      victim.invoke({ invocation_id: name, input: name, active_tool_set: ["job"] }, ASYNC);
    const answerOnceWaiting = (name: string) => waitingFor(1, victim, name).then(() => answer(name));

    for (const timing of TIMINGS) {
      await begin(timing);
      if (timing === "waiting") await answerOnceWaiting(timing);
      expect((await victim.rested(timing)).output).toBe("built");
      // The first commit is the acceptance, which crash-points.test.ts covers.
      for (const commit of seen.filter(({ invocationId }) => invocationId === timing).slice(1)) {
        for (const lose of ["before", "after"] as const) {
          const name = `${timing} ${lose} ${commit.seq} ${commit.types.join(" ")}`;
          points.set(name, { name, commit, lose });
        }
      }
    }
    const parkedAt = seen.find(({ types }) => types.includes("invocation.waiting"))?.seq ?? 0;
    const inside = ["waiting inside the call", "early inside the call"];
    for (const { name, commit } of points.values()) {
      await begin(name);
      if (name.startsWith("waiting") && commit.seq > parkedAt) await answerOnceWaiting(name);
      expect(await vi.waitUntil(() => lost.get(name), { ...PATIENTLY, interval: 5 }), name).toMatchObject({
        types: commit.types,
      });
    }
    for (const name of inside) await begin(name);
    const stored =
      "select from synedrix.callbacks c join synedrix.runs r on r.id = run_id where invocation_id = $1 and digest is not null";
    await vi.waitUntil(
      async () => sends(inside[0]).length + (await service.database.query(stored, [inside[1]])).length === 2,
      PATIENTLY,
    );
    await victim.kill();

    await service.database.query("update synedrix.replicas set seen_at = seen_at - interval '10 minutes'");
    // The sweep has backed off from the callbacks that the victim could not record. That time is made to pass too.
    await service.database.query("update synedrix.callbacks set due_at = now() where due_at is not null");
    const survivor = await service.start();
    replica = survivor;
    const asked: string[] = [];
    const finish = async (name: string) => {
      const { status, waiting, approvals, output, actions } = await survivor.read(name);
      if (status === "awaiting_approval") {
        asked.push(name);
        // The reviewer looks up whether the tool has the call. If it has, its callback settles the question.
        if (sends(name).length === 0) await survivor.decide(approvals[0], { decision: "approve" }, ASYNC);
        else await answer(name);
      } else if (waiting.length > 0) await answer(name);
      return status === "succeeded" && { output, actions };
    };
    await Promise.all(
      [...points.keys(), ...inside].map(async (name) => {
        const ended = await vi.waitUntil(() => finish(name), { ...PATIENTLY, interval: 250 });
        expect(ended, name).toMatchObject({ output: "built", actions: [{ status: "succeeded" }] });
        expect(sends(name), name).toHaveLength(1);
        expect(await survivor.read(name, "/audit"), name).toMatchObject({ valid: true });
      }),
    );
    // Only between the intent and the stored 202, with no callback yet, can nobody know whether the call was sent.
    const inDoubt = [...points.keys()].filter((name) =>
      /after .*tool\.started|^waiting before .*tool\.accepted/.test(name),
    );
    expect(asked.sort()).toEqual([...inDoubt, inside[0]].sort());
    expect(inDoubt).toHaveLength(4);
  },
  240_000,
);
