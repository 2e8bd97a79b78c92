import { createRedactor } from "../policy/redaction.ts";
import { refuseMisspellings } from "../settings/misspellings.ts";
import { type Check, checkDatabase, checkLangfuse, checkModels, checkPrompts, checkTools } from "./checks.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { registrySettings } from "./registry-settings.ts";
import { counted, oneLine, type Terminal } from "./terminal.ts";
import { withCatalog } from "./with-catalog.ts";

export function doctor(terminal: Terminal): Promise<ExitCode> {
  const settings = registrySettings(terminal);
  refuseMisspellings(settings);
  return withCatalog(settings, async (catalog, http, tokens) => {
    const { registry } = catalog;
    const underway = [
      checkDatabase(settings),
      ...checkModels(settings, registry, http),
      ...checkTools(settings, catalog),
      checkLangfuse(settings, http),
      ...checkPrompts(settings, registry, http),
    ];
    const checks: Check[] = [];
    for await (const { subject, status, detail } of underway) {
      const redactor = createRedactor([...settings.secrets, ...registry.secrets, ...tokens.secrets]);
      checks.push({ subject, status, detail: redactor.text(detail) });
      terminal.say(`${status.padEnd(8)}${subject}: ${oneLine(redactor.text(detail))}`);
    }
    const failures = checks.filter(({ status }) => status === "failed").length;
    terminal.say(failures > 0 ? `\n${counted(failures, "check")} failed.` : "\nNo check failed.");
    terminal.data({ ok: failures === 0, deployment_mode: settings.deploymentMode, checks });
    return failures > 0 ? EXIT.failed : EXIT.ok;
  });
}
