import { statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../contract/errors.ts";
import { registrySecretWarnings } from "../registry/secrets.ts";
import { findFiles } from "../rehearsal/find-files.ts";
import { type Service, startService } from "../service/start-service.ts";
import { loadSettings } from "../settings/load.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import type { Terminal } from "./terminal.ts";

const WATCH_INTERVAL_MS = 300;
const WATCHED = /(?<!\.test)\.(ya?ml|json|[cm]?[jt]s)$/i;

/** Changes whenever a file of the registry does. */
function stampOf(folder: string): string {
  try {
    const stats = findFiles(folder, WATCHED).map((path) => ({ path, ...statSync(path) }));
    return stats.map(({ path, ctimeMs, size }) => `${path} ${ctimeMs} ${size}`).join("\n");
  } catch (error) {
    return messageOf(error);
  }
}

function warnOfWeakSecrets({ catalog, settings, log }: Service["runtime"]): void {
  for (const warning of registrySecretWarnings(catalog.registry.secrets, settings.environment)) log.warn(warning);
}

/** The folder is polled, because file events are lost on mounted volumes and when an editor saves by renaming. */
async function reloadOnChange({ runtime, reload }: Service, loaded: string, signal: AbortSignal): Promise<void> {
  for (let [tried, seen] = [loaded, loaded]; await sleep(WATCH_INTERVAL_MS, true, { signal }).catch(() => false); ) {
    const before = seen;
    seen = stampOf(runtime.settings.graphsDir);
    // A file that is still being written may be valid YAML with its gates yet to come.
    if (seen === tried || seen !== before) continue;
    tried = seen;
    await reload().then(
      () => {
        warnOfWeakSecrets(runtime);
        runtime.log.info({ agents: runtime.catalog.registry.agents.size }, "reloaded the registry");
      },
      (error: unknown) => runtime.log.error({ faults: messageOf(error).split("\n") }, "kept the last good registry"),
    );
  }
}

export async function serve({ host }: Terminal, options: { watch?: boolean }): Promise<ExitCode> {
  const settings = loadSettings(host.env, host.cwd);
  const loaded = options.watch ? stampOf(settings.graphsDir) : undefined;
  const service = await startService(settings, { ownsProcess: true });
  const { log } = service.runtime;
  warnOfWeakSecrets(service.runtime);
  const signalled = new Promise((resolve) => {
    for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, resolve);
  });
  const stopping = new AbortController();
  const watching = loaded !== undefined && reloadOnChange(service, loaded, stopping.signal);
  const database = settings.databaseUrl ? "postgresql" : "embedded";
  log.info({ url: service.url, database, agents: service.runtime.catalog.registry.agents.size }, "listening");
  log.info({ signal: await signalled }, "shutting down");
  stopping.abort();
  await watching;
  await service.stop();
  return EXIT.ok;
}
