import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { describe, expect, test, vi } from "vitest";
import { ASYNC } from "../support/api.ts";
import { shareCallbackRig } from "../support/callback-rig.ts";
import { ACCEPTED, addressOf, callBack, succeeding, waitingFor } from "../support/callbacks.ts";
import { latch } from "../support/latch.ts";
import { hasPostgres } from "../support/postgres.ts";

const { service, start, sent, acceptAll, back, waitingRun, runInDoubt } = shareCallbackRig();

describe("a callback and the tool's own answer", () => {
  test.each([200, 202, 400, 500])("an early callback wins over a %i", async (status) => {
    service.tools.handle(async (request) => {
      expect((await back(request)).status).toBe(200);
      return { status, body: "its own answer" };
    });
    expect(await service.api.rested(await start([[["job"]]]))).toMatchObject({ output: "done: built" });
    expect(service.tools.requests).toHaveLength(1);
  });

  test("any answer but 202 counts as ever, and a callback after it is refused", async () => {
    const run = await service.api.rested(await start([[["job"]], [["pay"]]]));
    expect(run.actions[0].status).toBe("succeeded");
    expect((await back(await sent("job"))).body).toMatchObject({ status: 409, code: "callback_closed" });
    expect(await service.api.read(run)).toEqual(run);
  });

  test("a tool with no callback gets no address, and its 202 is its result", async () => {
    service.tools.handle(() => ({ status: 202, body: "queued" }));
    expect((await service.api.rested(await start([[["send"]]]))).output).toBe("done: queued");
    expect((await sent("send")).headers).not.toHaveProperty("callback-url");
  });

  test("when they race, the callback is the result exactly if it got 200", async () => {
    for (let delayMs = 0; delayMs < 12; delayMs += 1) {
      let answer: ReturnType<typeof back> | undefined;
      service.tools.handle(async (request) => {
        answer = back(request);
        await sleep(delayMs);
        return { body: "own" };
      });
      const { output } = await service.api.rested(await start([[["job"]]]));
      expect(`${(await answer)?.status} ${output}`).toBeOneOf(["200 done: built", "409 done: own"]);
    }
  });
});

describe("past the time-out", () => {
  test("a waiting run wakes and asks, and a late callback closes the question", async () => {
    acceptAll();
    const run = await service.api.rested(await start([[["sleepy"]]]));
    expect(run).toMatchObject({
      approvals: [{ kind: "unknown_outcome" }],
      actions: [{ status: "unknown" }],
      waiting: [],
    });
    expect((await back(await sent("sleepy"), { status: "failed", result: "No." })).status).toBe(200);
    expect(await service.api.rested(run)).toMatchObject({ output: "done: No.", actions: [{ status: "failed" }] });
    const [approval] = run.approvals;
    const closed = (await service.api.get(`/v1/approvals/${approval.approval_id}`)).body;
    expect(closed).toMatchObject({ status: "resolved", decision: null, decided_by: null, votes: [] });
    expect((await service.api.decide(approval)).status).toBe(409);
    expect(service.tools.requests).toHaveLength(1);
  });

  test("a callback wins over an approved resend that a stop holds", async () => {
    const { run, approval, request } = await runInDoubt();
    const stop = (await service.api.send("POST", "/v1/stops", { tool: "late", reason: "Wait." })).body;
    await service.api.decide(approval, { decision: "approve" }, ASYNC);
    await waitingFor(1, service.api, run);
    expect((await back(request)).status).toBe(200);
    expect(await service.api.rested(run)).toMatchObject({ output: "done: built" });
    await service.api.send("DELETE", `/v1/stops/${stop.stop_id}`);
    expect(service.tools.requests).toHaveLength(1);
  });

  test.skipIf(!hasPostgres)("a callback wins over a resend whose intent is being committed", async () => {
    const { run, approval, request } = await runInDoubt();
    // An intent's commit waits for this lock, as it does while a stop is being made.
    const holder = new pg.Client(service.database.url);
    await holder.connect();
    await holder.query("select pg_advisory_lock(hashtextextended('synedrix.stops', 0))");
    await service.api.decide(approval, { decision: "approve" }, ASYNC);
    const blocked = "select from pg_stat_activity where datname = current_database() and wait_event = 'advisory'";
    await vi.waitUntil(async () => (await holder.query(blocked)).rowCount, { timeout: 10_000 });
    const answer = await back(request).finally(() => holder.end());
    expect([answer.status, (await service.api.rested(run)).output]).toEqual([200, "done: built"]);
    expect(service.tools.requests).toHaveLength(1);
  });

  test.each(["resolve", "reject"])("a callback cannot undo a reviewer's %s", async (decision) => {
    const { approval, request } = await runInDoubt();
    const { body } = await service.api.decide(approval, { decision, ...(decision === "resolve" && { value: "seen" }) });
    expect((await back(request)).body).toMatchObject({ status: 409, code: "callback_closed" });
    expect(await service.api.read(body)).toEqual(body);
  });

  test("a call that is safe to repeat is sent three times in all, with one address", async () => {
    acceptAll();
    expect(await service.api.rested(await start([[["upsert"]]]))).toMatchObject({ actions: [{ status: "unknown" }] });
    expect(service.tools.requests.map(addressOf)).toEqual(Array(3).fill(addressOf(await sent("upsert"))));
  });

  test("a callback that races with it is never lost", async () => {
    for (let delayMs = 0; delayMs < 24; delayMs += 3) {
      let answer: ReturnType<typeof back> | undefined;
      service.tools.handle((request) => {
        answer = sleep(delayMs).then(() => back(request));
        return ACCEPTED;
      });
      const run = await service.api.rested(await start([[["late"]]]));
      expect((await answer)?.status).toBe(200);
      await expect.poll(async () => (await service.api.read(run)).output, { timeout: 10_000 }).toBe("done: built");
    }
    expect(service.tools.requests).toHaveLength(8);
  });
});

describe("beside other calls", () => {
  test("each call has an address of its own, and an approval keeps waiting while they come in", async () => {
    acceptAll();
    const run = await service.api.rested(await start([[["job", { n: 1 }], ["job", { n: 2 }], ["pay"]]]));
    expect([run.status, run.waiting.length]).toEqual(["awaiting_approval", 2]);
    const [first, second] = service.tools.at("/job").toSorted((a, b) => a.body.n - b.body.n);
    await back(second, succeeding("two"));
    expect(await service.api.read(run)).toMatchObject({
      approvals: run.approvals,
      actions: [{ status: "pending" }, { status: "succeeded" }, { status: "pending" }],
      waiting: [{ call_id: first.headers["idempotency-key"] }],
    });
    await service.api.decide(run.approvals[0], { decision: "approve" }, ASYNC);
    await sent("pay");
    await back(first, succeeding("one"));
    expect((await service.api.rested(run)).output).toBe('done: one | two | {"ok":true}');
    expect(service.tools.requests).toHaveLength(3);
  });

  async function withCallInFlight(fields?: object) {
    const held = latch();
    service.tools.handle(({ path }) => (path === "/job" ? ACCEPTED : held.opened));
    const run = await start([[["job"], ["send"]]], fields);
    const types = async () => (await service.api.read(run, "/events")).items.map(({ type }: { type: string }) => type);
    await expect.poll(types, { timeout: 10_000 }).toContain("tool.accepted");
    await sent("send");
    return { run, request: await sent("job"), release: held.open };
  }

  test.skipIf(!hasPostgres)("a callback to another replica leaves the owner's call in flight alone", async () => {
    const other = await service.start();
    const { run, request, release } = await withCallInFlight();
    expect((await callBack(other, request)).status).toBe(200);
    release();
    const ended = await service.api.rested(run);
    await other.stop();
    expect(ended).toMatchObject({ output: 'done: built | {"ok":true}', events: [] });
    expect(service.tools.requests).toHaveLength(2);
  });

  test.each([
    ["agent", "cancelled", "unknown"],
    ["failing", "failed", "succeeded"],
  ])("when the run of %s is %s, its record has the callback that got 200", async (agent_id, status, other) => {
    const { run, request, release } = await withCallInFlight({ agent_id });
    expect((await back(request)).status).toBe(200);
    if (status === "cancelled") await service.api.cancel(run);
    release();
    const ended = await service.api.rested(run);
    expect(ended).toMatchObject({ status, actions: [{ status: "succeeded" }, { status: other }] });
    expect(await service.api.read(run, `/tool-calls/${ended.actions[0].call_id}`)).toMatchObject({ result: "built" });
    expect((await back(request)).status).toBe(200);
  });
});

describe("cancelling", () => {
  test("leaves the call unknown, and its callback is then refused", async () => {
    const { run, request } = await waitingRun();
    const { body } = await service.api.cancel(run);
    expect(body).toMatchObject({ status: "cancelled", actions: [{ status: "unknown" }], waiting: [] });
    expect((await back(request)).body).toMatchObject({ status: 409, detail: expect.stringContaining("cancelled") });
    expect(await service.api.read(run)).toEqual(body);
  });

  test.each(["job", "late"])(
    "in a race with the callback of %s, leaves a record that agrees with the answer",
    async (tool) => {
      for (let headStartMs = -4; headStartMs <= 6; headStartMs += 2) {
        const { run, request } = await (tool === "job" ? waitingRun() : runInDoubt());
        const [answer] = await Promise.all([
          sleep(Math.max(0, -headStartMs)).then(() => back(request)),
          sleep(Math.max(0, headStartMs)).then(() => service.api.cancel(run)),
        ]);
        const { actions } = await service.api.read(run);
        expect(`${answer.status} ${actions[0].status}`).toBeOneOf(["200 succeeded", "409 unknown"]);
      }
    },
  );
});
