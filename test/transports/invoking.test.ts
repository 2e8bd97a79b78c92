import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { ASYNC, invocation, type Reply } from "../support/api.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { holdModel } from "../support/held-model.ts";
import { hasPostgres } from "../support/postgres.ts";

const MIB = 1024 * 1024;
const service = shareDeployment({
  registry: {
    models: {
      default: [{ base_url: "${MODEL_URL}", model: "test-model", locality: "local" }],
      cloud: [{ base_url: "${MODEL_URL}", model: "test-model" }],
    },
    tools: { send: httpTool("send"), lookup: httpTool("lookup", { effect: "read" }) },
    agents: {
      agent: iterativeAgent(["send", "lookup"]),
      cloudy: iterativeAgent([], { model: "cloud" }),
      typed: iterativeAgent([], {
        input_schema: { type: "object", properties: { count: { type: "integer" } }, required: ["count"] },
      }),
    },
  },
});

const post = (body: unknown, headers?: Record<string, string>) =>
  service.api.send("POST", "/v1/invocations", body, headers);
const nested = (depth: number) => JSON.parse(`${"[".repeat(depth)}${"]".repeat(depth)}`);

describe("the same invocation_id", () => {
  test("five times at once is one run, and no reply has a top-level error", async () => {
    service.model.script(callsInTurn([["send"]]));
    const request = invocation({ active_tool_set: ["send"] });
    const replies = await Promise.all(Array.from({ length: 5 }, () => post(request)));
    replies.push(await post(request));

    for (const { status, body } of replies) {
      expect({ status, body }).toEqual({ status: 200, body: replies[0]?.body });
      expect(body).not.toHaveProperty("error");
    }
    expect(replies[0]?.body.status).toBe("succeeded");
    expect(service.model.requests).toHaveLength(2);
    expect(service.tools.requests).toHaveLength(1);
  });

  test("with five different requests at once takes one and refuses four", async () => {
    const invocation_id = randomUUID();
    const replies = await Promise.all([1, 2, 3, 4, 5].map((input) => service.api.invoke({ invocation_id, input })));
    expect(replies.map(({ body }) => body.code ?? body.status).sort()).toEqual([
      ...Array(4).fill("invocation_conflict"),
      "succeeded",
    ]);
    expect(service.model.requests).toHaveLength(1);
  });

  test.each([
    { input: "Stop." },
    { active_tool_set: ["send"] },
    { correlation_id: "corr-2" },
    { metadata: { a: 1 } },
    { agent_id: "no-such-agent" },
  ])("with %j changed is a conflict, and the first run is untouched", async (change) => {
    const request = invocation();
    const first = await post(request);
    expect(await post({ ...request, ...change })).toMatchObject({ status: 409, body: { code: "invocation_conflict" } });
    expect(await service.api.read(request)).toEqual(first.body);
  });

  test("in another spelling is the same request", async () => {
    const request = invocation({ active_tool_set: ["send", "lookup"], input: { a: 1, b: 2 } });
    const first = await post(request);
    const respelt = { active_tool_set: "lookup, send", deployment_mode: 1, thread_id: "", input: { b: 2, a: 1 } };
    expect((await post({ ...request, ...respelt })).body).toEqual(first.body);
  });

  test("joins its own run in a thread that turns other invocations away", async () => {
    const model = holdModel(service.model);
    const request = invocation({ thread_id: randomUUID() });
    await post(request, ASYNC);
    expect(await post(request, ASYNC)).toMatchObject({ status: 202, body: { status: "running" } });
    const other = { ...request, invocation_id: randomUUID() };
    expect(await post(other)).toMatchObject({ status: 409, body: { code: "thread_busy" } });
    model.answer("first");
    await service.api.rested(request);
    service.model.script(() => "second");
    expect((await post(other)).body.output).toBe("second");
  });
});

describe("waiting", () => {
  test.each(["respond-async", "wait=0", "handling=lenient, Wait=1"])("Prefer: %s answers 202", async (prefer) => {
    const model = holdModel(service.model);
    const { status, headers, body } = await service.api.invoke({ invocation_id: `a/b ?#é ${prefer}` }, { prefer });
    expect({ status, body }).toMatchObject({ status: 202, body: { status: "running", output: null, ended_at: null } });
    expect(body).not.toHaveProperty("error");
    const location = headers.get("location") ?? "";
    expect(await service.api.get(location)).toMatchObject({ status: 200, body: { status: "running" } });

    const waiting = service.api.get(location, { prefer: "wait=50" });
    model.answer("at last");
    expect(await waiting).toMatchObject({ status: 200, body: { status: "succeeded", output: "at last" } });
  });

  test.each(["wait=soon", "wait=-1", "wait=99999999999"])("Prefer: %s still waits", async (prefer) => {
    expect(await service.api.invoke({}, { prefer })).toMatchObject({ status: 200, body: { status: "succeeded" } });
  });

  test("a caller that hangs up and asks again joins the run that went on", async () => {
    const model = holdModel(service.model);
    const request = invocation();
    const hangUp = new AbortController();
    const init = { method: "POST", body: JSON.stringify(request), signal: hangUp.signal };
    const first = fetch(`${service.api.url}/v1/invocations`, init);
    await model.asked;
    hangUp.abort();
    await expect(first).rejects.toThrow(/abort/);

    expect((await post(request, ASYNC)).body.status).toBe("running");
    const second = post(request);
    model.answer("still here");
    expect(await second).toMatchObject({ status: 200, body: { output: "still here" } });
    expect(service.model.requests).toHaveLength(1);
  });

  test("a failed run is a 200 with a failure, and no top-level error", async () => {
    service.model.script(() => ({ status: 401, body: { error: { message: "bad key" } } }));
    const { status, body } = await service.api.invoke();
    expect(status).toBe(200);
    expect(body).toMatchObject({ status: "failed", output: null, failure: { code: "model_unavailable" } });
    expect(body).not.toHaveProperty("error");
  });
});

describe("what people send", () => {
  test("n8n's fields, where every value is text", async () => {
    service.model.script(callsInTurn([["lookup"]]));
    const { body } = await service.api.invoke(
      {
        invocation_id: 4711,
        causation_id: "",
        execution_pattern: "Iterative",
        deployment_mode: "3",
        active_tool_set: '["lookup", " send ", "gone"]',
        input: '{"keep":"as text"}',
        thread_id: "",
        callback_url: "",
        limits: '{"max_steps":"5"}',
        approval_requirements: '[{"output":"false"}]',
        metadata: '{"team":"qa"}',
        workflow: "wf-1",
      },
      { accept: "application/json,text/html,application/xhtml+xml,*/*;q=0.1", "user-agent": "n8n" },
    );
    expect(body).toMatchObject({
      invocation_id: "4711",
      causation_id: null,
      status: "succeeded",
      deployment_mode: "air-gapped",
      thread_id: null,
      metadata: { team: "qa" },
      warnings: [expect.stringContaining('"workflow"'), expect.stringContaining('"gone"')],
    });
    expect(service.model.requests[0]?.input).toBe('{"keep":"as text"}');
    expect((await service.api.read(body, "/events")).items[0].data.limits.max_steps).toBe(5);
  });

  test.each<[string, (json: string) => string | Buffer, string]>([
    ["encoded twice", (json) => JSON.stringify(json), "application/json"],
    ["with a byte-order mark", (json) => `\ufeff${json}\r\n`, "application/json; charset=utf-8"],
    ["in UTF-16", (json) => Buffer.from(`\ufeff${json}`, "utf16le"), "application/json"],
    ["called a form, as by curl -d", (json) => json, "application/x-www-form-urlencoded"],
    ["called text", (json) => json, "text/plain"],
  ])("a body %s", async (_name, save, type) => {
    const reply = await post(save(JSON.stringify(invocation({ input: "Grüße 👋" }))), { "content-type": type });
    expect(reply.body.status).toBe("succeeded");
    expect(service.model.requests[0]?.input).toBe("Grüße 👋");
  });

  test("a number that JSON cannot carry exactly is named in the warnings", async () => {
    const text = JSON.stringify(invocation({ input: { user: { ids: [1, "ID"] } }, metadata: { ratio: 0.1 } }));
    const { body } = await post(text.replace('"ID"', "1234567890123456789"));
    expect(body.warnings).toEqual([expect.stringMatching(/^input\.user\.ids\[1\] .*as a string/)]);
  });

  test("a looser limit is ignored, with a warning", async () => {
    const { body } = await service.api.invoke({ limits: { max_steps: 500 } });
    expect(body.warnings).toEqual([expect.stringContaining("max_steps")]);
  });

  test("a body of nearly 4 MiB, and one nested 64 deep", async () => {
    expect((await service.api.invoke({ input: "x".repeat(4 * MIB - 1000) })).body.status).toBe("succeeded");
    expect((await service.api.invoke({ input: nested(63) })).body.status).toBe("succeeded");
  });
});

describe("a refusal", () => {
  async function whatIsStored() {
    if (!hasPostgres) return (await service.api.get("/v1/invocations?limit=1")).body.items;
    const counts = ["runs", "journal", "definitions", "deliveries"].map(
      (table) => `(select count(*) from synedrix.${table}) as ${table}`,
    );
    return service.database.query(`select ${counts}`);
  }

  async function refused(send: () => Promise<Reply>): Promise<Reply> {
    const before = await whatIsStored();
    const reply = await send();
    expect(await whatIsStored()).toEqual(before);
    expect(service.model.requests).toEqual([]);
    expect(reply.body.status).toBe(reply.status);
    return reply;
  }

  test.each<[object, number, string, string]>([
    ...Object.keys(invocation()).map((field): [object, number, string, string] => [
      { [field]: undefined },
      400,
      "invalid_request",
      field,
    ]),
    [{ correlation_id: "c".repeat(201) }, 400, "invalid_request", "correlation_id"],
    [{ correlation_id: "[object Object]" }, 400, "invalid_request", "correlation_id"],
    [{ invocation_id: "{{ $json.id }}" }, 400, "invalid_request", "invocation_id"],
    [{ invocation_id: ".." }, 400, "invalid_request", "invocation_id"],
    [{ deployment_mode: "offline" }, 400, "invalid_request", "deployment_mode"],
    [{ limits: { max_steps: "many" } }, 400, "invalid_request", "limits.max_steps"],
    [{ approval_requirement: [{ tool: "send" }] }, 400, "invalid_request", "approval_requirement"],
    [{ approval_requirements: [{ tool: "sned" }] }, 400, "invalid_request", "approval_requirements[0].tool"],
    [{ approval_requirements: [{ node: "critic" }] }, 400, "invalid_request", "approval_requirements[0].node"],
    [{ agent_roles: { critic: "agent" } }, 400, "invalid_request", "agent_roles.critic"],
    [{ agent_id: "agnet" }, 404, "agent_not_found", "agent_id"],
    [{ execution_pattern: "consensus" }, 422, "pattern_mismatch", "execution_pattern"],
    [{ agent_id: "typed", input: { count: "2" } }, 422, "input_invalid", "input.count"],
    [{ callback_url: "http://127.0.0.1:1/hook?signature=hush" }, 422, "callback_not_allowed", "callback_url"],
    [{ agent_id: "cloudy", deployment_mode: "self-hosted" }, 422, "no_permitted_model", "deployment_mode"],
  ])("%#: of %j is %i %s at %s, and leaves nothing behind", async (fields, status, code, path) => {
    const invocation_id = randomUUID();
    const reply = await refused(() => service.api.invoke({ invocation_id, ...fields }));
    expect(reply).toMatchObject({ status, body: { code, errors: [{ path }] } });
    expect(JSON.stringify(reply.body)).not.toContain("hush");
    expect((await service.api.invoke({ invocation_id })).body.status).toBe("succeeded");
  });

  test.each([
    ['{"input":}', /n8n/],
    ["", /Send Body/],
    ["[{}]", /one request for each item/],
    ["null", /JSON object/],
  ])("of the body %j says how to mend it", async (text, cure) => {
    const reply = await refused(() => post(text));
    expect(reply).toMatchObject({
      status: 400,
      body: { code: "invalid_request", detail: expect.stringMatching(cure) },
    });
  });

  test.each<[string, () => unknown]>([
    ["just over 4 MiB", () => invocation({ input: "x".repeat(4 * MIB) })],
    ["of 24 MiB", () => invocation({ input: "x".repeat(24 * MIB) })],
    ["nested 65 deep", () => invocation({ input: nested(64) })],
    ["of a million brackets", () => "[".repeat(1_000_000)],
  ])("of a body %s is 413", async (_name, body) => {
    expect(await refused(() => post(body()))).toMatchObject({ status: 413, body: { code: "too_large" } });
  });

  test("of a Content-Type that is no media type names the header", async () => {
    const reply = await refused(() => post(invocation(), { "content-type": "json" }));
    expect(reply).toMatchObject({ status: 400, body: { errors: [{ path: "Content-Type" }] } });
  });

  test("is application/json, unless the caller asks for a problem", async () => {
    const typeFor = async (accept: string) => (await post("{}", { accept })).headers.get("content-type");
    expect(await typeFor("*/*")).toMatch(/^application\/json/);
    expect(await typeFor("application/problem+json")).toMatch(/^application\/problem\+json/);
  });
});
