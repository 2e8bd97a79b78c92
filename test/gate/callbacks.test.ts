import { describe, expect, test, vi } from "vitest";
import { ASYNC } from "../support/api.ts";
import { SECRET, shareCallbackRig, TOOLS, type Turn, tools } from "../support/callback-rig.ts";
import { ACCEPTED, addressOf, callBack, PUBLIC_URL, succeeding, waitingFor } from "../support/callbacks.ts";
import { command } from "../support/command.ts";
import { callsInTurn, deploy, httpTool, iterativeAgent } from "../support/deployment.ts";
import { canDump, readableDump } from "../support/dump.ts";
import { startOtlpReceiver } from "../support/otlp-receiver.ts";

const { service, start, sent, acceptAll, back, waitingRun, runInDoubt } = shareCallbackRig();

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
