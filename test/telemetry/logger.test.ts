import { expect, it } from "vitest";
import { createLogger } from "../../src/telemetry/logger.ts";

it("masks every part of a log line", () => {
  const lines: string[] = [];
  const destination = { write: (line: string) => lines.push(line) };
  const log = createLogger({ level: "info", mask: (text) => text.replaceAll("sk-1", "***"), destination });
  log.child({ bound: "sk-1" }).error({ err: new Error("sk-1") }, "key sk-1");
  expect(JSON.parse(lines.join())).toMatchObject({ level: "error", bound: "***", msg: "key ***" });
  expect(lines.join()).not.toContain("sk-1");
});
