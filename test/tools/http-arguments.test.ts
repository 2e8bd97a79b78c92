import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { stringify } from "yaml";
import { type JsonObject, parseJson } from "../../src/contract/json.ts";
import { pin } from "../../src/definitions/pinned.ts";
import { loadRegistry } from "../../src/registry/load.ts";
import { scratchFolder } from "../support/scratch-folder.ts";
import { startToolServer } from "../support/tool-server.ts";
import { call, closedAfterTest, outcome, toolOf } from "../support/toolbox.ts";

const FORM = "application/x-www-form-urlencoded";
const taking = (...names: string[]) => ({ properties: Object.fromEntries(names.map((name) => [name, {}])) });

async function served(path: string, more: object) {
  const server = await closedAfterTest(startToolServer());
  return { server, tool: await toolOf({ kind: "http", url: server.url + path, ...more }) };
}

/** The request, with its brackets decoded so that it can be read. */
async function sent(path: string, more: object, args: JsonObject, fixed: JsonObject = {}) {
  const { server, tool } = await served(path, more);
  expect(await call(tool, args, { fixed })).toMatchObject({ status: "succeeded" });
  const [request] = server.requests;
  const readable = (text: string) => text.replaceAll("%5B", "[").replaceAll("%5D", "]");
  return { path: readable(request.path), body: readable(request.raw), type: request.headers["content-type"] };
}

describe("where an http tool's arguments go", () => {
  it("is as in the last release when no key says otherwise", async () => {
    const args = { id: 7, filter: { a: 1 }, tags: ["a", "b"], Tags: "c", rate: 1e-7 };
    expect(await sent("/{id}", { method: "DELETE" }, args)).toEqual({
      path: "/7",
      body: JSON.stringify(args),
      type: "application/json",
    });
    const path = "/7?filter=%7B%22a%22%3A1%7D&tags=a&tags=b&Tags=c&rate=1e-7";
    expect(await sent("/{id}", { method: "GET" }, args)).toEqual({ path, body: "" });
  });

  it("is a form as Stripe documents it", async () => {
    const args: JsonObject = {
      line_items: [{ price: "p_1", quantity: 2 }, { price_data: { unit_amount: 5, tax_rates: ["t"] } }],
      expand: ["customer", "invoice"],
      metadata: { "order id": "a&b=c+é", gone: "", none: null },
      livemode: false,
      absent: null,
    };
    expect(await sent("/v1/sessions", { body: "form" }, args)).toEqual({
      path: "/v1/sessions",
      type: FORM,
      body:
        "line_items[0][price]=p_1&line_items[0][quantity]=2&line_items[1][price_data][unit_amount]=5&" +
        "line_items[1][price_data][tax_rates][]=t&expand[]=customer&expand[]=invoice&" +
        "metadata[order%20id]=a%26b%3Dc%2B%C3%A9&metadata[gone]=&livemode=false",
    });
  });

  it("is the query for the names in query, and not the body for slots, fixed ones included", async () => {
    const keys = { query: ["labels", "created", "team"], slots_in_body: false };
    const args = { id: 7, labels: ["a", "b"], created: { gte: 1 }, title: "t", team: "blue" };
    expect(await sent("/{org}/{id}?v=2", keys, args, { org: "o", team: "red" })).toEqual({
      path: "/o/7?v=2&labels=a&labels=b&created[gte]=1&team=red",
      body: '{"title":"t"}',
      type: "application/json",
    });
  });

  it("is the query for all of them with no body", async () => {
    const keys = { method: "DELETE", body: "none" };
    expect(await sent("/{id}", keys, { id: 7, force: true })).toEqual({ path: "/7?force=true", body: "" });
  });

  it("is the body for the argument of body_from alone, whatever its type", async () => {
    const keys = { body_from: "body" };
    expect(await sent("/{id}", keys, { id: 7, body: ["a"], q: 1 })).toMatchObject({ path: "/7?q=1", body: '["a"]' });
    expect(await sent("/{id}", keys, { id: 7 })).toMatchObject({ path: "/7", body: "" });
    const parameters = { properties: { id: {}, body: taking("id") } };
    const form = await sent("/{id}", { ...keys, body: "form", parameters }, { id: 7, body: { id: 8 } });
    expect(form).toEqual({ path: "/7", body: "id=8", type: FORM });
    expect(await sent("/{id}", keys, { body: { id: 7 } }, { id: "7" })).toMatchObject({ path: "/7", body: '{"id":7}' });
  });

  it.each([
    ["repeat", "a=1&a=x%26y"],
    ["brackets", "a[]=1&a[]=x%26y"],
    ["comma", "a=1,x%26y"],
    ["space", "a=1%20x%26y"],
    ["pipe", "a=1%7Cx%26y"],
    ["json", "a=[1%2C%22x%26y%22]"],
  ])("writes a list with the encoding %s", async (encoding, text) => {
    const [keys, args] = [{ encoding: { a: encoding } }, { a: [1, "x&y"] }];
    expect((await sent("/", { ...keys, method: "GET" }, args)).path).toBe(`/?${text}`);
    expect((await sent("/", { ...keys, body: "form" }, args)).body).toBe(text);
  });

  it("keeps numbers digit for digit", async () => {
    const args = parseJson('{"id":1873450921756430337,"a":{"b":[12345678901234567.89,0.00000012]}}') as JsonObject;
    expect(await sent("/", { body: "form", query: ["id"] }, args)).toMatchObject({
      path: "/?id=1873450921756430337",
      body: "a[b][]=12345678901234567.89&a[b][]=0.00000012",
    });
  });

  it("keeps any text within its field", async () => {
    const { server, tool } = await served("/", { body: "form", query: ["q"] });
    const text = fc.string({ unit: fc.constantFrom(..."&=+%;#?, é😀\0\r\na"), minLength: 1 });
    const property = fc.asyncProperty(text, text, async (key, value) => {
      await call(tool, { q: [value], m: { [key]: value } });
      const { path, raw } = server.requests.pop() ?? { path: "", raw: "" };
      expect([...new URL(path, server.url).searchParams]).toEqual([["q", value]]);
      expect([...new URLSearchParams(raw)]).toEqual([[`m[${key}]`, value]]);
    });
    await fc.assert(property, { seed: 1, numRuns: 100 });
  });

  it("sends a declared name that has brackets as it is", async () => {
    const keys = { body: "form", query: ["page[size]", "page[at]"], parameters: taking("ids[]") };
    expect(await sent("/", keys, { "page[size]": 5, "page[at]": 2, "ids[]": [1] })).toMatchObject({
      path: "/?page[size]=5&page[at]=2",
      body: "ids[]=1",
    });
  });

  it.each<[object, JsonObject, RegExp]>([
    [{ body: "form" }, { to: { id: "a" }, "to[id]": "b" }, /"to\[id\]" cannot be empty or hold/],
    [{ body: "form" }, { to: { "x][id": "b" } }, /key "x\]\[id"/],
    [{ body: "form" }, { unit_price: 1, "unit.price": 99 }, /read "unit.price" as "unit_price"/],
    [{ body: "form", parameters: taking("amount") }, { " amount": 99 }, /as "amount"/],
    [{ body: "form" }, { team: "blue" }, /as "team"/],
    [{ body: "form" }, { Owner: "eve" }, /as "owner"/],
    [{ body: "form", body_from: "b" }, { b: [1] }, /must be an object/],
    [{ body: "none", query: ["to"] }, { TO: "b" }, /as "to"/],
    [{ body: "none", query: ["to"] }, { "to[id]": "b" }, /"to\[id\]" cannot be empty or hold/],
    [{ body: "none", parameters: taking("amount") }, { amount: 1, " amount": 99 }, /as "amount"/],
    [{ body: "none", parameters: taking("amount") }, { amount: 1, "amount[]": 99 }, /cannot be empty or hold/],
    [{ method: "GET", query: ["q"], parameters: taking("q", "unit_price") }, { "unit.price": 99 }, /as "unit_price"/],
    [{ body_from: "b" }, { b: { amount: 1 }, amount: 99 }, /as "amount"/],
    [{ body_from: "b", parameters: { properties: { b: taking("amount") } } }, { b: {}, amount: 99 }, /as "amount"/],
    [{ body: "form", body_from: "b", parameters: taking("b", "to") }, { to: "a", b: { to: "b" } }, /as "to"/],
    [{ body_from: "b" }, { b: { owner: "eve" } }, /"owner" is fixed/],
    [
      { body: "form", body_from: "b", parameters: { properties: { b: taking("Owner") } } },
      { b: { Owner: "eve" } },
      /"owner" is fixed/,
    ],
    [{ body: "form" }, { _method: "DELETE" }, /request's method/],
    [{ body: "none" }, { ".method": "DELETE" }, /request's method/],
    [
      { body: "none", encoding: { f: "brackets" }, parameters: taking("f", "f[a]") },
      { f: { a: 1 } },
      /would set "f\[a\]"/,
    ],
    [{ query: ["f", "f[a]"] }, { f: { a: 1 }, "f[a]": 2 }, /would set "f\[a\]"/],
    [{ body: "form", parameters: taking("f", "f[a]") }, { f: { A: [1] } }, /would set "f\[a\]"/],
    [{ body: "none", encoding: { ids: "comma" } }, { ids: ["1,2"] }, /read as two/],
    [{ body: "none", encoding: { ids: "comma" } }, { ids: [{}] }, /plain values/],
  ])("sends nothing that a server would read as another call: %j, %j", async (keys, args, cause) => {
    const { server, tool } = await served("/?team=red", keys);
    expect(await call(tool, args, { fixed: { owner: "ann" } })).toEqual(outcome("failed", cause));
    expect(server.connections).toBe(0);
  });
});

describe("the registry", () => {
  const oauth2 = { token_url: "http://id/token", client_id: "id", client_secret: "a-client-secret" };
  const load = (keys: object) => {
    const registry = {
      models: { default: { base_url: "", model: "m" } },
      tools: { t: { kind: "http", url: "http://tool/?v=1", ...keys } },
      agents: { a: { execution_pattern: "iterative", decision_scope: { tools: ["t"] } } },
    };
    return loadRegistry(scratchFolder({ "a.yaml": stringify(registry) }), {});
  };

  it.each<[object, RegExp]>([
    [{ headers: { "Content-Type": `${FORM}; charset=utf-8` } }, /a\.yaml:\d+: .*Content-Type .* add body: form/],
    [{ headers: { "content-type": "multipart/form-data" } }, /cannot send/],
    [{ body: "form", headers: { "content-type": "application/json" } }, /the body is a form/],
    [{ method: "GET", body: "json" }, /a GET has no body/],
    [{ body: "none", body_from: "b" }, /needs a body/],
    [{ query: ["limt"], parameters: taking("limit") }, /query\[0\] names "limt".*did you mean "limit"/],
    [{ body_from: "bdy", parameters: taking("body") }, /did you mean "body"/],
    [{ query: ["v"] }, /already has/],
    [{ encoding: { ids: "comma" } }, /goes in the JSON body/],
    [{ auth: null }, /t\.auth /],
    [{ auth: { oauth2 }, headers: { Authorization: "Bearer t" } }, /keep one of them/],
    [{ auth: { oauth2: { ...oauth2, token_url: "id/token" } } }, /token_url must be a URL/],
    [{ auth: { oauth2: { ...oauth2, token_url: "http://a:b@id/" } } }, /user name or password/],
    [{ auth: { oauth2: { ...oauth2, client_secret: "${UNSET:-}" } } }, /client_secret must not be empty/],
    [{ auth: { oauth2: { ...oauth2, token_fields: { grant_type: "password" } } } }, /grant_type is set by/],
    [{ kind: "mcp", url: undefined, command: "node", auth: { oauth2 } }, /for a server with a url/],
  ])("refuses %j", (keys, cause) => {
    expect(() => load(keys)).toThrow(cause);
  });

  it("masks the client's secret, and pins the same definitions with the new keys as without", () => {
    const registry = load({ body: "form", query: ["q"], slots_in_body: false, auth: { oauth2 } });
    expect(registry.secrets).toEqual([oauth2.client_secret]);
    expect(pin(registry, "a").version).toBe(pin(load({}), "a").version);
  });

  it("leaves a tool unavailable whose token_url comes out empty", async () => {
    const unset = { token_url: "${ID_URL:-}/token", client_id: "${ID:-}", client_secret: "${SECRET:-}", scope: null };
    expect((await toolOf(load({ auth: { oauth2: unset } }).tools.get("t") ?? {})).available).toBe(false);
  });
});
