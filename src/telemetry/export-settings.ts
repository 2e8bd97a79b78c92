import { validateHeaderName, validateHeaderValue } from "node:http";
import { parseKeyPairsIntoRecord } from "@opentelemetry/core";
import { ConfigurationError, messageOf } from "../contract/errors.ts";
import { MAX_TIMER_MS } from "../contract/timeouts.ts";
import type { Settings } from "../settings/settings.ts";
import { isHttpUrl, oneOf, type Parser, wholeNumber } from "../settings/values.ts";

export type TracingSettings = Pick<Settings, "langfuse" | "traceContent" | "environment">;
type OtelVariables = Record<string, string | undefined>;

export interface Collector {
  url: string;
  headers: Record<string, string>;
}

export interface ExportSettings {
  collectors: Collector[];
  protocol: "http/json" | "http/protobuf";
  timeoutMs: number;
  maxQueuedSpans: number;
  /** For the SDK, which reads its batching, sampler, resource and limits from them. */
  variables: OtelVariables;
  traceContent: boolean;
}

const SAMPLERS = ["always_on", "always_off", "traceidratio"].flatMap((name) => [name, `parentbased_${name}`]);

/** These differ from the SDK's defaults: an unsampled caller's run is recorded, and a burst of runs loses no span. */
const DEFAULTS = {
  OTEL_TRACES_SAMPLER: "always_on",
  OTEL_BSP_SCHEDULE_DELAY: "1000",
  OTEL_BSP_MAX_QUEUE_SIZE: "16384",
};

/** The SDK replaces a bad value with its default in silence, so these are checked before it sees them. */
const CHECKS: [name: RegExp, check: Parser<string | number>][] = [
  [/^OTEL_EXPORTER_OTLP_(TRACES_)?ENDPOINT$/, endpoint],
  [/^OTEL_EXPORTER_OTLP_(TRACES_)?HEADERS$/, headers],
  [/^OTEL_EXPORTER_OTLP_(TRACES_)?TIMEOUT$/, wholeNumber(1, MAX_TIMER_MS)],
  [/^OTEL_BSP_(MAX_QUEUE_SIZE|MAX_EXPORT_BATCH_SIZE|EXPORT_TIMEOUT)$/, wholeNumber(1, MAX_TIMER_MS)],
  [/^OTEL_BSP_SCHEDULE_DELAY$/, wholeNumber(0, MAX_TIMER_MS)],
  [/^OTEL_RESOURCE_ATTRIBUTES$/, pairs],
  [/^OTEL_TRACES_SAMPLER$/, oneOf(SAMPLERS)],
];

/** Undefined when nothing is to be exported. */
export function readExportSettings({
  environment,
  langfuse,
  traceContent,
}: TracingSettings): ExportSettings | undefined {
  const given = Object.entries(environment).filter(([name, value]) => name.startsWith("OTEL_") && value?.trim());
  const variables: OtelVariables = {
    ...DEFAULTS,
    ...Object.fromEntries(given.map(([name, value]) => [name, value?.trim()])),
  };
  const says = (name: string, word: string) => variables[name]?.toLowerCase() === word;
  const nameOf = (suffix: string) =>
    `OTEL_EXPORTER_OTLP_${variables[`OTEL_EXPORTER_OTLP_TRACES_${suffix}`] ? "TRACES_" : ""}${suffix}`;
  if (says("OTEL_SDK_DISABLED", "true") || says("OTEL_TRACES_EXPORTER", "none")) return undefined;
  if (!langfuse && !variables[nameOf("ENDPOINT")]) return undefined;

  for (const name of Object.keys(variables)) {
    const check = CHECKS.find(([pattern]) => pattern.test(name))?.[1];
    if (check) variables[name] = String(checked(variables, name, check));
  }
  if (variables.OTEL_TRACES_SAMPLER?.endsWith("ratio")) checked(variables, "OTEL_TRACES_SAMPLER_ARG", ratio);
  return {
    collectors: collectorsOf(langfuse, variables),
    protocol: checked(variables, nameOf("PROTOCOL"), protocol) ?? "http/json",
    timeoutMs: Math.min(
      Number(variables[nameOf("TIMEOUT")] ?? 10_000),
      Number(variables.OTEL_BSP_EXPORT_TIMEOUT ?? MAX_TIMER_MS),
    ),
    maxQueuedSpans: Number(variables.OTEL_BSP_MAX_QUEUE_SIZE),
    variables,
    traceContent,
  };
}

/** The SDK reads only `process.env`, which lacks `.env` and `NAME_FILE`. It is lent these while `build` runs. */
export function withOtelVariables<Built>(variables: OtelVariables, build: () => Built): Built {
  const before = Object.keys(variables).map((name) => [name, process.env[name]] as const);
  Object.assign(process.env, variables);
  try {
    return build();
  } finally {
    for (const [name, value] of before) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
  }
}

function collectorsOf(langfuse: Settings["langfuse"], variables: OtelVariables): Collector[] {
  const collectors: Collector[] = [];
  if (langfuse) {
    const credentials = Buffer.from(`${langfuse.publicKey}:${langfuse.secretKey}`).toString("base64");
    collectors.push({
      url: withPath(langfuse.baseUrl, "/api/public/otel/v1/traces"),
      headers: { authorization: `Basic ${credentials}`, "x-langfuse-ingestion-version": "4" },
    });
  }
  const base = variables.OTEL_EXPORTER_OTLP_ENDPOINT;
  const url = variables.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT ?? (base && withPath(base, "/v1/traces"));
  // Langfuse named both ways would show every span twice.
  if (!url || url === collectors[0]?.url) return collectors;
  const headers = {
    ...parseKeyPairsIntoRecord(variables.OTEL_EXPORTER_OTLP_HEADERS),
    ...parseKeyPairsIntoRecord(variables.OTEL_EXPORTER_OTLP_TRACES_HEADERS),
  };
  return [...collectors, { url, headers }];
}

function withPath(base: string, path: string): string {
  const url = new URL(base);
  url.pathname = url.pathname.replace(/\/+$/, "") + path;
  return url.href;
}

function checked<Value>(variables: OtelVariables, name: string, check: Parser<Value>): Value | undefined {
  const text = variables[name];
  try {
    return text === undefined ? undefined : check(text);
  } catch (error) {
    throw new ConfigurationError(`${name} ${messageOf(error)}.`);
  }
}

function endpoint(text: string): string {
  const url = isHttpUrl(text) ? new URL(text) : undefined;
  if (url && !url.username && !url.password) return url.href;
  throw new Error("must be an http or https URL with no user or password in it, such as http://collector:4318");
}

function protocol(text: string): ExportSettings["protocol"] {
  const name = text.toLowerCase();
  if (name === "http/json" || name === "http/protobuf") return name;
  throw new Error(
    "must be http/json or http/protobuf. There is no gRPC export: use the collector's HTTP port, usually 4318",
  );
}

function ratio(text: string): string {
  if (Number(text) >= 0 && Number(text) <= 1) return text;
  throw new Error("must be a number from 0 to 1");
}

/** Gives the list as the SDK needs it, which would otherwise end a value at a semicolon and refuse a second `=`. */
function pairs(text: string): string {
  const entries = text.split(",").filter((entry) => !/^\s*([^=]+=\s*)?$/.test(entry));
  const escaped = entries.map((entry) => entry.replace(/;|(?<==.*)=/g, encodeURIComponent));
  if (escaped.every((entry) => Object.keys(parseKeyPairsIntoRecord(entry)).length === 1)) return escaped.join(",");
  throw new Error("must read name=value,name=value, with % written as %25 and , as %2C");
}

function headers(text: string): string {
  const list = pairs(text);
  try {
    for (const [name, value] of Object.entries(parseKeyPairsIntoRecord(list))) {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    }
  } catch {
    throw new Error("holds a character that an HTTP header cannot. Remove it");
  }
  return list;
}
