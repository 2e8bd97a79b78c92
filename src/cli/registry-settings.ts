import { loadSettings, PACKAGED_GRAPHS_DIR } from "../settings/load.ts";
import type { Settings } from "../settings/settings.ts";
import type { Terminal } from "./terminal.ts";

/** For a command that judges a registry: from the wrong folder, the packaged one's verdict would pass for the user's. */
export function registrySettings(terminal: Terminal): Settings {
  const { env, cwd } = terminal.host;
  const settings = loadSettings(env, cwd);
  if (settings.graphsDir === PACKAGED_GRAPHS_DIR)
    terminal.warn("This is the registry that ships with the package. For yours, run from beside its graphs/ folder.");
  return settings;
}
