import { statSync } from "node:fs";
import { isIPv4 } from "node:net";
import { resolve } from "node:path";
import { unescape as decodePercents } from "node:querystring";
import { fileURLToPath } from "node:url";
import { HIGHEST_MAX_BODY_BYTES, MAX_BODY_BYTES } from "../contract/invocation.ts";
import { MODES, type Mode } from "../contract/vocabulary.ts";
import type { Environment } from "./environment.ts";
import { API_KEYS_HINT, apiKeys, encryptionKeys, webhookSecrets } from "./keys.ts";
import { findMisspellings } from "./misspellings.ts";
import { plainIssuerWarnings, readOidc } from "./oidc.ts";
import { credentialsIn, credentialsInQuery, passwordsIn, weakSecretWarnings } from "./secrets.ts";
import type { Settings } from "./settings.ts";
import { signingKeys } from "./signing-keys.ts";
import * as value from "./values.ts";
import { Variables } from "./variables.ts";
import { ignoredLineWarnings, poolerWarnings } from "./warnings.ts";

export const PACKAGED_GRAPHS_DIR = fileURLToPath(new URL("../../graphs", import.meta.url));

const LOG_LEVELS = ["fatal", "error", "warn", "info", "debug", "trace", "silent"] as const;
const LANGFUSE_NAMES = ["LANGFUSE_BASE_URL", "LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY"];
const OTEL_HEADER_NAMES = ["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"];
/** This is also the longest delay that a timer takes. */
const MAX_INT32 = 2 ** 31 - 1;
const MAX_RETENTION_DAYS = 36_500;
const MIN_REPLICA_TIMEOUT_MS = 100;

const count = value.wholeNumber(0, MAX_INT32);
const positive = value.wholeNumber(1, MAX_INT32);

/** Throws one `ConfigurationError` with a line for each variable that is wrong. */
export function loadSettings(environment: Environment = process.env, cwd = process.cwd()): Settings {
  const variables = new Variables(environment, cwd);
  const settings = {
    ...readAccess(variables),
    ...readStorage(variables, cwd),
    ...readDeliveries(variables),
    ...readTelemetry(variables),
    policy: readPolicy(variables),
    outboundProxy: variables.read("OUTBOUND_PROXY", value.proxyUrl),
    graphsDir: readGraphsDir(variables, cwd),
    deploymentMode: variables.read("DEPLOYMENT_MODE", mode) ?? "cloud-connected",
    localHosts: variables.read("LOCAL_HOSTS", value.listOf(value.localHost)),
    maxConcurrentRuns: variables.read("MAX_CONCURRENT_RUNS", positive) ?? 256,
    maxQueuedRuns: variables.read("MAX_QUEUED_RUNS", count) ?? 10_000,
    maxBodyBytes: variables.read("MAX_BODY_BYTES", value.wholeNumber(1024, HIGHEST_MAX_BODY_BYTES)) ?? MAX_BODY_BYTES,
    replicaTimeoutMs:
      variables.read("REPLICA_TIMEOUT_MS", value.wholeNumber(MIN_REPLICA_TIMEOUT_MS, MAX_INT32)) ?? 10_000,
    maxStallMs: variables.read("MAX_STALL_MS", value.wholeNumber(1000, MAX_INT32)) ?? 60_000,
    shutdownTimeoutMs: variables.read("SHUTDOWN_TIMEOUT_MS", count) ?? 45_000,
  };
  const secrets = Object.entries(secretsOf(settings));
  for (const name of OTEL_HEADER_NAMES) secrets.push([name, variables.read(name, credentialsInHeaders) ?? []]);
  variables.throwErrors();
  const misspellings = findMisspellings(variables, settings.graphsDir);
  return {
    ...settings,
    secrets: [...new Set(secrets.flatMap(([, values]) => values))],
    warnings: [
      ...misspellings.map(({ message }) => message),
      ...ignoredLineWarnings(variables),
      ...secrets.flatMap(([name, values]) => weakSecretWarnings(name, values)),
      ...plainIssuerWarnings(settings.oidc),
      ...poolerWarnings(variables, settings),
    ],
    misspellings,
    environment: variables.environment,
  };
}

function mode(text: string): Mode {
  return (/^[123]$/.test(text) && MODES[Number(text) - 1]) || value.oneOf(MODES)(text);
}

function readAccess(variables: Variables) {
  const host = variables.read("HOST", value.host) ?? "127.0.0.1";
  const keys = variables.read("API_KEYS", apiKeys) ?? [];
  const isLoopback = host === "localhost" || host === "::1" || (isIPv4(host) && host.startsWith("127."));
  if (!isLoopback && !variables.isSet("API_KEYS") && !variables.isSet("OIDC_ISSUER")) {
    variables.report("HOST", `is ${host}, which other machines can reach, but there are no API_KEYS. ${API_KEYS_HINT}`);
  }
  return {
    host,
    port: variables.read("PORT", value.wholeNumber(0, 65_535)) ?? 8765,
    publicUrl: variables.read("PUBLIC_URL", value.baseUrl),
    apiKeys: keys,
    oidc: readOidc(variables),
    rateLimitPerMinute: variables.read("RATE_LIMIT_PER_MINUTE", positive),
  };
}

function readStorage(variables: Variables, cwd: string) {
  const storage = {
    databaseUrl: variables.read("DATABASE_URL", value.databaseUrl),
    databaseCaCert: variables.read("DATABASE_CA_CERT", value.certificate),
    databasePoolSize: variables.read("DATABASE_POOL_SIZE", positive) ?? 10,
    dataDir: resolve(cwd, variables.read("DATA_DIR", value.text) ?? ".data"),
    encryptionKeys: variables.read("ENCRYPTION_KEYS", encryptionKeys) ?? [],
    signingKeys: variables.read("SIGNING_KEYS", signingKeys) ?? [],
    retentionDays: variables.read("RETENTION_DAYS", value.wholeNumber(1, MAX_RETENTION_DAYS)),
  };
  const isChosen = variables.isSet("DATABASE_URL") || variables.isSet("DATA_DIR");
  if (variables.read("REQUIRE_STORAGE", value.boolean) && !isChosen) {
    variables.report(
      "DATABASE_URL",
      "or DATA_DIR must be set, or waiting runs would be lost with the container (REQUIRE_STORAGE is true). " +
        "Set DATABASE_URL=postgres://user:password@host:5432/database, or DATA_DIR to a mounted volume",
    );
  }
  return storage;
}

function readDeliveries(variables: Variables) {
  return {
    hitlGatewayUrl: variables.read("HITL_GATEWAY_URL", value.httpUrl),
    eventsUrl: variables.read("EVENTS_URL", value.httpUrl),
    callbackAllowedOrigins: variables.read("CALLBACK_ALLOWED_ORIGINS", value.listOf(value.origin)) ?? [],
    webhookSecrets: variables.read("WEBHOOK_SECRET", webhookSecrets) ?? [],
  };
}

function readPolicy(variables: Variables): Settings["policy"] {
  const url = variables.read("POLICY_URL", value.httpUrl);
  const token = variables.read("POLICY_TOKEN", value.bearerToken);
  if (variables.isSet("POLICY_TOKEN") && !variables.isSet("POLICY_URL")) {
    variables.report("POLICY_URL", "must be set along with POLICY_TOKEN, or no call is put to the policy server");
  }
  return url ? { url, token } : undefined;
}

function readTelemetry(variables: Variables) {
  const baseUrl = variables.read("LANGFUSE_BASE_URL", value.baseUrl);
  const publicKey = variables.read("LANGFUSE_PUBLIC_KEY", value.text);
  const secretKey = variables.read("LANGFUSE_SECRET_KEY", value.text);
  const given = LANGFUSE_NAMES.filter((name) => variables.isSet(name));
  for (const name of given.length > 0 ? LANGFUSE_NAMES.filter((name) => !given.includes(name)) : []) {
    variables.report(name, `must be set along with ${given.join(" and ")}: Langfuse needs all three, or none`);
  }
  return {
    logLevel: variables.read("LOG_LEVEL", value.oneOf(LOG_LEVELS)) ?? "info",
    langfuse: baseUrl && publicKey && secretKey ? { baseUrl, publicKey, secretKey } : undefined,
    traceUrlTemplate:
      variables.read("TRACE_URL_TEMPLATE", value.traceUrlTemplate) ?? (baseUrl && `${baseUrl}/trace/{trace_id}`),
    traceContent: variables.read("TRACE_CONTENT", value.boolean) ?? true,
  };
}

function readGraphsDir(variables: Variables, cwd: string): string {
  const given = variables.read("GRAPHS_DIR", value.text);
  const path = resolve(cwd, given ?? "graphs");
  return given || statSync(path, { throwIfNoEntry: false })?.isDirectory() ? path : PACKAGED_GRAPHS_DIR;
}

/** OpenTelemetry's form: `name=value,name=value`, percent-encoded. */
function credentialsInHeaders(text: string): string[] {
  return text.split(",").flatMap((header) => {
    const [name = "", ...rest] = header.split("=");
    return credentialsIn(name, decodePercents(rest.join("=").trim()));
  });
}

/** The values to be masked, under the variable that holds them. */
function secretsOf(
  settings: Omit<Settings, "secrets" | "warnings" | "misspellings" | "environment">,
): Record<string, string[]> {
  const { langfuse, policy, oidc } = settings;
  const inUrl = (url = "") => [...passwordsIn(url), ...credentialsInQuery(url)];
  return {
    API_KEYS: settings.apiKeys.map(({ secret }) => secret),
    ENCRYPTION_KEYS: settings.encryptionKeys.map(({ key }) => key.toString("base64")),
    SIGNING_KEYS: settings.signingKeys.flatMap(({ secret }) => secret ?? []),
    WEBHOOK_SECRET: settings.webhookSecrets.flatMap((secret) => [secret, secret.slice("whsec_".length)]),
    LANGFUSE_SECRET_KEY: langfuse
      ? [langfuse.secretKey, Buffer.from(`${langfuse.publicKey}:${langfuse.secretKey}`).toString("base64")]
      : [],
    OIDC_CLIENT_SECRET: oidc?.clientSecret ? [oidc.clientSecret] : [],
    POLICY_TOKEN: policy?.token ? [policy.token] : [],
    DATABASE_URL: inUrl(settings.databaseUrl),
    HITL_GATEWAY_URL: inUrl(settings.hitlGatewayUrl),
    EVENTS_URL: inUrl(settings.eventsUrl),
    POLICY_URL: inUrl(policy?.url),
    OUTBOUND_PROXY: inUrl(settings.outboundProxy),
  };
}
