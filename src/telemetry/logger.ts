import { type DestinationStream, type Logger, pino } from "pino";
import type { Settings } from "../settings/settings.ts";

/** JSON lines, on standard output unless told otherwise. `mask` sees each finished line, so no field escapes it. */
export function createLogger(options: {
  level: Settings["logLevel"];
  mask: (text: string) => string;
  destination?: DestinationStream;
}): Logger {
  return pino(
    {
      level: options.level,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      hooks: { streamWrite: (line) => options.mask(line) },
    },
    options.destination,
  );
}
