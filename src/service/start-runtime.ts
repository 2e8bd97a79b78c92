import type { DestinationStream } from "pino";
import type { Registry } from "../definitions/registry.ts";
import { currentUserCode } from "../gate/user-code.ts";
import { createHttpClient } from "../outbound/client.ts";
import { createDeliverer } from "../outbound/deliverer.ts";
import { createPrompts } from "../outbound/prompts.ts";
import { createRedactor } from "../policy/redaction.ts";
import { loadRegistry } from "../registry/load.ts";
import { Heartbeat } from "../replica/heartbeat.ts";
import { Replica } from "../replica/replica.ts";
import { Stops } from "../replica/stops.ts";
import { Sweeper } from "../replica/sweeper.ts";
import { backfillIndexes } from "../runs/backfill.ts";
import { maskingAddresses } from "../runs/callback-tools.ts";
import { openCatalog, type Substitutes } from "../runs/catalog.ts";
import { expireApprovals } from "../runs/decide.ts";
import { Definitions } from "../runs/definitions.ts";
import { loadPayload } from "../runs/delivery-payload.ts";
import { resumeRun } from "../runs/execute.ts";
import { registerGauges } from "../runs/gauges.ts";
import { RateLimiter } from "../runs/rate-limiter.ts";
import type { Runtime } from "../runs/runtime.ts";
import { settleCallbacks, settleDueCallbacks } from "../runs/settle-callbacks.ts";
import { TokenRelay } from "../runs/token-relay.ts";
import { warnOfUnservedRuns } from "../runs/unserved.ts";
import { RunWatch } from "../runs/watch.ts";
import type { Settings } from "../settings/settings.ts";
import { createCodec } from "../store/codec.ts";
import { retire, retireAll } from "../store/leases.ts";
import { promptCopies } from "../store/prompt-copies.ts";
import { createStore } from "../store/store.ts";
import { startWatchdog } from "../store/watchdog.ts";
import { createLogger } from "../telemetry/logger.ts";
import { createMetrics } from "../telemetry/metrics.ts";
import { banLangSmith } from "../telemetry/no-langsmith.ts";
import { startTracing } from "../telemetry/start-tracing.ts";
import { AccessTokens } from "../tools/access-tokens.ts";
import { openMigratedDatabase } from "./database.ts";
import { containStrayErrors } from "./stray-errors.ts";
import { startWakeUps } from "./wake-ups.ts";

export interface RuntimeOptions {
  substitutes?: Substitutes;
  logTo?: DestinationStream;
  /** The process runs nothing else, so the replica may catch its stray errors, and end it if it is stuck. */
  ownsProcess?: boolean;
}

export interface StartedRuntime {
  runtime: Runtime;
  isReady(): boolean;
  /** Loads the registry again. If it has an error this rejects, and the last good one stays. */
  reload(): Promise<void>;
  /** Takes no more work and hands its runs over. Reads and decisions still work. */
  drain(): Promise<void>;
  close(): Promise<void>;
}

type Closer = () => unknown;
type Writable<Shape> = { -readonly [Key in keyof Shape]: Shape[Key] };

function redactorOf(settings: Settings, registry: Registry, tokens: string[] = []) {
  return maskingAddresses(createRedactor([...settings.secrets, ...registry.secrets, ...tokens]), registry);
}

async function assemble(settings: Settings, options: RuntimeOptions, closers: Closer[]) {
  // The registry comes first: its errors are the likeliest, and need no database to be found.
  const registry = loadRegistry(settings.graphsDir, settings.environment);
  const runtime = { settings, redactor: redactorOf(settings, registry), metrics: createMetrics() } as Writable<Runtime>;
  const { metrics } = runtime;
  const log = createLogger({
    level: settings.logLevel,
    mask: (line) => runtime.redactor.text(line),
    destination: options.logTo,
  });
  for (const warning of settings.warnings) log.warn(warning);
  if (options.ownsProcess) containStrayErrors(log);
  const http = createHttpClient({ localHosts: settings.localHosts, proxy: settings.outboundProxy });
  closers.push(() => http.close());
  const tokens = new AccessTokens(http, (secrets) => {
    runtime.redactor = redactorOf(settings, runtime.catalog?.registry ?? registry, secrets);
  });
  runtime.catalog = await openCatalog(registry, {
    http,
    tokens,
    mode: settings.deploymentMode,
    publicUrl: settings.publicUrl,
    substitutes: options.substitutes,
  });
  closers.push(() => runtime.catalog.toolbox.close());
  const tracing = await startTracing({ settings, http, log });
  closers.push(() => tracing.shutdown());
  const database = await openMigratedDatabase(settings, log);
  closers.push(() => database.close());
  const codec = createCodec(settings.encryptionKeys);
  const store = createStore(database, codec, {
    withJobs: database.pool !== undefined,
    onStatement: (runs) => metrics.commit(runs),
  });
  const deliverer = createDeliverer({
    database,
    http,
    log,
    webhookSecrets: settings.webhookSecrets,
    load: (delivery) => loadPayload(runtime, delivery),
    onAttempt: (target, outcome) => metrics.delivery(target, outcome),
  });
  closers.push(() => deliverer.stop());
  const stops = new Stops(store);
  const watch = new RunWatch(store);
  const parts: Omit<Runtime, "settings" | "redactor" | "metrics" | "catalog"> = {
    log,
    http,
    tracing,
    store,
    deliverer,
    stops,
    prompts:
      options.substitutes?.prompts ??
      createPrompts({ langfuse: settings.langfuse, http, copies: promptCopies(database, codec) }),
    definitions: new Definitions(store),
    rateLimiter: new RateLimiter(settings),
    replica: new Replica({
      store,
      log,
      stops,
      settings,
      offers: () => runtime.catalog.offers,
      resume: (run) => resumeRun(runtime, run),
    }),
    watch,
    tokens: new TokenRelay(store, watch),
    settleCallbacks: (runId) => void settleCallbacks(runtime, runId),
  };
  return { runtime: Object.assign(runtime, parts), pool: database.pool, tokens };
}

/** Starts one replica, with no transport. */
export async function startRuntime(settings: Settings, options: RuntimeOptions = {}): Promise<StartedRuntime> {
  banLangSmith();
  const closers: Closer[] = [];
  const close = async () => {
    // One part that fails to close must not keep the others open.
    for (const closer of closers.splice(0).reverse())
      await Promise.resolve()
        .then(closer)
        .catch(() => {});
  };
  try {
    const { runtime, pool, tokens } = await assemble(settings, options, closers);
    const { replica, store, http } = runtime;
    registerGauges(runtime);
    if (!pool) await retireAll(store);
    const heartbeat = new Heartbeat(runtime);
    const sweeper = new Sweeper({
      ...runtime,
      heartbeat,
      expireApprovals: (runId) => expireApprovals(runtime, runId),
      settleDueCallbacks: () => settleDueCallbacks(runtime),
      backfill: () => backfillIndexes(runtime),
    });
    closers.push(
      () => retire(store, replica.id),
      () => heartbeat.stop(),
      () => sweeper.stop(),
    );
    await heartbeat.start({ isAlone: !pool });
    closers.push(
      startWatchdog({
        ...runtime,
        replicaId: replica.id,
        endsProcess: options.ownsProcess ?? false,
        runningCodeOf: () => currentUserCode()?.owner?.runId,
      }),
    );
    await warnOfUnservedRuns(runtime);
    // A small database is indexed before the first request. The sweeper does the rest of a large one.
    if (heartbeat.hasUnindexed)
      await backfillIndexes(runtime).catch((err: unknown) =>
        runtime.log.warn({ err }, "older runs could not be indexed yet"),
      );
    sweeper.start();
    closers.push(await startWakeUps(runtime, sweeper, pool));
    return {
      runtime,
      isReady: () =>
        heartbeat.isConnected && !replica.epochs.isWaiting && !store.committer.isFailing && !replica.isDraining,
      async reload() {
        const earlier = runtime.catalog;
        const registry = loadRegistry(settings.graphsDir, settings.environment);
        runtime.catalog = await openCatalog(registry, {
          http,
          tokens,
          mode: settings.deploymentMode,
          publicUrl: settings.publicUrl,
          earlier,
          substitutes: options.substitutes,
        });
        runtime.redactor = redactorOf(settings, registry, tokens.secrets);
        void Promise.all([...replica.active.values()].map(({ done }) => done))
          .then(() => earlier.toolbox.close())
          .catch(() => {});
      },
      async drain() {
        await replica.drain(settings.shutdownTimeoutMs);
        runtime.watch.close();
      },
      close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}
