import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { describe, expect, test, vi } from "vitest";
import { ASYNC } from "../support/api.ts";
import {
  ACCEPTED,
  addressOf,
  callBack,
  callbackTool,
  PUBLIC_URL,
  succeeding,
  waitingFor,
} from "../support/callbacks.ts";
import { command } from "../support/command.ts";
import { callsInTurn, deploy, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { canDump, readableDump } from "../support/dump.ts";
import { graphAgents, graphFile } from "../support/graph-files.ts";
import { latch } from "../support/latch.ts";
import { startOtlpReceiver } from "../support/otlp-receiver.ts";
import { hasPostgres } from "../support/postgres.ts";
import type { ToolRequest } from "../support/tool-server.ts";

const SECRET = "a-secret-of-the-tool";
const BRIEF = { callback: { timeout_ms: 1 } };
const tools = {
  job: callbackTool("job", { max_result_bytes: 400, headers: { authorization: "${JOB_KEY}" } }),
  late: callbackTool("late", BRIEF),
  lookup: callbackTool("lookup", { effect: "read", untrusted: true, vouches: { email: "result.owner" } }),
  upsert: callbackTool("upsert", { effect: "idempotent", ...BRIEF }),
  sleepy: callbackTool("sleepy", { callback: { timeout_ms: 500 } }),
  send: httpTool("send"),
  pay: httpTool("pay", { approval: "always" }),
  mail: httpTool("mail", { authority: { to: "email" }, parameters: { properties: { to: { type: "string" } } } }),
};
const TOOLS = Object.keys(tools);
const graphs = graphAgents(TOOLS, {
  coded: graphFile(`return row(["work", async () => ({ log: [await use("send"), await use("job")] })]);`),
  failing: graphFile(
    `return row(["work", () => Promise.all([use("job"), use("send").then(() => Promise.reject(new Error("No.")))])]);`,
  ),
});
const service = shareDeployment({
  registry: {
    tools,
    agents: {
      ...graphs.agents,
      agent: iterativeAgent(TOOLS),
      other: iterativeAgent([], { prompt: "You are the other." }),
      boss: { ...iterativeAgent(TOOLS), execution_pattern: "hierarchical", prompt: "You lead.", workers: ["agent"] },
      panel: { execution_pattern: "consensus", voters: ["agent", "other"], decision_scope: { tools: TOOLS } },
      writer: {
        execution_pattern: "reflect-and-revise",
        generator: "agent",
        critic: "other",
        decision_scope: { tools: TOOLS },
      },
    },
  },
  files: graphs.files,
  env: { PUBLIC_URL, JOB_KEY: SECRET },
});

type Turn = Parameters<typeof callsInTurn>[number];

async function start(turns: Turn[], fields: object = {}) {
  service.model.script(callsInTurn(...turns));
  return (await service.api.invoke({ active_tool_set: TOOLS, ...fields }, ASYNC)).body;
}

const sent = (tool: string, count = 1) => service.tools.waitFor(({ path }) => path === `/${tool}`, count);
const acceptAll = () => service.tools.handle(({ headers }) => (headers["callback-url"] ? ACCEPTED : undefined));
const back = (request: ToolRequest, body?: unknown) => callBack(service.api, request, body);

async function waitingRun(tool = "job", fields: object = {}) {
  acceptAll();
  const count = service.tools.at(`/${tool}`).length + 1;
  const run = await waitingFor(1, service.api, await start([[[tool]]], fields));
  return { run, request: await sent(tool, count) };
}

async function runInDoubt() {
  acceptAll();
  const count = service.tools.at("/late").length + 1;
  const run = await service.api.rested(await start([[["late"]]]));
  expect(run.approvals).toMatchObject([
    { kind: "unknown_outcome", reason: expect.stringContaining("did not call back") },
  ]);
  return { run, approval: run.approvals[0], request: await sent("late", count) };
}

describe("a tool that answers 202", () => {
  test("leaves its run as rows, outside the time limit, until its callback gives the result", async () => {
    const { run, request } = await waitingRun("job", { limits: { timeout_ms: 30_000 } });
    const call_id = request.headers["idempotency-key"];
    expect(addressOf(request)).toMatch(/^https:\/\/agents\.example\.com\/v1\/callbacks\/sxcb_[0-9a-f]{64}$/);
    expect(run).toMatchObject({
      status: "running",
      actions: [{ status: "pending" }],
      waiting: [{ kind: "callback", call_id, tool: "job" }],
    });
    const sql = "select owner, guard is not null as is_format_2, wake_at from synedrix.runs where invocation_id = $1";
    expect(await service.database.query(sql, [run.invocation_id])).toEqual([
      { owner: null, is_format_2: true, wake_at: new Date(run.waiting[0].expires_at) },
    ]);

    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 60_000, shouldAdvanceTime: true });
    const answer = await back(request, '{"status":"succeeded","result":{"id":12345678901234567890}}');
    const ended = await service.api.rested(run).finally(() => vi.useRealTimers());
    expect([answer.status, answer.body]).toEqual([200, { status: "received", warnings: [] }]);
    expect(ended).toMatchObject({
      output: 'done: {"id":12345678901234567890}',
      actions: [{ status: "succeeded" }],
      waiting: [],
    });
    expect(service.tools.requests).toHaveLength(1);
    expect(await service.api.read(run, "/audit")).toMatchObject({ valid: true });
  });

  test("may call back again with the same, even after the end, but with nothing else", async () => {
    const { run, request } = await waitingRun();
    const twins = await Promise.all([1, 2, 3, 4].map(() => back(request, succeeding({ a: 1, b: 2 }))));
    expect(twins.map(({ status }) => status)).toEqual([200, 200, 200, 200]);
    const ended = await service.api.rested(run);
    expect((await back(request, { result: { b: 2, a: 1 }, status: "succeeded" })).status).toBe(200);
    expect((await back(request, succeeding("else"))).body).toMatchObject({ status: 409, code: "callback_conflict" });
    expect(await service.api.read(run)).toEqual(ended);
    expect((await service.api.send("DELETE", `/v1/invocations/${run.invocation_id}`)).status).toBe(200);
    expect((await back(request, succeeding({ a: 1, b: 2 }))).status).toBe(404);
  });

  test("is refused a callback that is malformed, too large or misaddressed, and nothing changes", async () => {
    const { run, request } = await waitingRun();
    for (const [body, status, words] of [
      ["", 400, "body is empty"],
      ["{status: succeeded}", 400, "not valid JSON"],
      [[succeeding(1)], 400, "not a list"],
      [{ result: 1 }, 400, "status"],
      [{ status: "done" }, 400, "succeeded"],
      [{ status: "{{ $json.status }}" }, 400, "unexpanded"],
      [{ status: "succeeded", reslut: 1 }, 400, '"result"'],
      [succeeding("x".repeat(5 * 2 ** 20)), 413, "bytes"],
    ] as const) {
      expect((await back(request, body)).body).toMatchObject({ status, detail: expect.stringContaining(words) });
    }
    const path = addressOf(request).replace(PUBLIC_URL, "");
    for (const wrong of [path.slice(0, -1), `${path}0`, "/v1/callbacks/%00"])
      expect((await service.api.send("POST", wrong, succeeding(1))).status).toBe(404);
    // The body of someone who has neither a key nor an address is never parsed.
    expect((await service.api.withKey(undefined).send("POST", `${path}0`, "{not JSON")).status).toBe(404);
    expect(await service.api.read(run)).toEqual(run);
    expect((await back(request)).status).toBe(200);
    await service.api.rested(run);
  });

  test.each([
    [{ status: " Succeeded ", result: '{"a":1}' }, "succeeded", '{"a":1}', 0],
    [JSON.stringify(JSON.stringify(succeeding([0]))), "succeeded", "[0]", 0],
    [{ status: "succeeded" }, "succeeded", "The tool called back that it succeeded, with no result.", 0],
    [{ status: "failed", result: "No stock.", executionId: "7" }, "failed", "No stock.", 1],
    [succeeding("é".repeat(1000)), "succeeded", /^é{100,200}\n\[cut at 400 bytes\]$/, 0],
  ])("may send its result as n8n does: %#", async (body, status, text, warnings) => {
    const { run, request } = await waitingRun();
    expect((await back(request, body)).body.warnings).toHaveLength(warnings);
    expect((await service.api.rested(run)).actions).toMatchObject([{ status }]);
    expect(service.model.requests.at(-1)?.toolResults[0]).toMatch(text);
  });

  test.each(["async", "exit"])(
    "taints and vouches by its callback, as a read under %s durability",
    async (durability) => {
      service.tools.handle(async (request) => {
        if (request.path !== "/lookup") return undefined;
        await back(request, succeeding({ owner: "bo@example.com" }));
        return ACCEPTED;
      });
      const turns: Turn[] = [[["lookup"]], [["mail", { to: "bo@example.com" }]], [["mail", { to: "eve@example.com" }]]];
      const { approvals } = await service.api.rested(await start(turns, { durability }));
      expect(approvals).toMatchObject([{ unvouched: [{ value: "eve@example.com" }] }]);
      expect(service.tools.at("/mail")).toMatchObject([{ body: { to: "bo@example.com" } }]);
    },
  );

  test.each([
    ["boss", "hierarchical"],
    ["panel", "consensus"],
    ["writer", "reflect-and-revise"],
    ["coded", "iterative"],
  ])("serves %s, which is %s", async (agent_id, execution_pattern) => {
    acceptAll();
    service.model.script(({ messages, turn, toolResults }) => {
      const prompt = String(messages[0]?.content);
      if (prompt.includes("the other"))
        return agent_id === "panel" ? '{"vote":"built"}' : '{"approved":true,"feedback":""}';
      const name = prompt.includes("You lead") ? "delegate_to_agent" : "job";
      return turn === 0
        ? { calls: [{ name, arguments: { task: "Build." } }] }
        : JSON.stringify({ vote: toolResults.join() });
    });
    const { body } = await service.api.invoke({ agent_id, execution_pattern, active_tool_set: TOOLS }, ASYNC);
    await waitingFor(1, service.api, body);
    await back(await sent("job"));
    const { failure, output } = await service.api.rested(body);
    expect([failure, JSON.stringify(output)]).toEqual([null, expect.stringContaining("built")]);
    expect(service.tools.requests.map(({ path }) => path)).toEqual(agent_id === "coded" ? ["/send", "/job"] : ["/job"]);
  });
});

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

test("an address is masked wherever it is echoed, in its own run or another, and so is a secret", async () => {
  const receiver = await startOtlpReceiver();
  const own = await deploy({
    registry: { tools, agents: { agent: iterativeAgent(TOOLS) } },
    env: { PUBLIC_URL, JOB_KEY: SECRET, LOG_LEVEL: "debug", OTEL_EXPORTER_OTLP_ENDPOINT: receiver.url },
  });
  const api = await own.start();
  own.model.script((request) => callsInTurn([[request.input]])(request));
  own.tools.handle(({ path }) => ({ status: path === "/job" ? 202 : 200, body: own.tools.requests[0].headers }));
  const run = await waitingFor(1, api, (await api.invoke({ input: "job", active_tool_set: TOOLS }, ASYNC)).body);
  const [request] = own.tools.requests;
  const bystander = (await api.invoke({ input: "send", active_tool_set: TOOLS })).body;
  await callBack(api, request, succeeding(`${addressOf(request)} ${SECRET} the-result`));
  const ended = await api.rested(run);
  expect(ended.output).toBe(`done: ${PUBLIC_URL}/v1/callbacks/[redacted] [redacted] the-result`);
  expect(bystander.output).toContain("/v1/callbacks/[redacted]");
  const exported = await api.read(run, "/audit/export");
  await api.stop();
  await receiver.close();
  expect(JSON.stringify(receiver.spans.find(({ name }) => name === "callback job"))).toContain("the-result");
  const dump = canDump ? await readableDump(own.database.url) : "";
  const everything = JSON.stringify([exported, api.lines, receiver.spans, own.model.requests, dump]);
  expect(everything).not.toContain(addressOf(request).slice(-32));
  expect(everything).not.toContain(SECRET);
});

test("a tool that calls back needs PUBLIC_URL to start or validate, and cannot be a preview", async () => {
  const registry = { tools: { lookup: tools.lookup }, agents: { agent: iterativeAgent(["lookup"]) } };
  const own = await deploy({ registry });
  const needed = /registry.yaml:\d+: tools.lookup.callback needs PUBLIC_URL/;
  await expect(own.start()).rejects.toThrow(needed);
  const validate = (more: object) => command(["validate"], { cwd: own.folder, env: { ...own.env, ...more } });
  expect((await validate({})).err).toMatch(needed);
  expect((await validate({ PUBLIC_URL })).code).toBe(0);
  own.writeRegistry({ ...registry, tools: { ...registry.tools, send: httpTool("send", { preview: "lookup" }) } });
  expect((await validate({ PUBLIC_URL })).err).toContain("a preview must answer at once");
});

describe("commands", () => {
  const cli = (...words: string[]) =>
    command(words, { cwd: service.folder, env: { ...service.env, PUBLIC_URL: "", SYNEDRIX_URL: service.api.url } });

  test("a case scripts a callback, or that none comes, and needs no PUBLIC_URL", async () => {
    const caseOf = (name: string, tool: string, reply: string, expected: string) => `
  - name: ${name}
    agent_id: agent
    input: Go.
    active_tool_set: [${tool}]
    model_replies: { agent: [{ calls: [{ tool: ${tool} }] }${name === "silent" ? "" : ", { answer: Done., sees: built }"}] }
    tool_replies: { ${tool}: [{ callback: ${reply} }] }
    expect: ${expected}`;
    const built = "{ status: succeeded, result: built }";
    const cases = [
      caseOf("answers", "job", built, "{ status: succeeded, actions: [{ tool: job, status: succeeded }] }"),
      caseOf("silent", "job", "never", "{ status: awaiting_approval, approvals: [{ kind: unknown_outcome }] }"),
      caseOf("wrong", "send", built, "{ status: succeeded }"),
    ];
    service.writeFile("callbacks.test.yaml", `cases:${cases.join("")}\n`);
    const { out, err } = await cli("test");
    expect(out + err).toContain("send has no callback in the registry");
    expect(out + err).toMatch(/2 passed, 1 failed/);
  });

  test("the command line shows what a run waits for", async () => {
    acceptAll();
    service.model.script(callsInTurn([["job"], ["pay"]]));
    const { err } = await cli("invoke", "agent", "Go.", "--tools", "job,pay");
    expect(err).toMatch(/job: accepted, and will call back by 20.*waits for job to call back, until 20/s);
  });

  test("a run replays alike, whether its callback came in time or late", async () => {
    const ids: string[] = [];
    for (const begin of [waitingRun, runInDoubt]) {
      const { run, request } = await begin();
      await back(request, { status: begin === waitingRun ? "succeeded" : "failed", result: "so" });
      await service.api.rested(run);
      ids.push(run.invocation_id);
    }
    const { code, out, err } = await cli("replay", ...ids);
    expect([code, out + err]).toEqual([0, expect.stringContaining("2 the same")]);
  });
});
