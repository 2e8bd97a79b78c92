import type { Wait } from "../contract/envelope.ts";
import type { RunFailure } from "../contract/errors.ts";
import type { InvocationInfo } from "../contract/invocation.ts";
import type { JsonObject } from "../contract/json.ts";
import type { DeclaredLimits } from "../contract/vocabulary.ts";
import type { AgentDefinition } from "../definitions/agent.ts";
import { agentOf, type Pinned } from "../definitions/pinned.ts";
import type { Registry } from "../definitions/registry.ts";
import type { Models } from "../models/models.ts";
import type { HttpClient } from "../outbound/http.ts";
import type { PolicyServer } from "../outbound/policy-server.ts";
import { CLOCK_WINDOW_MS } from "../policy/clock-readings.ts";
import { type Countable, findBreach } from "../policy/limits.ts";
import { type AskReason, invocationVariables, type RuleVariables } from "../policy/rules.ts";
import type { Authority } from "../policy/scope.ts";
import type { ApprovalRequest } from "../run-log/approvals.ts";
import type { DetailOf, Events, EventType, Plan } from "../run-log/events.ts";
import type { Ledger } from "../run-log/ledger.ts";
import type { Recorder } from "../run-log/recorder.ts";
import type { ModelCallRecord, ToolCallRecord } from "../run-log/records.ts";
import type { StateLog } from "../store/state/state-log.ts";
import type { Store } from "../store/store.ts";
import type { Metrics } from "../telemetry/metrics.ts";
import type { SpanParent } from "../telemetry/tracing.ts";
import type { Toolbox } from "../tools/tool.ts";
import { Claims } from "./claims.ts";
import { Flow, Halted, type Outcome, WAITING } from "./flow.ts";
import type { Clocks } from "./identify.ts";
import { ancestryOf, type Task } from "./tasks.ts";

/** Under `exit` durability, the most events that wait in memory. */
const MAX_UNSENT_EVENTS = 1000;
const MAX_WARNINGS = 100;
/** A replica of the last release would pass over these, and so misjudge the run. */
const NEW_IN_FORMAT_2 = new Set<EventType>([
  "node.retried",
  "node.dropped",
  "call.moved",
  "tool.counted",
  "policy.evaluated",
  "graph_tool.called",
  "agent.tool.denied",
]);

/** `offset` is where `text` begins in what its attempt has said, so that a reader can tell a gap. */
export type Token = { model_call_id: string; agent_id: string; attempt: number; offset: number; text: string };

export interface TokenSink {
  isWanted(runId: string): boolean;
  send(runId: string, token: Token): void;
}

/** A stop that an operator has put on. */
export type ActiveStop = { stop_id: string; tool: string | null; agent_id: string | null };

export interface GateServices {
  store: Store;
  http: HttpClient;
  /** These three are today's. A reload of the registry replaces them under a run. */
  readonly registry: Registry;
  readonly models: Models;
  readonly toolbox: Toolbox;
  policyServer: PolicyServer | undefined;
  stops: { matching(tenant: string, call: { tool?: string; agentIds: readonly string[] }): ActiveStop | undefined };
  metrics: Metrics;
  tokens: TokenSink;
  replicaId: string;
  /** Start-up has made sure of this if any tool calls back. */
  publicUrl: string | undefined;
  /** Rejects if the replica may have been taken for dead and the run is no longer its own. */
  confirmLease(runId: string): Promise<void> | undefined;
  /** This is there for a run that has been on a dead replica, and is told when the run's own code starts and stops. */
  codeWatch?: { enter(): Promise<void>; leave(): void };
}

/** One agent's place in a run. */
export interface AgentScope {
  run: GovernedRun;
  id: string;
  definition: AgentDefinition;
  /** From the invoked agent down to this one. */
  chain: readonly string[];
  /** What its role, as a voter or critic, asks of its answer. */
  roleSchemas: readonly JsonObject[];
}

/** What the gate knows of a run while this replica is running it. */
export class GovernedRun {
  readonly services: GateServices;
  readonly recorder: Recorder;
  readonly ledger: Ledger;
  readonly plan: Plan;
  readonly pinned: Pinned;
  /** What `fixed_args` and rules see of the invocation. */
  readonly variables: RuleVariables;
  readonly state: StateLog;
  /** The ledgers of the thread's earlier turns. */
  readonly earlierTurns: readonly Ledger[];
  /** When `timeout_ms` runs out, in epoch milliseconds. */
  readonly deadline: number;
  readonly flow = new Flow();
  readonly claims: Claims;
  /** These become approvals, by subject, when the pause is stored. */
  readonly approvalRequests = new Map<string, () => ApprovalRequest>();
  /** What the run will wait for, other than a person, once it comes to rest. */
  readonly waits = new Map<string, Wait>();
  /** The run fails with this once it comes to rest. */
  deferredFailure: RunFailure | undefined;
  /** The database has lost work of this invocation, so each action needs an approval that gave this reason. */
  lostWork: AskReason | undefined;
  readonly #callsInGate = new Map<string, Promise<Outcome<void>>>();
  #isCommitScheduled = false;

  constructor(
    services: GateServices,
    parts: { recorder: Recorder; pinned: Pinned; state: StateLog; earlierTurns: readonly Ledger[] },
  ) {
    this.services = services;
    this.recorder = parts.recorder;
    this.ledger = parts.recorder.ledger;
    this.plan = this.ledger.plan;
    this.pinned = parts.pinned;
    this.state = parts.state;
    this.earlierTurns = parts.earlierTurns;
    this.variables = invocationVariables(this.plan, this.recorder.run.tenant);
    this.deadline = Date.now() + this.plan.limits.timeout_ms - this.ledger.activeMs;
    this.claims = new Claims(this.ledger, this.flow.tasks);
  }

  get authority(): Authority {
    const { plan, recorder, pinned, services } = this;
    return { activeToolSet: plan.active_tool_set, mode: recorder.mode, pinned, registry: services.registry };
  }

  invocationFor({ id }: AgentScope): InvocationInfo {
    const {
      invocation_id,
      correlation_id,
      causation_id,
      thread_id = null,
      subject_id = null,
      metadata = {},
    } = this.plan;
    return {
      tenant: this.recorder.run.tenant,
      invocation_id,
      correlation_id,
      causation_id,
      agent_id: id,
      thread_id,
      subject_id,
      metadata,
    };
  }

  scopeOf(id: string, above?: AgentScope, roleSchemas: readonly JsonObject[] = []): AgentScope {
    return { run: this, id, definition: agentOf(this.pinned, id), chain: [...(above?.chain ?? []), id], roleSchemas };
  }

  spanOf(task: Task | undefined): SpanParent {
    return task?.innerSpan ?? task?.span ?? this.recorder.trace;
  }

  record<Type extends EventType>(type: Type, data: Events[Type]["data"], detail?: DetailOf<Type>, task?: Task): void {
    if (NEW_IN_FORMAT_2.has(type)) this.recorder.journal.requireFormat2();
    this.recorder.record(type, data, detail, task && this.spanOf(task));
    const canWait = this.plan.durability === "exit" && this.recorder.journal.unsentEvents < MAX_UNSENT_EVENTS;
    if (!canWait || this.recorder.hasUnannouncedEvents) this.#commitSoon();
  }

  /** `code` is a stable name in snake case, so that no program has to read the English of `message`. */
  warn(code: string, message: string): void {
    const { warnings } = this.ledger;
    if (warnings.length < MAX_WARNINGS && !warnings.includes(message))
      this.record("invocation.warning", { code, message });
  }

  /** Makes an earlier call this task's own. One that is taken from another task stays with this one. */
  claim<Call extends ModelCallRecord | ToolCallRecord>(
    call: Call,
    task: Task,
    byTask: ReadonlyMap<string, Call[]>,
  ): void {
    const isTaken = call.task !== task.key && this.claims.unclaimed(task, byTask).includes(call);
    if (isTaken) this.record("call.moved", { call_id: call.id, task: task.key });
    this.claims.claim(call, task);
  }

  /** Code can read the clock from the moment that its outermost node starts. */
  clocksOf(task: Task): Clocks {
    const isFromElsewhere = (time: string) => task.inputs.holdsTime(time);
    const firstStart = this.ledger.tasks.get(ancestryOf(task).at(-1)?.key ?? "")?.startedAt;
    return {
      now: { from: task.inputs.startedAt - CLOCK_WINDOW_MS, to: Date.now(), isFromElsewhere },
      at: (time) => ({ from: (firstStart ?? time) - CLOCK_WINDOW_MS, to: time, isFromElsewhere }),
    };
  }

  /** Takes a call through the gate, or joins the passage that it is in already. */
  once(callId: string, passage: () => Promise<Outcome<void>>): Promise<Outcome<void>> {
    const outcome =
      this.#callsInGate.get(callId) ??
      passage().finally(() => {
        this.#callsInGate.delete(callId);
        this.claims.notify();
      });
    this.#callsInGate.set(callId, outcome);
    return outcome;
  }

  isInGate(callId: string): boolean {
    return this.#callsInGate.has(callId);
  }

  /** Comes before anything that the outside can see, other than an action. */
  async beforeEffect(): Promise<void> {
    if (this.plan.durability === "sync") await this.recorder.commit();
    await this.services.confirmLease(this.recorder.run.id);
  }

  /** Stores that a call is about to be sent, and says whether it may be. The database refuses an action that is stopped. */
  async commitIntent(
    { chain }: AgentScope,
    intent: Events["tool.started"]["data"],
    isAction: boolean,
  ): Promise<boolean> {
    if (!isAction) {
      this.record("tool.started", intent);
      await this.beforeEffect();
      return true;
    }
    const stop = await this.recorder.commitIntent(intent, { tool: intent.tool, agentIds: chain });
    if (stop) this.#noteStop(stop);
    else await this.services.confirmLease(this.recorder.run.id);
    return !stop;
  }

  stopFor({ chain }: AgentScope, tool?: string): ActiveStop | undefined {
    return this.services.stops.matching(this.recorder.run.tenant, { tool, agentIds: chain });
  }

  /** Call it in the same turn of the event loop as the `stopFor` that found the stop. */
  waitForStop(scope: AgentScope, tool?: string): Outcome<never> {
    const stop = this.stopFor(scope, tool);
    if (stop) this.#noteStop(stop);
    return WAITING;
  }

  #noteStop({ stop_id, tool, agent_id }: ActiveStop): void {
    this.waits.set(stop_id, { kind: "stop", stop_id, tool, agent_id });
  }

  /** Ends the whole run, whichever agent is asking and whatever its graph would catch. */
  fail(failure: RunFailure): never {
    this.flow.halt({ kind: "failure", failure });
    throw new Halted();
  }

  limitsOf(agentId: string): DeclaredLimits {
    return agentId === this.pinned.rootId ? this.plan.limits : agentOf(this.pinned, agentId).limits;
  }

  /** The limit that is broken, or that one more of `next` would break. */
  breachOf({ chain }: AgentScope, next?: Countable, { countsDenials = true } = {}): RunFailure | undefined {
    for (const id of chain) {
      const spent = this.ledger.spentBy(id);
      const breach = findBreach(this.limitsOf(id), countsDenials ? spent : { ...spent, max_denials: 0 }, next);
      if (breach) return breach;
    }
    return undefined;
  }

  /** Nothing is awaited between this and the event that uses up `next`, so no two branches get the last one. */
  enforceLimits(scope: AgentScope, next?: Countable): void {
    let breach = this.breachOf(scope, next);
    // The graph has to get past the calls that were rejected to reach those that were approved beside them.
    if (breach && this.ledger.hasApprovedCallToSend()) breach = this.breachOf(scope, next, { countsDenials: false });
    if (breach) this.fail(breach);
  }

  /** What a person has approved runs, though another call has broken a limit. That call goes no further. */
  failAfterApprovedCalls(failure: RunFailure): Outcome<never> {
    if (!this.ledger.hasApprovedCallToSend()) this.fail(failure);
    this.deferredFailure ??= failure;
    return WAITING;
  }

  // What follows within this turn of the event loop, such as the next node's start, shares the commit.
  #commitSoon(): void {
    if (this.#isCommitScheduled) return;
    this.#isCommitScheduled = true;
    setImmediate(() => {
      this.#isCommitScheduled = false;
      this.recorder.commit().catch((error: unknown) => this.flow.halt({ kind: "abandon", error }));
    });
  }
}

/** The notes that place an event in its agent and task. */
export function placeIn({ chain }: AgentScope, task: Task): { task: string; above?: string[] } {
  return { task: task.key, above: agentsAbove(chain) };
}

export function agentsAbove(chain: readonly string[]): string[] | undefined {
  return chain.length > 1 ? chain.slice(0, -1) : undefined;
}

export function outboundHeaders(run: GovernedRun, span: { traceparent: string }): Record<string, string> {
  return { traceparent: span.traceparent, "x-correlation-id": run.plan.correlation_id };
}
