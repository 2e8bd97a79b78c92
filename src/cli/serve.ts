import { startService } from "../service/start-service.ts";
import { loadSettings } from "../settings/load.ts";

export async function serve(): Promise<void> {
  const settings = loadSettings();
  const service = await startService(settings);
  const { log } = service.runtime;
  // A promise that a graph file left unhandled is that file's fault, and must not end every other run with it.
  process.on("unhandledRejection", (error) =>
    log.error({ err: error }, "a promise was rejected, and nothing awaited it"),
  );
  const signalled = new Promise((resolve) => {
    for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, resolve);
  });
  const database = settings.databaseUrl ? "postgresql" : "embedded";
  log.info({ url: service.url, database, agents: service.runtime.catalog.registry.agents.size }, "listening");
  log.info({ signal: await signalled }, "shutting down");
  await service.stop();
}
