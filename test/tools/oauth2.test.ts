import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { command } from "../support/command.ts";
import { callsInTurn, deploy, httpTool, iterativeAgent } from "../support/deployment.ts";
import { canDump, readableDump } from "../support/dump.ts";
import { refusingUrl, respond, writeForEver } from "../support/loopback.ts";
import { startMcpServer } from "../support/mcp-server.ts";
import { MACHINE, type OidcProvider, startOidcProvider } from "../support/oidc-provider.ts";
import { startOtlpReceiver } from "../support/otlp-receiver.ts";
import { startToolServer, type ToolHandler } from "../support/tool-server.ts";
import { call, closedAfterTest, OUTSIDE, outcome, probe, toolboxOf, toolOf } from "../support/toolbox.ts";

let provider: OidcProvider;
beforeAll(async () => {
  provider = await startOidcProvider();
});
beforeEach(() => {
  Object.assign(provider.controls, { isDown: false, tokenSeconds: 3600 });
  provider.issued.length = 0;
});
afterAll(() => provider.close());

const auth = (more: object = {}) => ({ oauth2: { token_url: `${provider.issuer}/token`, ...MACHINE, ...more } });
const tokenIn = ({ authorization = "" }: { authorization?: string }) => authorization.replace(/^Bearer /, "");

/** An API that takes only what the provider vouches for, and echoes the token either way. */
const guarded: ToolHandler = async ({ headers }) => ({
  status: (await provider.isGood(tokenIn(headers))) ? 200 : 401,
  body: { seen: headers.authorization },
});

async function served(more: object = {}, handler = guarded) {
  const api = await closedAfterTest(startToolServer(handler));
  return { api, tool: await toolOf({ kind: "http", url: api.url, auth: auth(), ...more }) };
}

const times = <Item>(count: number, make: () => Item) => Array.from({ length: count }, make);

describe("the service, against oidc-provider", () => {
  it("fetches one token for 100 calls at once, renews an expired one, and shows neither", async () => {
    const collector = await closedAfterTest(startOtlpReceiver());
    const tools = {
      pay: httpTool("pay", { auth: auth({ client_secret: "${PAY_CLIENT_SECRET}" }), max_result_bytes: 200 }),
      read_log: httpTool("log", { effect: "read" }),
    };
    const deployment = await deploy({
      registry: { tools, agents: { agent: iterativeAgent(["pay", "read_log"], { limits: { max_tool_calls: 200 } }) } },
      env: { PAY_CLIENT_SECRET: MACHINE.client_secret, OTEL_EXPORTER_OTLP_ENDPOINT: collector.url, LOG_LEVEL: "trace" },
    });
    const api = await deployment.start();
    const shown: unknown[] = [];
    const run = async (...calls: [string, object][]) => {
      deployment.model.script(callsInTurn(calls));
      const { body } = await api.invoke({ active_tool_set: ["pay", "read_log"] });
      shown.push(body, ...(await Promise.all(["/events", "/tool-calls"].map((rest) => api.read(body, rest)))));
      return body;
    };

    provider.controls.tokenSeconds = 60;
    deployment.tools.handle(guarded);
    let order = 0;
    const first = await run(...times(100, (): [string, object] => ["pay", { order: order++ }]));
    expect(first.actions.map(({ status }: { status: string }) => status)).toEqual(times(100, () => "succeeded"));
    expect([provider.issued.length, deployment.tools.requests.length]).toEqual([1, 100]);

    // The provider is in this process, so its clock moves too.
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 120_000, shouldAdvanceTime: true });
    onTestFinished(() => void vi.useRealTimers());
    expect(await provider.isGood(provider.issued[0])).toBe(false);
    expect((await run(["pay", {}])).output).toBe('done: {"seen":"Bearer [redacted]"}');
    expect([provider.issued.length, deployment.tools.requests.length]).toEqual([2, 101]);

    // After a reload, another tool gives back both tokens, an error quotes one, and a cut falls within one.
    await api.reload();
    const [old, fresh] = provider.issued;
    deployment.tools.handle(({ path, body }) => {
      if (path === "/log") return { body: `${old} ${fresh} ${MACHINE.client_secret}` };
      return body.fails ? { status: 400, body: fresh } : { body: "x".repeat(170) + fresh };
    });
    const last = await run(["read_log", {}], ["pay", { fails: true }], ["pay", {}]);
    expect(last.output).toMatch(/^done: (\[redacted\] ){3}\| .*It said: \[redacted\] \| x+\n\[cut at 200 bytes\]$/);
    expect(provider.issued).toHaveLength(2);

    await api.stop();
    const places = {
      replies: JSON.stringify(shown),
      spans: JSON.stringify(collector.spans),
      model: JSON.stringify(deployment.model.requests),
      ...(canDump && { dump: await readableDump(deployment.env.DATABASE_URL) }),
    };
    for (const [place, text] of Object.entries(places)) expect(text, place).toContain("Bearer [redacted]");
    expect(api.lines.length).toBeGreaterThan(0);
    for (const [place, text] of Object.entries({ ...places, log: api.lines.join("") })) {
      for (const secret of [old, fresh, MACHINE.client_secret])
        expect(text.includes(secret.slice(0, 20)), place).toBe(false);
    }
  });

  it("fails an unsafe call plainly while the token server is down, as doctor says", async () => {
    const deployment = await deploy({
      registry: { tools: { pay: httpTool("pay", { auth: auth() }) }, agents: { agent: iterativeAgent(["pay"]) } },
    });
    const doctor = async () => {
      const { json } = await command(["doctor", "--json"], { cwd: deployment.folder, env: deployment.env });
      return json.checks.find(({ subject }: { subject: string }) => subject === "tool pay");
    };
    expect(await doctor()).toMatchObject({ status: "ok", detail: expect.stringContaining("gets a token") });
    provider.controls.isDown = true;
    expect(await doctor()).toMatchObject({ status: "failed", detail: expect.stringContaining("token server") });

    deployment.model.script(callsInTurn([["pay"]]));
    const { body } = await (await deployment.start()).invoke({ active_tool_set: ["pay"] });
    expect(body).toMatchObject({ status: "succeeded", actions: [{ status: "failed" }] });
    expect(deployment.tools.at("/pay")).toEqual([]);
  });
});

describe("an http tool with oauth2", () => {
  it("sends calls that were answered 401 once more, under the same key, with one new token", async () => {
    const { api, tool } = await served();
    await call(tool);
    await provider.revoke(provider.issued[0]);
    api.requests.length = 0;
    const results = await Promise.all(times(20, () => call(tool)));
    expect(results.map(({ status }) => status)).toEqual(times(20, () => "succeeded"));
    expect([provider.issued.length, api.requests.length]).toEqual([2, 40]);
    expect(new Set(api.requests.map(({ headers }) => headers["idempotency-key"]))).toEqual(new Set(["call-1"]));
  });

  it.each([
    [401, "failed", 2],
    [403, "failed", 1],
    [500, "cut_off", 1],
  ])("that is always answered %i is %s after %i requests", async (status, expected, requests) => {
    const { api, tool } = await served({}, () => ({ status }));
    expect(await call(tool)).toEqual(outcome(expected, new RegExp(`HTTP ${status}`)));
    expect([api.requests.length, provider.issued.length]).toEqual([requests, requests]);
  });

  it("keeps its Callback-Url when it is sent again", async () => {
    const { api, tool } = await served({ body: "form" }, () => ({ status: provider.issued.length === 1 ? 401 : 202 }));
    const callbackUrl = "https://agents.example.com/v1/callbacks/c";
    expect(await call(tool, {}, { callbackUrl })).toMatchObject({ willCallBack: true });
    expect(api.requests.map(({ headers }) => headers["callback-url"])).toEqual([callbackUrl, callbackUrl]);
  });

  it("shares its token with tools of the same client and scope, and no others", async () => {
    const api = await closedAfterTest(startToolServer(guarded));
    const tool = (more?: object) => ({ kind: "http", url: api.url, auth: auth(more) });
    const toolbox = await toolboxOf({ a: tool(), b: tool(), c: tool({ scope: "email" }) });
    for (const name of ["a", "b", "c"]) await call(toolbox.get(name));
    const [one, two] = provider.issued;
    expect(api.requests.map(({ headers }) => tokenIn(headers))).toEqual([one, one, two]);
  });

  it("names the provider's error for a wrong secret", async () => {
    const { tool } = await served({ auth: auth({ client_secret: "wrong-secret" }) });
    expect(await call(tool)).toEqual(outcome("failed", /HTTP 401 \(invalid_client.*Check client_id/));
    expect(await probe(tool)).toMatch(/invalid_client/);
  });

  it("asks for its token as the registry says, and keeps one with no stated life", async () => {
    const issuer = await closedAfterTest(
      startToolServer(() => ({ body: { access_token: "t", token_type: "bearer" } })),
    );
    const client = { token_url: `${issuer.url}/token?p=1`, client_id: "my-id", client_secret: "s_1.2" };
    const more = { client_auth: "body", scope: ["a:b", "c"], token_fields: { audience: "pay" } };
    for (const oauth2 of [client, { ...client, ...more }]) {
      const { tool } = await served({ auth: { oauth2 } }, () => undefined);
      await call(tool);
      await call(tool);
    }
    const grant = { grant_type: "client_credentials" };
    expect(
      issuer.requests.map(({ path, headers, raw }) => [
        path,
        headers.authorization,
        Object.fromEntries(new URLSearchParams(raw)),
      ]),
    ).toEqual([
      ["/token?p=1", `Basic ${btoa("my-id:s_1.2")}`, grant],
      [
        "/token?p=1",
        undefined,
        { ...grant, client_id: "my-id", client_secret: "s_1.2", scope: "a:b c", audience: "pay" },
      ],
    ]);
  });

  it.each<[string, ToolHandler, RegExp]>([
    ["answers 500", () => ({ status: 500 }), /HTTP 500/],
    ["redirects", () => ({ status: 307, headers: { location: "/next" } }), /HTTP 307/],
    ["gives a web page", () => ({ body: "<html>Sign in</html>" }), /no bearer token/],
    ["gives no token", () => ({ body: { token_type: "Bearer" } }), /access_token/],
    ["never ends", () => ({ raw: (response) => writeForEver(response, "x".repeat(999)) }), /over 32000 bytes/],
    ["drops the connection", () => ({ raw: (response) => response.destroy() }), /cut off/],
    ["hangs", () => ({ raw() {} }), /timed out/],
  ])("is plainly failed, with nothing sent, if the token server %s", async (how, handler, cause) => {
    const issuer = await closedAfterTest(startToolServer(handler));
    const { api, tool } = await served({
      auth: auth({ token_url: issuer.url }),
      timeout_ms: how === "hangs" ? 300 : 20_000,
    });
    expect(await call(tool)).toEqual(outcome("failed", cause));
    expect(api.connections).toBe(0);
  });

  it("works again once the token server is back", async () => {
    const { tool } = await served();
    provider.controls.isDown = true;
    expect((await call(tool)).status).toBe("failed");
    provider.controls.isDown = false;
    expect((await call(tool)).status).toBe("succeeded");
  });

  it("gives the others their token when the call that asked for it is stopped", async () => {
    const { tool } = await served();
    const controller = new AbortController();
    const calls = [call(tool, {}, { signal: controller.signal }), call(tool)];
    controller.abort();
    expect((await Promise.all(calls)).map(({ status }) => status)).toEqual(["failed", "succeeded"]);
  });
});

describe.each(["http", "mcp"])("the token server of an %s tool", (kind) => {
  it("is not reached from an air-gapped run, which gets no other run's token either", async () => {
    const grant = () => ({ body: { access_token: "t", token_type: "Bearer" } });
    const outside = await closedAfterTest(startToolServer(grant, { host: OUTSIDE }));
    const { api, tool } = await served({ kind, auth: auth({ token_url: outside.url }) }, () => undefined);
    await call(tool);
    const blocked: string[] = [];
    api.requests.length = 0;
    const result = await call(tool, {}, { mode: "air-gapped", onBlocked: (host) => blocked.push(host) });
    expect([result, blocked]).toEqual([outcome("failed", /LOCAL_HOSTS/), [OUTSIDE]]);
    expect([outside.requests.length, api.requests.length]).toEqual([1, 0]);
  });

  it("is named when it refuses the connection", async () => {
    const { tool } = await served({ kind, auth: auth({ token_url: await refusingUrl() }) });
    expect(await call(tool)).toEqual(outcome("failed", /token server.*refused.*token_url/));
    expect(await probe(tool)).toMatch(/token server/);
  });
});

describe.each(["modern", "sessions"] as const)("an mcp tool with oauth2, on a %s server", (era) => {
  it("sends its token with every request, and runs once however early the 401 comes", async () => {
    const run = vi.fn(() => ({ content: [] }));
    const server = await closedAfterTest(startMcpServer(era, [{ name: "it", run }]));
    let refused = 1;
    server.state.intercept = (_method, response) => {
      if (provider.issued.indexOf(tokenIn(response.req.headers)) >= refused) return false;
      respond(response, { status: 401, headers: { "www-authenticate": 'Bearer error="invalid_token"' } });
      return true;
    };
    const tool = await toolOf({ kind: "mcp", url: server.url, auth: auth() });
    expect((await call(tool)).status).toBe("succeeded");
    expect([run.mock.calls.length, provider.issued.length]).toEqual([1, 2]);
    refused = 2;
    expect((await call(tool)).status).toBe("succeeded");
    expect([run.mock.calls.length, provider.issued.length]).toEqual([2, 3]);
    refused = 99;
    expect(await call(tool)).toEqual(outcome("failed", /HTTP 401/));
    expect([run.mock.calls.length, provider.issued.length]).toEqual([2, 4]);
  });
});
