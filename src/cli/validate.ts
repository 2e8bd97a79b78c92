import { ConfigurationError } from "../contract/errors.ts";
import { findCaseFiles, loadCases } from "../rehearsal/cases/load.ts";
import { refuseMisspellings } from "../settings/misspellings.ts";

import { EXIT, type ExitCode } from "./exit.ts";
import { openSchemaWarnings } from "./open-schemas.ts";
import { registrySettings } from "./registry-settings.ts";
import { repeatedRuleWarnings } from "./repeated-rules.ts";
import { counted, type Terminal } from "./terminal.ts";
import { withCatalog } from "./with-catalog.ts";

export function validate(terminal: Terminal): Promise<ExitCode> {
  const { cwd } = terminal.host;
  const settings = registrySettings(terminal);
  refuseMisspellings(settings);
  return withCatalog(
    settings,
    async (catalog) => {
      const { registry, toolbox, models } = catalog;
      // The service would find most of these only when a run starts.
      const errors = await catalog.graphs.check();
      if (errors.length > 0) throw new ConfigurationError(errors.join("\n"));
      const cases = loadCases(findCaseFiles(registry.directory), registry, cwd).length;
      const [agents = [], tools = [], modelNames = []] = [registry.agents, registry.tools, registry.models].map(
        (map) => [...map.keys()],
      );
      const unavailable = [
        ...modelNames.filter((name) => !models.isPermitted(name, "cloud-connected")).map((name) => `model ${name}`),
        ...tools.filter((name) => !toolbox.get(name)?.available).map((name) => `tool ${name}`),
      ];
      const counts = [counted(agents.length, "agent"), counted(tools.length, "tool"), counted(cases, "test case")];
      terminal.say(`${registry.directory} is valid: ${counts.join(", ")}.`);
      if (unavailable.length > 0) terminal.say(`Unavailable until a URL is set: ${unavailable.join(", ")}.`);
      for (const warning of [...openSchemaWarnings(registry), ...repeatedRuleWarnings(registry)])
        terminal.warn(`Warning: ${warning}`);
      terminal.data({ directory: registry.directory, agents, tools, models: modelNames, cases, unavailable });
      return EXIT.ok;
    },
    { keepsGraphErrors: true },
  );
}
