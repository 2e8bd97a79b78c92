import type { Logger } from "pino";
import { EXACT_NUMBER_KEY } from "../contract/exact-numbers.ts";
import type { JsonObject } from "../contract/json.ts";
import { merge } from "../contract/merge.ts";
import type { Stop } from "../contract/stops.ts";
import type { Mode } from "../contract/vocabulary.ts";
import { strictestMode } from "../policy/modes.ts";
import type { Redactor } from "../policy/redaction.ts";
import type { Settings } from "../settings/settings.ts";
import { type Intent, type Journal, letsGo, type StoredEvent, type Transition } from "../store/journal.ts";
import type { RunIdentity } from "../store/run-rows.ts";
import type { StateLog } from "../store/state/state-log.ts";
import type { Metrics } from "../telemetry/metrics.ts";
import type { RunTrace, SpanParent, Tracing } from "../telemetry/tracing.ts";
import type { DetailOf, Events, EventType, Plan } from "./events.ts";
import { isGovernanceEvent, type Ledger } from "./ledger.ts";
import { receiptSigner } from "./receipt.ts";
import { RunIndex } from "./run-index.ts";

export interface RecorderServices {
  settings: Pick<Settings, "hitlGatewayUrl" | "eventsUrl" | "deploymentMode" | "signingKeys">;
  redactor: Redactor;
  tracing: Tracing;
  metrics: Metrics;
  log: Logger;
}

interface RecordedRun {
  run: RunIdentity;
  journal: Journal;
  ledger: Ledger;
  plan: Plan;
  readState: Recorder["readState"];
}

// Only these are masked: a pattern for card numbers must not eat into an id or a digest.
const CONTENT_KEYS = new Set([
  "input",
  "metadata",
  "from",
  "warnings",
  "tool",
  "arguments",
  "fixed_arguments",
  "decided_arguments",
  "value",
  "decided_value",
  "comment",
  "reason",
  "message",
  "failure",
  "reasons",
  "earlier",
  "preview",
  "edited_from",
  "unvouched",
  "untrusted_input",
]);

const PROGRESS = new Set<EventType>(["model.replied", "tool.finished", "node.started", "invocation.paused"]);

/** The one way to add to a run: each event goes to its journal, its ledger and whoever must be told. */
export class Recorder {
  readonly run: RunIdentity;
  readonly journal: Journal;
  readonly ledger: Ledger;
  readonly trace: RunTrace;
  /** The mode that the run was accepted with, or today's `DEPLOYMENT_MODE` if that is stricter. */
  readonly mode: Mode;
  /** The run is to end with a receipt. */
  readonly signs: boolean;
  /** Gives the state that results point into. Whoever holds it in memory replaces this, which reads the database. */
  readState: () => StateLog | Promise<StateLog>;
  readonly #services: RecorderServices;
  readonly #patterns: readonly string[];
  #log: Logger | undefined;
  /** When this replica began to run the run. It is undefined for a recorder that only decides or cancels. */
  #stretchStartedAt: Date | undefined;
  #unannounced: { event: StoredEvent; span: SpanParent }[] = [];

  constructor(services: RecorderServices, { run, journal, ledger, plan, readState }: RecordedRun) {
    this.#services = services;
    this.run = run;
    this.journal = journal;
    this.ledger = ledger;
    this.readState = readState;
    this.signs = services.settings.signingKeys.length > 0;
    // A replica of the last release would end the run with no receipt.
    if (this.signs) journal.requireFormat2();
    const index = new RunIndex(ledger, run.tenant);
    journal.index = (events, approvals) => index.entriesFor(events, approvals);
    this.#patterns = plan.redact ?? [];
    this.mode = strictestMode(run.mode, services.settings.deploymentMode);
    this.trace = services.tracing.open({
      ids: plan.trace,
      tenant: run.tenant,
      invocationId: run.invocation_id,
      correlationId: run.correlation_id,
      causationId: run.causation_id,
      threadId: run.thread_id,
      subjectId: plan.subject_id,
      agentId: run.agent_id,
      agentVersion: run.agent_version,
      mode: this.mode,
      metadata: plan.metadata ?? {},
      mask: (text) => this.redactor.text(text),
    });
  }

  /** A reload of the registry may bring new secrets while the run is under way. */
  get redactor(): Redactor {
    return this.#services.redactor.with(this.#patterns);
  }

  get log(): Logger {
    const { tenant, invocation_id, correlation_id, causation_id, agent_id, trace_id } = this.run;
    this.#log ??= this.#services.log.child({ tenant, invocation_id, correlation_id, causation_id, agent_id, trace_id });
    return this.#log;
  }

  record<Type extends EventType>(
    type: Type,
    data: Events[Type]["data"],
    detail?: DetailOf<Type>,
    span?: SpanParent,
  ): void {
    const event = this.#append(type, data, detail);
    this.ledger.apply(event);
    if (type === "invocation.started") this.#stretchStartedAt = new Date(event.time);
    if (type === "model.replied") this.#countCost(String(event.data.model_call_id));
    if (PROGRESS.has(type)) this.journal.markProgress();
    if (!isGovernanceEvent(type)) return;
    const { hitlGatewayUrl, eventsUrl } = this.#services.settings;
    if (eventsUrl) this.journal.orderDelivery({ seq: event.seq, target: "events" });
    if (hitlGatewayUrl && type.startsWith("approval.")) {
      this.journal.orderDelivery({ seq: event.seq, target: "hitl_gateway" });
    }
    this.#unannounced.push({ event, span: span ?? this.trace });
  }

  get hasUnannouncedEvents(): boolean {
    return this.#unannounced.length > 0;
  }

  /** Stores what has been recorded, and only then tells the log, the metrics and the trace of it. */
  async commit(transition?: Transition): Promise<void> {
    const stored = this.#unannounced.splice(0);
    await this.journal.commit(transition && this.#completed(transition));
    for (const { event, span } of stored) {
      this.#services.metrics.event(event.type, String(event.data.agent_id ?? this.run.agent_id));
      span.governance(event.type, event.data);
      const { call_id, approval_id, limit, status } = event.data;
      this.log.info({ seq: event.seq, call_id, approval_id, limit, status }, event.type);
    }
    if (transition && letsGo(transition)) this.#announce(transition);
  }

  /**
   * Commits what is pending together with `tool.started`. If a stop matches the call, this gives the stop, and that
   * event alone is left out of the journal and the ledger.
   */
  async commitIntent(
    data: Events["tool.started"]["data"],
    { tool, agentIds }: { tool: string; agentIds: readonly string[] },
  ): Promise<Stop | undefined> {
    let stop: Stop | undefined;
    this.#append("tool.started", data, undefined, {
      tool,
      agentIds,
      onStored: (event) => this.ledger.apply(event),
      onStopped(matching) {
        stop = matching;
      },
    });
    await this.commit();
    return stop;
  }

  /** Adds what the ledger knows of a change of state, so that no caller can leave it out. */
  #completed(transition: Transition): Transition {
    const { ending, waiting } = this.ledger;
    if (ending)
      return merge(transition, { sign: receiptSigner(this.#services.settings.signingKeys, this.run, ending) });
    if (!transition.waitsFor) return transition;
    return { ...transition, waitKinds: [...new Set(waiting.map(({ kind }) => kind))].sort() };
  }

  /** A reply is counted as it comes, because it has been paid for whether or not it is ever stored. */
  #countCost(modelCallId: string): void {
    const call = this.ledger.modelCalls.get(modelCallId);
    this.#services.metrics.agentCost(call?.chain.at(-1) ?? this.run.agent_id, call?.replied?.usage.cost_usd ?? 0);
  }

  #append(type: EventType, data: unknown, detail: unknown, intent?: Intent): StoredEvent {
    // The ledger gets the event as it will be read back, so that a resumed run judges exactly as a fresh one does.
    const text = JSON.stringify({ data, notes: detail });
    const stored: { data: JsonObject; notes?: JsonObject } = JSON.parse(text);
    // A replica of the last release would send a long number in the form in which it is held.
    if (text.includes(EXACT_NUMBER_KEY)) this.journal.requireFormat2();
    const { notes } = stored;
    const { shown, unmasked } = this.#mask(stored.data);
    return this.journal.append(type, shown, unmasked ? { ...notes, unmasked } : notes, intent);
  }

  #announce({ status }: Transition): void {
    const { ending, plan } = this.ledger;
    const stretchStartedAt = this.#stretchStartedAt;
    if (!ending) {
      if (stretchStartedAt) this.trace.pause({ startedAt: stretchStartedAt, input: plan.input, status });
      return;
    }
    const startedAt = this.run.created_at;
    const { failure, output } = ending;
    const error = failure ? { type: failure.code, message: failure.message } : undefined;
    this.trace.finish({ startedAt, stretchStartedAt, input: plan.input, output, status, error });
    this.#services.metrics.runEnded(
      this.run.agent_id,
      status,
      (ending.time - startedAt.getTime()) / 1000,
      failure?.code,
    );
    this.log.info({ status, failure: failure?.code }, "invocation.ended");
  }

  #mask(data: JsonObject): { shown: JsonObject; unmasked?: JsonObject } {
    let shown = data;
    let unmasked: JsonObject | undefined;
    for (const key in data) {
      const value = data[key];
      if (value === undefined || !CONTENT_KEYS.has(key)) continue;
      const masked = this.redactor.json(value);
      if (masked === value) continue;
      shown = { ...shown, [key]: masked };
      unmasked = { ...unmasked, [key]: value };
    }
    return { shown, unmasked };
  }
}
