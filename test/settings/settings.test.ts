import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, test } from "vitest";
import { ConfigurationError } from "../../src/contract/errors.ts";
import { loadSettings } from "../../src/settings/load.ts";
import { SAVED_FORMS, scratchFolder } from "../support/scratch-folder.ts";

const SECRET = "hush-0123456789abcdef";
const BASE64_KEY = Buffer.alloc(32, 7).toString("base64");
const keys = (...changes: object[]) =>
  JSON.stringify(changes.map((change) => ({ name: "n8n", secret: SECRET, roles: ["invoker"], ...change })));

function faultsOf(environment: Record<string, string>, files: Record<string, string | Buffer> = {}): string {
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
    replicaTimeoutMs: 10_000,
    shutdownTimeoutMs: 45_000,
    encryptionKeys: [],
    secrets: [],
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
  });
  expect(settings.secrets).toEqual(
    expect.arrayContaining([SECRET, "p@ssword-1", "p%40ssword-1", BASE64_KEY, "sk-lf-12345", "otel-token"]),
  );
  expect(settings.secrets).not.toContain("platform");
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

  test("has its line named in each fault", () => {
    const lines = faultsOf({ RETENTION_DAYS: "0" }, { ".env": "# a\nPORT=eighty\n\nTRACE_CONTENT=maybe" }).split("\n");
    expect(lines.map((line) => line.split(" must")[0])).toEqual([
      ".env:2: PORT",
      "RETENTION_DAYS",
      ".env:4: TRACE_CONTENT",
    ]);
    expect(faultsOf({}, { ".env": Buffer.from("A=1\nB=é", "latin1") })).toMatch(/^\.env:2: is not valid UTF-8/);
  });

  test("has an example that works with its lines switched on", () => {
    const example = readFileSync(".env.example", "utf8").replace(/^#(?=[A-Z_]+=)(?!LANGFUSE)/gm, "");
    const filledIn = example.replace("<secret>", SECRET).replace("<secret>", `${SECRET}2`);
    const cwd = scratchFolder({ ".env": filledIn, "ca.pem": "-----BEGIN CERTIFICATE-----" });
    expect(loadSettings({}, cwd)).toMatchObject({ retentionDays: 90, apiKeys: [{ name: "n8n" }, { name: "gateway" }] });
  });
});

describe("NAME_FILE", () => {
  test("is read, wins over .env, and is left alone for other programs' variables", () => {
    const cwd = scratchFolder({ keys: `${keys({})}\r\n`, ".env": "API_KEYS=old" });
    expect(loadSettings({ API_KEYS_FILE: "keys", LOG_FILE: "nowhere" }, cwd).apiKeys).toHaveLength(1);
  });

  test("is a fault when missing, or beside NAME", () => {
    expect(faultsOf({ API_KEYS_FILE: "nowhere" })).toBe("API_KEYS_FILE names a path that does not exist");
    expect(faultsOf({ API_KEYS_FILE: "keys", API_KEYS: keys({}) })).toMatch(/keep only one/);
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
  [{ API_KEYS: keys({}, { secret: `${SECRET}2` }) }, /two keys named "n8n"/],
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
  [{ REPLICA_TIMEOUT_MS: "10s" }, /whole number/],
])("refuses %j, and repeats no secret", (environment, message) => {
  const faults = faultsOf(environment);
  expect(faults).toMatch(message);
  expect(faults).not.toContain("hush");
});
