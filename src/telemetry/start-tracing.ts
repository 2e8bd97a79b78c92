import type { Logger } from "pino";
import type { HttpClient } from "../outbound/http.ts";
import { readExportSettings, type TracingSettings } from "./export-settings.ts";
import { silentTrace } from "./silent-trace.ts";
import { followCaller, newTraceIds } from "./trace-ids.ts";
import type { Tracing } from "./tracing.ts";

const NO_EXPORT: Tracing = {
  newIds: (traceparent) => newTraceIds(traceparent, followCaller),
  open: (run) => silentTrace(run.ids),
  isWithheld: async () => false,
  shutdown: async () => {},
};

export async function startTracing(parts: {
  settings: TracingSettings;
  http: HttpClient;
  log: Logger;
}): Promise<Tracing> {
  const exportSettings = readExportSettings(parts.settings);
  if (!exportSettings) return NO_EXPORT;
  // The SDK is slow to load, so only a deployment that exports pays for it.
  const { exportingTracing } = await import("./exporting-tracing.ts");
  return exportingTracing(exportSettings, parts.http, parts.log);
}
