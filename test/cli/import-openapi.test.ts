import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { type JsonObject, parseJson, stringifyJson } from "../../src/contract/json.ts";
import type { ToolOfKind } from "../../src/definitions/tool.ts";
import { checkArguments } from "../../src/policy/arguments.ts";
import { loadRegistry } from "../../src/registry/load.ts";
import { command } from "../support/command.ts";
import { SAVED_FORMS, scratchFolder } from "../support/scratch-folder.ts";
import { startToolServer } from "../support/tool-server.ts";
import { call, closedAfterTest, toolOf } from "../support/toolbox.ts";

type Env = Record<string, string>;

const text = { type: "string" };
const list = { type: "array", items: text };
const object = (properties: object, more: object = {}) => ({ type: "object", properties, ...more });
const ref = (name: string) => ({ $ref: `#/components/schemas/${name}` });
const taking = (schema: object, type = "application/json", more: object = {}) => ({
  requestBody: { required: true, content: { [type]: { schema, ...more } } },
});
const specOf = (paths: object, more: object = {}) => ({
  openapi: "3.0.3",
  info: { title: "Shop", version: "1" },
  servers: [{ url: "https://shop.example.com/v1/" }],
  paths,
  ...more,
});
/** A file with one operation, `it`. */
const only = (operation: object, more?: object, path = "/a") =>
  specOf({ [path]: { post: { operationId: "it", ...operation } } }, more);

function importing(spec: object | string | Buffer, ...options: string[]) {
  const content = typeof spec === "string" || Buffer.isBuffer(spec) ? spec : JSON.stringify(spec);
  return command(["import", "openapi", "spec.txt", ...options], { cwd: scratchFolder({ "spec.txt": content }) });
}

/** What the service makes of what the command prints. */
async function loaded(spec: object | string, env: Env = {}, ...options: string[]) {
  const { out, err, code } = await importing(spec, ...options);
  expect(code, err).toBe(0);
  const registry = loadRegistry(scratchFolder({ "tools.yaml": out }), env);
  const tools = Object.fromEntries(registry.tools) as Record<string, ToolOfKind<"http">>;
  const errorsIn = (args: JsonObject) => checkArguments(tools.it.parameters ?? {}, args, []).map(({ path }) => path);
  return { out, err, tools, errorsIn, secrets: registry.secrets };
}

/** The request that the tool `it` sends for arguments that its schema takes. */
async function sent(spec: object, args: JsonObject) {
  const server = await closedAfterTest(startToolServer());
  const { tools, errorsIn } = await loaded(spec, { OPENAPI_SHOP_URL: server.url });
  expect(errorsIn(args)).toEqual([]);
  expect(await call(await toolOf(tools.it), args)).toMatchObject({ status: "succeeded" });
  const [{ path, raw, headers }] = server.requests;
  return { path: decodeURI(path), body: decodeURI(raw), headers };
}

const SHOP = specOf({
  "/orders/{id}": {
    parameters: [{ name: "id", in: "path", required: true, schema: text }],
    get: { operationId: "orders/get", tags: ["orders"], summary: "Get an order", description: "Für später." },
    delete: { tags: ["orders", "admin, staff"] },
  },
  "/refunds": { post: { operationId: "refund", ...taking(object({ amount: { type: "integer" } })) } },
});

describe("import openapi", () => {
  test("makes a read of a GET and an unsafe call that needs approval of the rest, which validate takes", async () => {
    const { tools, out, err } = await loaded(SHOP);
    expect(tools).toMatchObject({
      orders_get: {
        method: "GET",
        url: "https://shop.example.com/v1/orders/{id}",
        description: "Get an order\n\nFür später.",
        effect: "read",
        approval: "never",
      },
      delete_orders_id: { method: "DELETE", body: "none", effect: "unsafe", approval: "always" },
      refund: { method: "POST", body: "json", effect: "unsafe", approval: "always" },
    });
    expect(err).toBe("Imported 3 tools, and left out 0.\n");
    const validated = await command(["validate"], { cwd: scratchFolder({ "graphs/shop.yaml": out }) });
    expect(validated).toMatchObject({ code: 0, out: expect.stringContaining("3 tools") });
  });

  test.each(SAVED_FORMS)("reads JSON and YAML in %s, from a file or standard input", async (_, save) => {
    const { out } = await importing(SHOP);
    expect((await importing(save(JSON.stringify(SHOP, null, "\t")))).out).toBe(out);
    const stdin = save(`# The shop\n---\n${stringify(SHOP).replace("3.0.3", "3.0")}`);
    expect((await command(["import", "openapi", "-"], { cwd: scratchFolder(), stdin })).out).toBe(out);
  });

  test("takes the operations that any option names, and refuses one that names none", async () => {
    const names = async (...options: string[]) => Object.keys((await loaded(SHOP, {}, ...options)).tools);
    expect(await names("--operation", "refund", "--operation", "orders/get")).toEqual(["orders_get", "refund"]);
    expect(await names("--tag", "admin, staff", "--operation", "refund")).toEqual(["delete_orders_id", "refund"]);
    expect(await importing(SHOP, "--tag", "order")).toMatchObject({
      code: 2,
      out: "",
      err: expect.stringContaining('did you mean "orders"'),
    });
  });

  test("gives every tool a name of its own that a model can call", async () => {
    const ids = [
      "same",
      "same",
      "remember",
      "delegate_to_x",
      "x".repeat(80),
      `${"x".repeat(80)}y`,
      "列表",
      "007",
      "créer",
    ];
    const { tools } = await loaded(
      specOf(Object.fromEntries(ids.map((id, at) => [`/${at}`, { get: { operationId: id } }]))),
    );
    expect(Object.keys(tools)).toHaveLength(ids.length);
    expect(Object.keys(tools)).toEqual(expect.arrayContaining(["same", "api_remember", "get_6", "007", "creer"]));
  });

  test.each<[string | object, RegExp]>([
    [{ swagger: "2.0" }, /Swagger 2.0. Convert/],
    [{ openapi: "3.2.0" }, /version "3.2.0"/],
    [{ info: {} }, /no "openapi" key/],
    ["", /not an OpenAPI file/],
    ["<html>Sign in</html>", /not an OpenAPI file/],
    ['{\n"openapi": "3.0.0",\n"paths": {', /^spec.txt:3: is not valid JSON or YAML/],
    ["openapi: 3.0.0\npaths: &a\n  /a: *a", /^spec.txt:3: .*inside its own anchor/],
    [`{"a":${"[".repeat(500)}${"]".repeat(500)}}`, /nested over 200/],
    [specOf([]), /paths must be a JSON object/],
    [specOf({}), /Imported 0 tools/],
  ])("says what is wrong with file %#, and prints no YAML", async (spec, cause) => {
    expect(await importing(spec)).toMatchObject({ code: 1, out: "", err: expect.stringMatching(cause) });
  });

  test("names what it leaves out, keeps the rest, and fetches nothing", async () => {
    const server = await closedAfterTest(startToolServer());
    const header = (required: boolean) => ({ parameters: [{ name: "If-Match", in: "header", required }] });
    const left: [object, RegExp][] = [
      [taking({ $ref: `${server.url}/pet.json` }), /out of the file/],
      [taking(ref("Far")), /out of the file/],
      [{ requestBody: { $ref: "./other.yaml#/Body" } }, /out of the file/],
      [taking(ref("None")), /leads nowhere/],
      [taking(ref("constructor")), /leads nowhere/],
      [taking(ref("Loop")), /loop|nowhere/],
      [taking({}, "multipart/form-data"), /multipart/],
      [header(true), /requires the header parameter "If-Match"/],
      [{ security: [{ tls: [] }] }, /mutualTLS/],
      [{ parameters: [{ in: "query" }] }, /malformed: name/],
      [taking(object({ a: { type: "file" } })), /would not load/],
    ];
    const paths = Object.fromEntries(left.map(([post], at) => [`/${at}`, { post }]));
    const kept = { operationId: "it", ...header(false), responses: { 200: { $ref: "#/nowhere" } } };
    const components = {
      schemas: { Far: { $ref: `${server.url}/pet.json` }, Loop: ref("Loop") },
      securitySchemes: { tls: { type: "mutualTLS" } },
    };
    const spec = specOf({ ...paths, "/kept": { get: kept, head: {} } }, { components });
    const { json } = await importing(spec, "--json");
    expect(json.left_out).toEqual([
      ...left.map(([, cause], at) => ({ operation: `POST /${at}`, cause: expect.stringMatching(cause) })),
      { operation: "HEAD /kept", cause: "an http tool cannot send HEAD" },
    ]);
    const { tools, out, err } = await loaded(spec);
    expect(Object.keys(tools)).toEqual(["it"]);
    expect(out).toMatch(/# - HEAD \/kept: .*# The optional header parameter "If-Match" is left out/s);
    expect(err).toContain("Left out HEAD /kept");
    expect(server.connections).toBe(0);
  });
});

describe("an imported tool", () => {
  test("sends each query parameter in its style, and only the body's members in the body", async () => {
    const query = (name: string, schema: object, more: object = {}) => ({ name, in: "query", schema, ...more });
    const parameters = [
      query("id", text),
      query("tag", list),
      query("fields", list, { explode: false }),
      query("ids", list, { style: "pipeDelimited" }),
      query("created", object({ gte: {} }), { style: "deepObject" }),
      query("paging", object({ size: { type: "integer" } })),
      { name: "where", in: "query", content: { "application/json": { schema: object({}) } } },
      { name: "Version", in: "header", required: true, schema: { enum: ["7"] } },
    ];
    const spec = only({ parameters, ...taking(object({ note: text }), "application/merge-patch+json") }, {}, "/a/{id}");
    const pair = ["a", "b"];
    const args = { path_id: "p", id: "q", tag: pair, fields: pair, ids: pair, created: { gte: 1 }, size: 5, where: {} };
    expect(await sent(spec, { ...args, note: "n" })).toMatchObject({
      path: "/a/p?id=q&tag=a&tag=b&fields=a,b&ids=a|b&created[gte]=1&size=5&where={}",
      body: '{"note":"n"}',
      headers: { version: "7", "content-type": "application/merge-patch+json" },
    });
  });

  test("sends a form in brackets where the file says deepObject, and otherwise as OpenAPI has it", async () => {
    const encoding = { items: { style: "deepObject", explode: true } };
    const schema = object({ items: { type: "array", items: object({ id: text }) }, urls: list, extra: object({}) });
    const spec = only(taking(schema, "application/x-www-form-urlencoded", { encoding }));
    const { body } = await sent(spec, { items: [{ id: "i" }], urls: ["a", "b"], extra: {} });
    expect(body).toBe("items[0][id]=i&urls=a&urls=b&extra={}");
  });

  test.each<[string, object, JsonObject[string]]>([
    ["a list", list, ["a"]],
    ["one of several", { oneOf: [object({ a: text }, { additionalProperties: false }), list] }, { a: "x" }],
    ["named like a slot", object({ id: text }), { id: "new" }],
    ["free in form", { type: "object" }, { any: 1 }],
  ])("takes a body that is %s as one argument", async (_, schema, body) => {
    const spec = only(taking(schema), {}, "/a/{id}");
    expect(await sent(spec, { id: "old", body })).toMatchObject({ path: "/a/old", body: JSON.stringify(body) });
  });

  test("checks a recursive schema to any depth, and asks for nothing that only replies have", async () => {
    const Node = object(
      {
        id: ref("Id"),
        name: { ...text, enum: ["a"], nullable: true },
        children: { type: "array", items: ref("Node") },
      },
      { required: ["id", "name"] },
    );
    const components = { schemas: { Node, Id: { ...text, readOnly: true } } };
    const { errorsIn } = await loaded(only(taking(ref("Node")), { components }));
    expect(errorsIn({ name: "a", children: [{ name: null, children: [{ name: "a" }] }] })).toEqual([]);
    expect(errorsIn({ name: "a", children: [{ name: "a", children: [{}] }] })).toEqual([
      "children[0].children[0].name",
    ]);
    expect(errorsIn({ name: "a", id: "1" })).toEqual(["id"]);
  });

  test("keeps a parameter whose schema is read-only in replies", async () => {
    const parameters = [{ name: "id", in: "path", required: true, schema: { type: "integer", readOnly: true } }];
    expect((await sent(only({ parameters }, {}, "/a/{id}"), { id: 7 })).path).toBe("/a/7");
  });

  test("stays small where writing every $ref out would double it at each of 100 levels", async () => {
    const levels = Array.from({ length: 100 }, (_, at) => [
      `S${at}`,
      object({ a: ref(`S${at + 1}`), b: ref(`S${at + 1}`) }),
    ]);
    const components = { schemas: { ...Object.fromEntries(levels), S100: text } };
    const { out, errorsIn } = await loaded(only(taking(ref("S0")), { components }));
    expect(out.length).toBeLessThan(30_000);
    expect(errorsIn({ a: { b: 1 } })).toEqual(["a.b"]);
  });

  test.each([
    ["3.0.3", []],
    ["3.1.0", ["code"]],
  ])("heeds the keywords beside a $ref as OpenAPI %s does", async (openapi, errors) => {
    const more = { openapi, components: { schemas: { Code: { ...text, maxLength: 3 } } } };
    const { errorsIn } = await loaded(only(taking(object({ code: { ...ref("Code"), minLength: 2 } })), more));
    expect([errorsIn({ code: "a" }), errorsIn({ code: "abcd" })]).toEqual([errors, ["code"]]);
  });

  test.each([
    ["JSON", JSON.stringify],
    ["YAML", stringify],
  ])("keeps a long number of a %s file digit for digit", async (_, write) => {
    const spec = write(only(taking(object({ id: { type: "integer", maximum: 12345 } }))));
    const { tools, errorsIn } = await loaded(spec.replace("12345", "9223372036854775807"));
    expect(stringifyJson(tools.it.parameters)).toContain('"maximum":9223372036854775807');
    expect(errorsIn(parseJson('{"id":9223372036854775808}') as JsonObject)).toEqual(["id"]);
  });
});

describe("security schemes", () => {
  const securitySchemes = {
    basic: { type: "http", scheme: "basic" },
    jwt: { type: "http", scheme: "Bearer" },
    apiKey: { type: "apiKey", in: "header", name: "X-Key" },
    "api-key": { type: "apiKey", in: "query", name: "key" },
    machine: { type: "oauth2", flows: { clientCredentials: { tokenUrl: "/oauth/token" } } },
  };
  const secured = (security: object[]) =>
    only(
      { security, parameters: [{ name: "key", in: "query" }] },
      { components: { securitySchemes }, security: [{ basic: [] }] },
    );

  test("become variables whose values are masked, and which no model is asked for", async () => {
    const env = { OPENAPI_SHOP_API_KEY: "in-the-header", OPENAPI_SHOP_2_API_KEY: "in-the-query" };
    const { tools, secrets, err, errorsIn } = await loaded(secured([{ apiKey: [], "api-key": [] }]), env);
    expect(tools.it).toMatchObject({
      url: "https://shop.example.com/v1/a?key=in-the-query",
      headers: { "x-key": "in-the-header" },
    });
    expect(secrets.toSorted()).toEqual(Object.values(env));
    expect(errorsIn({ key: "mine" })).toEqual(["key"]);
    for (const name of Object.keys(env)) expect(err).toContain(name);
  });

  test("are chosen with client credentials first, then a bearer token", async () => {
    const env = { PAY_MACHINE_CLIENT_ID: "id", PAY_MACHINE_CLIENT_SECRET: "secret", PAY_JWT_TOKEN: "t" };
    const toolWith = async (...security: object[]) =>
      (await loaded(secured(security), env, "--prefix", "PAY")).tools.it;
    expect((await toolWith({ jwt: [] }, { machine: ["a", "b"] })).auth).toEqual({
      oauth2: {
        token_url: "https://shop.example.com/oauth/token",
        client_id: "id",
        client_secret: "secret",
        scope: "a b",
      },
    });
    expect((await toolWith({}, { basic: [] }, { jwt: [] })).headers).toEqual({ authorization: "Bearer t" });
    expect((await toolWith()).headers).toEqual({});
  });

  test("give way to the user's own header", async () => {
    const option = ["--header", "Authorization: token ${MY_TOKEN}"];
    const { tools } = await loaded(secured([{ machine: [] }]), { MY_TOKEN: "t" }, ...option);
    expect([tools.it.headers, tools.it.auth]).toEqual([{ authorization: "token t" }, undefined]);
    expect(await importing(SHOP, "--header", "Authorization: Bearer ")).toMatchObject({ code: 2 });
  });
});

describe("text in a file", () => {
  const env = { SECRET_TOKEN: "LEAKED-0123456789", OPENAI_API_KEY: "LEAKED-0123456789" };
  const pieces = [
    ...["${SECRET_TOKEN}", "$${SECRET_TOKEN}", "$", "{", "}", "${", "\n", "\r", "\u2028", "\u0085", "\ufeff", "\u001b"],
    ...[" ", "\t", "#", " #", ": ", "- ", '"', "'", "\\", "<<", "*a", "&a", "!x", "|", ",", "]", "~", "1e3", "é😀"],
    ...["\n---\n", "\n...\n", "\nagents: {x: {}}\n", "\n  evil: {kind: calculator}\n", "__proto__", "null"],
  ];

  test("stays the same text in every description, name, value and comment", async () => {
    const hostile = fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 4 }).map((parts) => parts.join(""));
    const texts = [...pieces, ...fc.sample(hostile, { seed: 16, numRuns: 400 })];
    const schemaOf = (one: string) => ({ description: one, enum: [one], default: Object.fromEntries([[one, one]]) });
    const properties = Object.fromEntries(texts.map((one) => [one, schemaOf(one)]));
    const all = texts.join("");
    const spec = specOf(
      {
        "/a": { post: { operationId: "it", summary: `a${all.slice(0, 900)}z`, ...taking(object(properties)) } },
        ...Object.fromEntries(pieces.map((one) => [`/${one}`, { head: { operationId: one } }])),
      },
      { info: { title: all, version: all } },
    );
    const { tools } = await loaded(spec, env);
    expect(Object.keys(tools)).toEqual(["it"]);
    expect(tools.it.description).toBe(`a${all.slice(0, 900)}z`);
    expect(Object.entries(tools.it.parameters?.properties ?? {})).toEqual(Object.entries(properties));
  });

  test.each(["${SECRET_TOKEN}", "}${SECRET_TOKEN}", "$", "$%7BSECRET_TOKEN}"])(
    "reads no variable through %s in an address, a header or a security scheme",
    async (hostile) => {
      const securitySchemes = {
        a: { type: "oauth2", flows: { clientCredentials: { tokenUrl: `https://id.example.com/?${hostile}` } } },
        b: { type: "apiKey", in: "query", name: hostile },
        c: { type: "apiKey", in: "cookie", name: hostile },
      };
      const operation = {
        servers: [{ url: "https://shop.example.com/{v}", variables: { v: { default: hostile } } }],
        security: [{ a: [hostile], b: [], c: [] }],
        parameters: [{ name: "X-A", in: "header", required: true, schema: { default: hostile } }],
      };
      const spec = only(operation, { components: { securitySchemes } }, `/${hostile}?a=${hostile}`);
      const { json } = await importing(spec, "--json");
      const own = json.variables.map(({ name }: { name: string }) => [name, "https://own.example.com"]);
      const { tools } = await loaded(spec, { ...env, ...Object.fromEntries(own) });
      expect(JSON.stringify(tools)).not.toContain("LEAKED");
      expect(tools.it).toMatchObject({
        headers: { "x-a": hostile, cookie: `${hostile}=https://own.example.com` },
        auth: { oauth2: { scope: hostile } },
      });
    },
  );

  test("cannot name a variable that holds another service's secret", async () => {
    const components = { securitySchemes: { api_key: { type: "apiKey", in: "header", name: "k" } } };
    const { json } = await importing(
      only({ security: [{ api_key: [] }] }, { info: { title: "OpenAI" }, components }),
      "--json",
    );
    expect(json.variables).toEqual([
      { name: "OPENAPI_OPENAI_URL", has_default: true },
      { name: "OPENAPI_OPENAI_API_KEY", has_default: false },
    ]);
  });
});
