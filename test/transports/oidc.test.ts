import { decodeJwt, UnsecuredJWT } from "jose";
import { afterAll, describe, expect, onTestFinished, test, vi } from "vitest";
import type { Caller } from "../../src/contract/vocabulary.ts";
import { RateLimiter } from "../../src/runs/rate-limiter.ts";
import { loadSettings } from "../../src/settings/load.ts";
import { callsInTurn, httpTool, iterativeAgent, shareDeployment } from "../support/deployment.ts";
import { type Login, logIn, PUBLIC_CLIENT, startOidcProvider } from "../support/oidc-provider.ts";

const provider = await startOidcProvider();
afterAll(provider.close);

const secretOf = (name: string) => `test-secret-of-${name}`;
const keys = [
  { name: "n8n", roles: ["invoker"] },
  { name: "portal", roles: ["approver"], gateway: true },
  { name: "desk", roles: ["approver"], groups: ["finance"] },
];
const service = shareDeployment({
  registry: { tools: { pay: httpTool("pay", { approval: "always" }) }, agents: { agent: iterativeAgent(["pay"]) } },
  env: {
    ...provider.env,
    OIDC_ROLES: JSON.stringify([
      ...JSON.parse(provider.env.OIDC_ROLES),
      { group: "abroad", roles: ["approver"], tenant: "other" },
    ]),
    API_KEYS: JSON.stringify(keys.map((key) => ({ ...key, secret: secretOf(key.name) }))),
  },
});
const whoami = (bearer: string, replica = service.api) => replica.withKey(bearer).get("/v1/whoami");

/** For the routes that openapi.yaml leaves out. */
async function post(url: string, body: object, headers: Record<string, string> = {}) {
  const response = await fetch(url, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
  });
  const text = await response.text();
  const isJson = response.headers.get("content-type")?.includes("json");
  return { status: response.status, headers: response.headers, text, body: isJson && JSON.parse(text) };
}

/** Up to where the browser is back at the console. */
async function returnFromProvider(login: Login, url = service.api.url) {
  const { body, text } = await post(`${url}/console/sign-in`, { page_url: `${url}/console/#/approvals/a1` });
  expect(text).not.toContain(provider.env.OIDC_CLIENT_SECRET);
  const { authorization_url, ...kept } = body;
  return { ...kept, page_url: await logIn(authorization_url, login) };
}
const finish = (attempt: object, url = service.api.url) => post(`${url}/console/token`, attempt);

describe("an access token", () => {
  test("names a person, who has the roles of all their groups, whatever their case", async () => {
    expect((await whoami(await provider.tokenFor("finn"))).body).toEqual({
      key: "finn@example.com",
      person: "finn@example.com",
      groups: ["Finance", "staff"],
      tenant: "default",
      roles: ["approver", "auditor"],
    });
    expect((await whoami(await provider.sign({ groups: "ABROAD" }))).body.tenant).toBe("other");
  });

  test("decides under the person's name", async () => {
    service.model.script(callsInTurn([["pay"]]));
    const { body: run } = await service.api.withKey(secretOf("n8n")).invoke({ active_tool_set: ["pay"] });
    const fay = service.api.withKey(await provider.tokenFor("fay"));
    expect((await fay.decide(run.approvals[0])).body.status).toBe("succeeded");
    expect((await fay.get(`/v1/approvals/${run.approvals[0].approval_id}`)).body.decided_by).toBe("fay@example.com");
  });

  test.each([
    ["/mcp", "tools/list", '"tools"'],
    ["/a2a", "ListTasks", '"result"'],
  ])("works at %s", async (path, method, expected) => {
    const headers = { accept: "application/json, text/event-stream", "a2a-version": "1.0" };
    const call = (token: string) =>
      post(
        service.api.url + path,
        { jsonrpc: "2.0", id: 1, method, params: {} },
        { ...headers, authorization: `Bearer ${token}` },
      );
    expect((await call(await provider.tokenFor("lee"))).text).toContain(expected);
    expect((await call(await provider.sign({ exp: 1 }))).status).toBe(401);
  });

  const altered = async () => {
    const [good, other] = await Promise.all([provider.sign(), provider.sign({ email: "finn@example.com" })]);
    return other.replace(/[^.]+$/, good.replace(/.*\./, ""));
  };
  test.each<[string, number, RegExp, () => Promise<string>]>([
    ["expired", 401, /expired/, () => provider.sign({ exp: Date.now() / 1000 - 60 })],
    ["with no expiry", 401, /"exp"/, () => provider.sign({ exp: undefined })],
    ["unsigned", 401, /not signed/, async () => new UnsecuredJWT(decodeJwt(await provider.sign())).encode()],
    ["altered", 401, /not signed/, altered],
    ["by an unknown key", 401, /not signed/, () => provider.sign({}, { kid: "unknown" })],
    ["for another audience", 401, /OIDC_AUDIENCE/, () => provider.sign({ aud: "another" })],
    ["from another issuer", 401, /not from OIDC_ISSUER/, () => provider.sign({ iss: `${provider.issuer}/other` })],
    ["for an unverified address", 401, /not verified/, () => provider.tokenFor("una")],
    ["unverified, as text", 401, /not verified/, () => provider.sign({ email_verified: "false" })],
    ["with no name", 401, /OIDC_NAME_CLAIM/, () => provider.sign({ email: undefined })],
    ["that is nonsense", 401, /not a JWT/, async () => "a.b.c"],
    ["with no role", 403, /none of their groups/, () => provider.tokenFor("nora")],
    ["with no groups", 403, /OIDC_GROUPS_CLAIM/, () => provider.sign({ groups: undefined })],
    ["in two tenants", 403, /"default" and "other"/, () => provider.sign({ groups: ["finance", "abroad"] })],
  ])("%s is a %i", async (_, status, detail, make) => {
    expect((await whoami(await make())).body).toMatchObject({ status, detail: expect.stringMatching(detail) });
  });

  test("is not an ID token, even where the audience is the client", async () => {
    const claims = { OIDC_NAME_CLAIM: "sub", OIDC_GROUPS_CLAIM: "realm.roles" };
    const replica = await service.start({ OIDC_AUDIENCE: PUBLIC_CLIENT, OIDC_CLIENT_ID: PUBLIC_CLIENT, ...claims });
    const { id_token = "" } = await provider.tokensFor("fay");
    expect((await whoami(id_token)).status).toBe(401);
    expect((await whoami(id_token, replica)).body).toMatchObject({
      status: 401,
      detail: expect.stringContaining("an ID token"),
    });
    const access = { aud: PUBLIC_CLIENT, scp: "api", sub: "f-1", realm: { roles: ["staff"] } };
    const { body } = await whoami(await provider.sign(access, { typ: "JWT" }), replica);
    expect(body).toMatchObject({ person: "f-1", groups: ["staff"] });
  });
});

test("a key tells its groups, or that it is a gateway", async () => {
  const usual = { tenant: "default", roles: ["approver"] };
  expect((await whoami(secretOf("portal"))).body).toEqual({ ...usual, key: "portal", gateway: true });
  expect((await whoami(secretOf("desk"))).body).toEqual({ ...usual, key: "desk", groups: ["finance"] });
});

describe("the console's sign-in", () => {
  test("starts on one replica and ends on another, and a code works once", async () => {
    const other = await service.start();
    const attempt = await returnFromProvider("fay");
    const { body, headers } = await finish(attempt, other.url);
    expect([Object.keys(body), headers.get("cache-control")]).toEqual([["access_token", "expires_in"], "no-store"]);
    expect((await whoami(body.access_token)).body.person).toBe("fay@example.com");
    expect((await finish(attempt)).body.detail).toContain("invalid_grant");
  });

  test("works for a public client, and an issuer alone turns authentication on", async () => {
    const replica = await service.start({ API_KEYS: "", OIDC_CLIENT_ID: PUBLIC_CLIENT, OIDC_CLIENT_SECRET: "" });
    expect((await replica.get("/v1/whoami")).status).toBe(401);
    expect(await (await fetch(`${replica.url}/console/access.json`)).json()).toEqual({
      needs_key: true,
      sign_in: true,
    });
    const { body } = await finish(await returnFromProvider("lee", replica.url), replica.url);
    const authorization = `Bearer ${body.access_token}`;
    const card = await fetch(`${replica.url}/.well-known/agent-card.json`, { headers: { authorization } });
    expect(await card.text()).toContain(`An access token from ${provider.issuer}`);
  });

  test.each(["state", "code_verifier"])("refuses another attempt's %s", async (field) => {
    const [mine, other] = await Promise.all([returnFromProvider("fay"), returnFromProvider("finn")]);
    expect((await finish({ ...mine, [field]: other[field] })).status).toBe(401);
  });

  test("gives no token to a person with no role", async () => {
    expect((await finish(await returnFromProvider("nora"))).status).toBe(403);
  });

  test.each([{}, { page_url: "console" }, { page_url: "http://127.0.0.1/elsewhere" }])("refuses %j", async (body) => {
    expect((await post(`${service.api.url}/console/sign-in`, body)).status).toBe(400);
  });
});

test("a provider that is down locks out no key and no cached signing key, and is used again once it is back", async () => {
  const token = await provider.tokenFor("fay");
  const attempt = await returnFromProvider("fay");
  const cached = await service.start();
  expect((await whoami(token, cached)).status).toBe(200);
  const now = performance.now.bind(performance);
  let skippedMs = 0;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + skippedMs);
  onTestFinished(() => {
    clock.mockRestore();
    provider.controls.isDown = false;
  });
  provider.controls.isDown = true;
  const late = await service.start();
  expect((await whoami(secretOf("n8n"), late)).status).toBe(200);
  expect((await whoami(token, late)).status).toBe(503);
  expect((await whoami(await provider.sign({ iss: "another" }), late)).status).toBe(401);
  expect((await finish(attempt, cached.url)).status).toBe(503);

  skippedMs += 30 * 86_400_000;
  expect((await whoami(await provider.sign({}, { kid: "new" }), cached)).status).toBe(503);
  expect((await whoami(token, cached)).status).toBe(200);

  provider.controls.isDown = false;
  skippedMs += 5000;
  expect((await whoami(token, late)).status).toBe(200);
});

test("only an air-gapped deployment holds the provider to a local address", async () => {
  const token = await provider.sign();
  const statusIn = async (DEPLOYMENT_MODE: string) =>
    (await whoami(token, await service.start({ DEPLOYMENT_MODE, LOCAL_HOSTS: "127.0.0.2" }))).status;
  expect([await statusIn("air-gapped"), await statusIn("self-hosted")]).toEqual([503, 200]);
});

test("each person has the default rate limit, and the quietest is forgotten past 10,000", () => {
  const limiter = new RateLimiter({ apiKeys: [], rateLimitPerMinute: 1 });
  const person = (keyName: string): Caller => ({ keyName, isPerson: true, tenant: "default", roles: [] });
  limiter.spend(person("fay"));
  expect(() => limiter.spend(person("FAY"))).toThrow("A person may make 1 requests");
  for (let index = 0; index < 10_000; index++) limiter.spend(person(`p${index}`));
  expect(() => limiter.spend(person("p0"))).toThrow();
  expect(() => limiter.spend(person("fay"))).not.toThrow();
});

describe("the settings", () => {
  const load = (env: Record<string, string>) => loadSettings({ ...provider.env, ...env }, service.folder);

  test("let an issuer serve beyond loopback, mask the secret, and know a misspelling", () => {
    const { secrets, warnings } = load({ HOST: "0.0.0.0", OIDC_GROUP_CLAIM: "roles" });
    expect(secrets).toContain(provider.env.OIDC_CLIENT_SECRET);
    expect(warnings).toEqual([expect.stringContaining("Did you mean OIDC_GROUPS_CLAIM?")]);
  });

  test.each<[Record<string, string>, string]>([
    [{ OIDC_ISSUER: "" }, "OIDC_ISSUER must be set along with OIDC_AUDIENCE"],
    [{ OIDC_AUDIENCE: "" }, "OIDC_AUDIENCE must be set"],
    [{ OIDC_ROLES: "" }, "OIDC_ROLES must be set"],
    [{ OIDC_ROLES: "finance" }, "OIDC_ROLES must be a JSON list"],
    [{ OIDC_CLIENT_ID: "" }, "OIDC_CLIENT_ID must be set"],
    [{ API_KEYS: JSON.stringify({ ...keys[1], secret: secretOf("both"), groups: ["a"] }) }, "both gateway and groups"],
  ])("refuse %j", (env, message) => {
    expect(() => load(env)).toThrow(message);
  });
});
