import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, test } from "vitest";
import { ConfigurationError } from "../../src/contract/errors.ts";
import { loadSettings } from "../../src/settings/load.ts";
import { refuseMisspellings } from "../../src/settings/misspellings.ts";
import { SAVED_FORMS, scratchFolder } from "../support/scratch-folder.ts";

const SECRET = "hush-0123456789abcdef";
const BASE64_KEY = Buffer.alloc(32, 7).toString("base64");
const keys = (...changes: object[]) =>
  JSON.stringify(changes.map((change) => ({ name: "n8n", secret: SECRET, roles: ["invoker"], ...change })));

function errorsOf(environment: Record<string, string>, files: Record<string, string | Buffer> = {}): string {
  try {
    loadSettings(environment, scratchFolder(files));
  } catch (error) {
    if (error instanceof ConfigurationError) return error.message;
    throw error;
  }
  throw new Error("The settings were taken.");
}

test("has a default for everything, and takes empty as unset", () => {
  const cwd = scratchFolder();
  expect(loadSettings({ PORT: "", DATABASE_URL: " ", API_KEYS: "" }, cwd)).toEqual({
    port: 8765,
    host: "127.0.0.1",
    logLevel: "info",
    databasePoolSize: 10,
    dataDir: join(cwd, ".data"),
    graphsDir: resolve("graphs"),
    deploymentMode: "cloud-connected",
    apiKeys: [],
    callbackAllowedOrigins: [],
    traceContent: true,
    maxConcurrentRuns: 256,
    maxQueuedRuns: 10_000,
    maxBodyBytes: 4 * 1024 * 1024,
    maxStallMs: 60_000,
    replicaTimeoutMs: 10_000,
    shutdownTimeoutMs: 45_000,
    encryptionKeys: [],
    signingKeys: [],
    webhookSecrets: [],
    secrets: [],
    warnings: [],
    misspellings: [],
    environment: {},
  });
});

test("prefers ./graphs to the packaged registry", () => {
  const cwd = scratchFolder({ "graphs/a.yaml": "" });
  expect(loadSettings({}, cwd).graphsDir).toBe(join(cwd, "graphs"));
});

test("reads a full deployment and gathers its secrets", () => {
  const environment = {
    HOST: "0.0.0.0",
    API_KEYS: keys({ rate_limit_per_minute: 5 }),
    DATABASE_URL: "postgres://app:p%40ssword-1@db:5432/app",
    REQUIRE_STORAGE: "true",
    DEPLOYMENT_MODE: "Air_Gapped",
    CALLBACK_ALLOWED_ORIGINS: "http://n8n:5678/, HTTPS://N8N.example.com:443",
    LOCAL_HOSTS: "ollama, .internal,10.0.0.0/8,fd00::/8",
    ENCRYPTION_KEYS: `k2:${BASE64_KEY}, k1:${BASE64_KEY}`,
    WEBHOOK_SECRET: `whsec_${BASE64_KEY}`,
    LANGFUSE_BASE_URL: "http://langfuse:3000/",
    LANGFUSE_PUBLIC_KEY: "pk-lf-1",
    LANGFUSE_SECRET_KEY: "sk-lf-12345",
    OTEL_EXPORTER_OTLP_HEADERS: "x-team=platform,Authorization=Bearer%20otel-token",
    TRACE_CONTENT: "False",
    POLICY_URL: "http://opa:8181/access/v1/evaluation",
    POLICY_TOKEN: "Bearer policy-token-77c1",
    OUTBOUND_PROXY: "http://me:proxy-pass-77c1@proxy:3128",
    EVENTS_URL: "http://n8n:5678/webhook/events?source=synedrix-runtime&token=hook-token-77c1",
  };
  const settings = loadSettings(environment, scratchFolder());
  expect(settings).toMatchObject({
    apiKeys: [{ name: "n8n", secret: SECRET, roles: ["invoker"], tenant: "default", rateLimitPerMinute: 5 }],
    deploymentMode: "air-gapped",
    callbackAllowedOrigins: ["http://n8n:5678", "https://n8n.example.com"],
    localHosts: ["ollama", ".internal", "10.0.0.0/8", "fd00::/8"],
    encryptionKeys: [{ id: "k2", key: Buffer.alloc(32, 7) }, { id: "k1" }],
    traceUrlTemplate: "http://langfuse:3000/trace/{trace_id}",
    traceContent: false,
    policy: { url: "http://opa:8181/access/v1/evaluation", token: "policy-token-77c1" },
    outboundProxy: "http://me:proxy-pass-77c1@proxy:3128",
  });
  expect(settings.secrets).toEqual(
    expect.arrayContaining([SECRET, "p@ssword-1", "p%40ssword-1", BASE64_KEY, "sk-lf-12345", "otel-token"]),
  );
  expect(settings.secrets).toEqual(expect.arrayContaining(["policy-token-77c1", "proxy-pass-77c1", "hook-token-77c1"]));
  expect(settings.secrets).not.toContain("platform");
  expect(settings.secrets).not.toContain("synedrix-runtime");
});

describe(".env", () => {
  test.each(SAVED_FORMS)("is read in %s, under the real environment", (_, save) => {
    const cwd = scratchFolder({
      ".env": save(`PORT=1\n# Grüße\nexport LOG_LEVEL=debug\nAPI_KEYS='${keys({})}'\nOTHER=é\n`),
    });
    expect(loadSettings({ LOG_LEVEL: "warn", PORT: "" }, cwd)).toMatchObject({
      port: 1,
      logLevel: "warn",
      apiKeys: [{ secret: SECRET }],
      environment: { OTHER: "é" },
    });
  });

  test("has its line named in each error", () => {
    const lines = errorsOf({ RETENTION_DAYS: "0" }, { ".env": "# a\nPORT=eighty\n\nTRACE_CONTENT=maybe" }).split("\n");
    expect(lines.map((line) => line.split(" must")[0])).toEqual([
      ".env:2: PORT",
      "RETENTION_DAYS",
      ".env:4: TRACE_CONTENT",
    ]);
    expect(errorsOf({}, { ".env": Buffer.from("A=1\nB=é", "latin1") })).toMatch(/^\.env:2: is not valid UTF-8/);
  });

  test("is refused in UTF-16 with no byte-order mark, and may hold the replacement character", () => {
    const unmarked = Buffer.from("DEPLOYMENT_MODE=air-gapped\n", "utf16le");
    expect(errorsOf({}, { ".env": unmarked })).toBe(".env:1: is not valid UTF-8. Save the file as UTF-8.");
    expect(loadSettings({}, scratchFolder({ ".env": "OTHER=\ufffd" })).environment.OTHER).toBe("\ufffd");
  });

  test("has an example that works with its lines switched on", () => {
    const example = readFileSync(".env.example", "utf8").replace(/^#(?=[A-Z_]+=)(?!LANGFUSE)/gm, "");
    const filledIn = example.replace("<secret>", SECRET).replace("<secret>", `${SECRET}2`);
    const cwd = scratchFolder({ ".env": filledIn, "ca.pem": "-----BEGIN CERTIFICATE-----" });
    expect(loadSettings({}, cwd)).toMatchObject({
      retentionDays: 90,
      apiKeys: [{ name: "n8n" }, { name: "gateway" }],
      misspellings: [],
    });
  });
});

describe("NAME_FILE", () => {
  test("is read, wins over .env, and is left alone for other programs' variables", () => {
    const cwd = scratchFolder({ keys: `${keys({})}\r\n`, ".env": "API_KEYS=old" });
    expect(loadSettings({ API_KEYS_FILE: "keys", LOG_FILE: "nowhere" }, cwd).apiKeys).toHaveLength(1);
  });

  test("is an error when missing, or beside NAME", () => {
    expect(errorsOf({ API_KEYS_FILE: "nowhere" })).toBe("API_KEYS_FILE names a path that does not exist");
    expect(errorsOf({ API_KEYS_FILE: "keys", API_KEYS: keys({}) })).toMatch(/keep only one/);
  });
});

test.each<[Record<string, string>, RegExp]>([
  [{ HOST: "0.0.0.0" }, /^HOST .*no API_KEYS.*keygen/],
  [{ HOST: "127.example.com" }, /no API_KEYS/],
  [{ HOST: "0.0.0.0", API_KEYS: "[]" }, /^API_KEYS lists no key/],
  [{ HOST: "localhost:80" }, /no scheme or port/],
  [{ REQUIRE_STORAGE: "true" }, /^DATABASE_URL or DATA_DIR must be set/],
  [{ API_KEYS: SECRET }, /must be a JSON list/],
  [{ API_KEYS: keys({ secret: "hush" }) }, /\[0\]\.secret must be at least 16.*openssl/],
  [{ API_KEYS: keys({ roles: ["invokr"] }) }, /did you mean "invoker"/],
  [{ API_KEYS: keys({ tennant: "a" }) }, /did you mean "tenant"/],
  [{ API_KEYS: keys({}, { secret: `${SECRET}2`, tenant: "b" }) }, /two keys named "n8n" that differ/],
  [{ API_KEYS: keys({}, { secret: `${SECRET}2`, rate_limit_per_minute: 5 }) }, /two keys named "n8n" that differ/],
  [{ SIGNING_KEYS: `s1:${BASE64_KEY},s2:hush` }, /entry 2 .*keygen signing/],
  [{ SIGNING_KEYS: "," }, /entry 1 .*keygen signing/],
  [{ SIGNING_KEYS: `s1:public:${BASE64_KEY}` }, /the first key signs/],
  [{ SIGNING_KEYS: `s:${BASE64_KEY},s:public:${BASE64_KEY}` }, /two keys with the id "s"/],
  [{ WEBHOOK_SECRET: `whsec_${BASE64_KEY},hush` }, /entry 2 must be whsec_/],
  [{ WEBHOOK_SECRET: Array(9).fill(`whsec_${BASE64_KEY}`).join() }, /over 8 secrets/],
  [{ API_KEYS: keys({}, { name: "b" }) }, /"b" the secret of another key/],
  [{ DATABASE_URL: "postgres://app:hush#1@db/app" }, /percent-encoded/],
  [{ DATABASE_CA_CERT: "./ca.pem" }, /DATABASE_CA_CERT_FILE/],
  [{ DEPLOYMENT_MODE: "airgaped" }, /did you mean "air-gapped"/],
  [{ ENCRYPTION_KEYS: "k1:hush" }, /entry 1 .*openssl/],
  [{ ENCRYPTION_KEYS: `k:${BASE64_KEY},k:${BASE64_KEY}` }, /two keys with the id "k"/],
  [{ WEBHOOK_SECRET: SECRET }, /whsec_.*openssl/],
  [{ EVENTS_URL: "n8n:5678/webhook?s=hush" }, /http:\/\//],
  [{ CALLBACK_ALLOWED_ORIGINS: "http://n8n:5678/webhook" }, /no path/],
  [{ LOCAL_HOSTS: "10.0.0.0/33" }, /CIDR/],
  [{ LANGFUSE_PUBLIC_KEY: "pk", LANGFUSE_SECRET_KEY: SECRET }, /^LANGFUSE_BASE_URL must be set/],
  [{ TRACE_URL_TEMPLATE: "http://langfuse/trace" }, /\{trace_id\}/],
  [{ POLICY_TOKEN: SECRET }, /^POLICY_URL must be set/],
  [{ POLICY_URL: "http://opa", POLICY_TOKEN: "hush hush" }, /^POLICY_TOKEN .*no spaces/],
  [{ OUTBOUND_PROXY: "me:hush@proxy:3128" }, /^OUTBOUND_PROXY must look like/],
  [{ OUTBOUND_PROXY: "socks5://proxy:1080" }, /^OUTBOUND_PROXY must look like/],
  [{ REPLICA_TIMEOUT_MS: "10s" }, /whole number/],
])("refuses %j, and repeats no secret", (environment, message) => {
  const errors = errorsOf(environment);
  expect(errors).toMatch(message);
  expect(errors).not.toContain("hush");
});

describe("warnings", () => {
  const fromDotEnv = (text: string, files = {}) => loadSettings({}, scratchFolder({ ".env": text, ...files }));
  const database = (password: string, host = "db") => `DATABASE_URL=postgresql://app:${password}@${host}/app`;

  test.each([
    ["DEPLOYMENT_MOD", "DEPLOYMENT_MODE"],
    ["SIGNING_KEY", "SIGNING_KEYS"],
    ["deployment_mode", "DEPLOYMENT_MODE"],
    ["ENCRYPTION_KEY", "ENCRYPTION_KEYS"],
    ["ENCRYPTION_KEY_FILE", "ENCRYPTION_KEYS"],
    ["POLICY_URI", "POLICY_URL"],
    ["LANGFUSE_BASEURL", "LANGFUSE_BASE_URL"],
  ])("%s in .env is taken for a misspelt %s", (written, meant) => {
    const settings = fromDotEnv(`# a\n${written}=hush`);
    const message = `.env:2: ${written} is not a setting, so it has no effect. Did you mean ${meant}?`;
    expect(settings.warnings).toEqual([message]);
    expect(() => refuseMisspellings(settings)).toThrow(new ConfigurationError(message));
  });

  test("a misspelling in the real environment, where Compose puts .env, warns but fails nothing", () => {
    const settings = loadSettings({ DEPLOYMENT_MOD: "air-gapped" }, scratchFolder());
    expect(settings.warnings).toEqual([expect.stringMatching(/^DEPLOYMENT_MOD is not a setting/)]);
    expect(() => refuseMisspellings(settings)).not.toThrow();
  });

  test("a name is no misspelling if the registry reads it, the setting is set too, or it is another program's", () => {
    const text = "API_KEY=a\nLOGLEVEL=a\nLOG_LEVEL=warn\nN8N_ENCRYPTION_KEY=a\nPOST=a\nSUPABASE_URL=a";
    expect(fromDotEnv(text, { "graphs/a.yaml": `x-key: \${API_KEY:-}` }).warnings).toEqual([]);
    expect(fromDotEnv(text).warnings).toEqual([expect.stringContaining("Did you mean API_KEYS?")]);
  });

  test.each<[string, RegExp]>([
    [database("postgres"), /^DATABASE_URL holds a secret that looks like an ordinary word.*\[redacted\]/],
    [database("Hushhush123"), /^DATABASE_URL .*ordinary word/],
    [database("hush"), /^DATABASE_URL .*too short to be masked/],
    ["POLICY_URL=http://opa\nPOLICY_TOKEN=12345678", /^POLICY_TOKEN .*word or number/],
    ["NODE_EXTRA_CA_CERTS=ca.pem", /^\.env:1: NODE_EXTRA_CA_CERTS has no effect in \.env.*starts Node/],
    ["HTTPS_PROXY=http://me:hush@proxy:3128", /^\.env:1: HTTPS_PROXY .*Set OUTBOUND_PROXY/],
    [database(SECRET, "aws-0-eu-west-1.pooler.supabase.com:5432"), /session pooler.*DATABASE_POOL_SIZE/],
  ])("%j is warned of, and no secret is repeated", (text, message) => {
    const { warnings } = fromDotEnv(text);
    expect(warnings).toEqual([expect.stringMatching(message)]);
    expect(warnings[0]).not.toMatch(/hush|postgres|12345678/i);
  });

  test("nothing is said of a random password, the transaction pooler, or a CA that Node was given", () => {
    const cwd = scratchFolder({
      ".env": `NODE_EXTRA_CA_CERTS=ca.pem\n${database("x7Kq92mZ", "a.pooler.supabase.com:6543")}`,
    });
    expect(loadSettings({ NODE_EXTRA_CA_CERTS: "ca.pem" }, cwd).warnings).toEqual([]);
  });
});
