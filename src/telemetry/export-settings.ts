import { validateHeaderName, validateHeaderValue } from "node:http";
import { ConfigurationError } from "../contract/errors.ts";
import type { Settings } from "../settings/settings.ts";

export type TracingSettings = Pick<Settings, "langfuse" | "traceContent" | "environment">;
type Environment = Settings["environment"];
type Variable = { name: string; value: string };

export interface Collector {
  url: string;
  headers: Record<string, string>;
}

export interface ExportSettings {
  collectors: Collector[];
  protocol: "http/json" | "http/protobuf";
  timeoutMs: number;
  delayMs: number;
  maxBatchSpans: number;
  maxQueuedSpans: number;
  resource: Record<string, string>;
  sampler: { followsCaller: boolean; ratio: number };
  traceContent: boolean;
}

const MAX_TIMER_MS = 2 ** 31 - 1;

/** Undefined when nothing is to be exported. The SDK reads only `process.env`, which lacks `.env` and `NAME_FILE`. */
export function readExportSettings(settings: TracingSettings): ExportSettings | undefined {
  const { environment } = settings;
  const says = (name: string, word: string) => firstSet(environment, name)?.value.toLowerCase() === word;
  if (says("OTEL_SDK_DISABLED", "true") || says("OTEL_TRACES_EXPORTER", "none")) return undefined;
  const collectors = readCollectors(settings);
  if (collectors.length === 0) return undefined;

  const resource = readPairs(firstSet(environment, "OTEL_RESOURCE_ATTRIBUTES"));
  resource["service.name"] =
    firstSet(environment, "OTEL_SERVICE_NAME")?.value ?? resource["service.name"] ?? "synedrix-agent-runtime";
  const maxQueuedSpans = readCount(firstSet(environment, "OTEL_BSP_MAX_QUEUE_SIZE"), 1) ?? 16_384;
  const maxBatchSpans = readCount(firstSet(environment, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE"), 1) ?? 512;
  return {
    collectors,
    protocol: readProtocol(exporterVariable(environment, "PROTOCOL")),
    timeoutMs: Math.min(
      readCount(exporterVariable(environment, "TIMEOUT"), 1) ?? 10_000,
      readCount(firstSet(environment, "OTEL_BSP_EXPORT_TIMEOUT"), 1) ?? MAX_TIMER_MS,
    ),
    delayMs: readCount(firstSet(environment, "OTEL_BSP_SCHEDULE_DELAY"), 0) ?? 1000,
    maxBatchSpans: Math.min(maxBatchSpans, maxQueuedSpans),
    maxQueuedSpans,
    resource,
    sampler: readSampler(environment),
    traceContent: settings.traceContent,
  };
}

function readCollectors({ langfuse, environment }: TracingSettings): Collector[] {
  const collectors: Collector[] = [];
  if (langfuse) {
    const credentials = Buffer.from(`${langfuse.publicKey}:${langfuse.secretKey}`).toString("base64");
    collectors.push({
      url: readUrl({ name: "LANGFUSE_BASE_URL", value: langfuse.baseUrl }, "/api/public/otel/v1/traces"),
      headers: { authorization: `Basic ${credentials}`, "x-langfuse-ingestion-version": "4" },
    });
  }
  const endpoint = exporterVariable(environment, "ENDPOINT");
  if (!endpoint) return collectors;
  const url = readUrl(endpoint, endpoint.name === "OTEL_EXPORTER_OTLP_ENDPOINT" ? "/v1/traces" : "");
  // Langfuse named both ways would show every span twice.
  if (url === collectors[0]?.url) return collectors;
  const headers = {
    ...readHeaders(firstSet(environment, "OTEL_EXPORTER_OTLP_HEADERS")),
    ...readHeaders(firstSet(environment, "OTEL_EXPORTER_OTLP_TRACES_HEADERS")),
  };
  return [...collectors, { url, headers }];
}

function readUrl({ name, value }: Variable, path: string): string {
  const url = URL.canParse(value) ? new URL(value) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw new ConfigurationError(
      `${name} must be an http or https URL with no user or password in it, such as http://collector:4318.`,
    );
  }
  if (path) url.pathname = url.pathname.replace(/\/+$/, "") + path;
  return url.href;
}

function readProtocol(variable: Variable | undefined): ExportSettings["protocol"] {
  if (!variable) return "http/json";
  const protocol = variable.value.toLowerCase();
  if (protocol === "http/json" || protocol === "http/protobuf") return protocol;
  throw new ConfigurationError(
    `${variable.name} must be http/json or http/protobuf. There is no gRPC export: use the collector's HTTP port, usually 4318.`,
  );
}

function readSampler(environment: Environment): ExportSettings["sampler"] {
  const name = firstSet(environment, "OTEL_TRACES_SAMPLER")?.value.toLowerCase() ?? "always_on";
  const followsCaller = name.startsWith("parentbased_");
  const rule = name.replace(/^parentbased_/, "");
  if (rule === "always_on" || rule === "always_off") return { followsCaller, ratio: rule === "always_on" ? 1 : 0 };
  if (rule !== "traceidratio") {
    throw new ConfigurationError(
      "OTEL_TRACES_SAMPLER must be always_on, always_off or traceidratio, each with or without parentbased_ before it.",
    );
  }
  const ratio = Number(firstSet(environment, "OTEL_TRACES_SAMPLER_ARG")?.value ?? 1);
  if (ratio >= 0 && ratio <= 1) return { followsCaller, ratio };
  throw new ConfigurationError("OTEL_TRACES_SAMPLER_ARG must be a number from 0 to 1.");
}

function readHeaders(variable: Variable | undefined): Record<string, string> {
  const headers = Object.entries(readPairs(variable)).map(([name, value]) => {
    try {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    } catch {
      throw new ConfigurationError(`${variable?.name} holds a character that an HTTP header cannot. Remove it.`);
    }
    return [name.toLowerCase(), value];
  });
  return Object.fromEntries(headers);
}

function readPairs(variable: Variable | undefined): Record<string, string> {
  if (!variable) return {};
  const malformed = () =>
    new ConfigurationError(`${variable.name} must read name=value,name=value, with % written as %25 and , as %2C.`);
  const pairs = variable.value.split(",").filter((pair) => pair.trim());
  return Object.fromEntries(
    pairs.map((pair) => {
      const at = pair.indexOf("=");
      if (at < 1) throw malformed();
      try {
        return [pair.slice(0, at), pair.slice(at + 1)].map((part) => decodeURIComponent(part.trim()));
      } catch {
        throw malformed();
      }
    }),
  );
}

function readCount(variable: Variable | undefined, least: number): number | undefined {
  if (!variable) return undefined;
  const count = Number(variable.value);
  if (Number.isInteger(count) && count >= least && count <= MAX_TIMER_MS) return count;
  throw new ConfigurationError(`${variable.name} must be a whole number from ${least} to ${MAX_TIMER_MS}.`);
}

function exporterVariable(environment: Environment, suffix: string): Variable | undefined {
  return firstSet(environment, `OTEL_EXPORTER_OTLP_TRACES_${suffix}`, `OTEL_EXPORTER_OTLP_${suffix}`);
}

function firstSet(environment: Environment, ...names: string[]): Variable | undefined {
  return names.map((name) => ({ name, value: environment[name]?.trim() ?? "" })).find(({ value }) => value);
}
