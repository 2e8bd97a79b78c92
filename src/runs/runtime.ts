import type { Logger } from "pino";
import type { Deliverer } from "../outbound/deliverer.ts";
import type { HttpClient } from "../outbound/http.ts";
import type { Prompts } from "../outbound/prompts.ts";
import type { Redactor } from "../policy/redaction.ts";
import type { Replica } from "../replica/replica.ts";
import type { Stops } from "../replica/stops.ts";
import type { Settings } from "../settings/settings.ts";
import type { Store } from "../store/store.ts";
import type { Metrics } from "../telemetry/metrics.ts";
import type { Tracing } from "../telemetry/tracing.ts";
import type { Catalog } from "./catalog.ts";
import type { Definitions } from "./definitions.ts";
import type { RateLimiter } from "./rate-limiter.ts";
import type { TokenRelay } from "./token-relay.ts";
import type { RunWatch } from "./watch.ts";

/** The parts of one replica that every operation on runs draws on. */
export interface Runtime {
  readonly settings: Settings;
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly tracing: Tracing;
  readonly http: HttpClient;
  readonly store: Store;
  readonly prompts: Prompts;
  readonly deliverer: Deliverer;
  readonly definitions: Definitions;
  readonly rateLimiter: RateLimiter;
  readonly replica: Replica;
  readonly stops: Stops;
  readonly watch: RunWatch;
  readonly tokens: TokenRelay;
  /** Has the callbacks that are stored for a run at rest put in its journal, in the background. */
  settleCallbacks(runId: string): void;
  /** These two are replaced when the registry is reloaded. */
  readonly catalog: Catalog;
  readonly redactor: Redactor;
}
