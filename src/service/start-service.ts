import { ConfigurationError, messageOf } from "../contract/errors.ts";
import type { Runtime } from "../runs/runtime.ts";
import type { Settings } from "../settings/settings.ts";
import { a2aRoutes } from "../transports/a2a/routes.ts";
import { consoleRoutes } from "../transports/console.ts";
import { createApp } from "../transports/http/app.ts";
import { mcpRoutes } from "../transports/mcp/routes.ts";
import { type RuntimeOptions, startRuntime } from "./start-runtime.ts";

/** Thousands of callers may connect at once. The kernel's own bound applies too. */
const LISTEN_BACKLOG = 4096;
/** For the last answers to be written. */
const CONNECTION_GRACE_MS = 2000;
const IDLE_CHECK_MS = 25;

export interface Service {
  url: string;
  runtime: Runtime;
  reload(): Promise<void>;
  /** Lets calls in flight finish, hands the runs over, answers whoever is waiting, and flushes spans. */
  stop(): Promise<void>;
}

export async function startService(settings: Settings, options: RuntimeOptions = {}): Promise<Service> {
  const { runtime, isReady, reload, drain, close } = await startRuntime(settings, options);
  const app = await createApp(runtime, isReady);
  mcpRoutes(app, runtime);
  a2aRoutes(app, runtime);
  consoleRoutes(app);
  let stopped: Promise<void> | undefined;
  const shutDown = async () => {
    await drain();
    const closeIdle = setInterval(() => app.server.closeIdleConnections(), IDLE_CHECK_MS);
    const closeAll = setTimeout(() => app.server.closeAllConnections(), CONNECTION_GRACE_MS);
    await app.close();
    clearInterval(closeIdle);
    clearTimeout(closeAll);
    await close();
  };
  const stop = () => {
    stopped ??= shutDown();
    return stopped;
  };
  const { host, port } = settings;
  try {
    await app.ready();
    const url = await app.listen({ host, port, backlog: LISTEN_BACKLOG });
    return { url, runtime, reload, stop };
  } catch (error) {
    await stop();
    throw new ConfigurationError(`Cannot listen on ${host}:${port}: ${messageOf(error)}. Set PORT or HOST to another.`);
  }
}
