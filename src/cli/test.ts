import { statSync } from "node:fs";
import { resolve } from "node:path";
import { ConfigurationError } from "../contract/errors.ts";
import { quote } from "../contract/wording.ts";
import { loadRegistry } from "../registry/load.ts";
import { findCaseFiles, type LocatedCase, loadCases } from "../rehearsal/cases/load.ts";
import { type CaseResult, runCase } from "../rehearsal/cases/run.ts";
import { Stage } from "../rehearsal/stage.ts";
import type { Settings } from "../settings/settings.ts";
import { EXIT, type ExitCode, UsageError } from "./exit.ts";
import { registrySettings } from "./registry-settings.ts";
import { indented, oneLine, type Terminal } from "./terminal.ts";

function chooseCases(settings: Settings, cwd: string, paths: string[], name = ""): LocatedCase[] {
  const registry = loadRegistry(settings.graphsDir, settings.environment);
  const places = paths.length > 0 ? paths : [settings.graphsDir];
  const files = places.flatMap((given) => {
    const path = resolve(cwd, given);
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats) throw new UsageError(`${given} does not exist.`);
    return stats.isDirectory() ? findCaseFiles(path) : [path];
  });
  if (files.length === 0) throw new ConfigurationError(`There is no *.test.yaml in ${places.join(", ")}.`);
  const cases = loadCases([...new Set(files)], registry, cwd).filter((one) => one.name.includes(name));
  if (cases.length === 0) throw new UsageError(`No case has ${quote(name)} in its name.`);
  return cases;
}

export async function test(terminal: Terminal, paths: string[], options: { name?: string }): Promise<ExitCode> {
  const settings = registrySettings(terminal);
  const cases = chooseCases(settings, terminal.host.cwd, paths, options.name);
  // A case says its own mode, and passes or fails alike on every machine.
  const stage = await Stage.open({ ...settings, deploymentMode: "cloud-connected" });
  const results: CaseResult[] = [];
  try {
    for (const testCase of cases) {
      const result = await runCase(stage, testCase);
      results.push(result);
      terminal.say(`${result.passed ? "pass" : "FAIL"}  ${result.agent_id}: ${oneLine(result.name)}`);
      for (const { at, message } of result.faults)
        terminal.say(indented(`${at}: ${message.replaceAll("\n", "\n  ")}`, "      "));
    }
  } finally {
    await stage.close();
  }
  const failed = results.filter(({ passed }) => !passed).length;
  terminal.say(`\n${results.length - failed} passed, ${failed} failed.`);
  terminal.data({ passed: results.length - failed, failed, cases: results });
  return failed > 0 ? EXIT.failed : EXIT.ok;
}
