import type { RunFailure } from "../contract/errors.ts";
import type { JsonObject } from "../contract/json.ts";
import type { DeclaredLimits } from "../contract/vocabulary.ts";
import type { AgentDefinition } from "../definitions/agent.ts";
import { agentOf, type Pinned } from "../definitions/pinned.ts";
import type { Registry } from "../definitions/registry.ts";
import type { Models } from "../models/models.ts";
import { type Countable, findBreach } from "../policy/limits.ts";
import type { Authority } from "../policy/scope.ts";
import type { ApprovalRequest } from "../run-log/approvals.ts";
import type { DetailOf, Events, EventType, Plan } from "../run-log/events.ts";
import type { Ledger } from "../run-log/ledger.ts";
import type { Recorder } from "../run-log/recorder.ts";
import type { StateLog } from "../store/state/state-log.ts";
import type { Store } from "../store/store.ts";
import type { Metrics } from "../telemetry/metrics.ts";
import type { SpanParent } from "../telemetry/tracing.ts";
import type { Toolbox } from "../tools/tool.ts";
import { Flow, Halted } from "./flow.ts";
import { Replay } from "./identify.ts";
import type { Task } from "./tasks.ts";

/** Under `exit` durability, the most events that wait in memory. */
const MAX_UNSENT_EVENTS = 1000;
const MAX_WARNINGS = 100;

/** `offset` is where `text` begins in what its attempt has said, so that a reader can tell a gap. */
export type Token = { model_call_id: string; agent_id: string; attempt: number; offset: number; text: string };

export interface TokenSink {
  isWanted(runId: string): boolean;
  send(runId: string, token: Token): void;
}

export interface GateServices {
  store: Store;
  registry: Registry;
  models: Models;
  toolbox: Toolbox;
  metrics: Metrics;
  tokens: TokenSink;
  replicaId: string;
  /** Rejects if the replica may have been taken for dead and the run is no longer its own. */
  confirmLease(runId: string): Promise<void> | undefined;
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
  readonly authority: Authority;
  readonly state: StateLog;
  /** The ledgers of the thread's earlier turns. */
  readonly earlierTurns: readonly Ledger[];
  /** When `timeout_ms` runs out, in epoch milliseconds. */
  readonly deadline: number;
  readonly flow = new Flow();
  readonly replay: Replay;
  /** By subject. They become approvals when the pause is stored. */
  readonly approvalRequests = new Map<string, ApprovalRequest>();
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
    const { active_tool_set: activeToolSet, limits } = this.plan;
    this.authority = { activeToolSet, mode: this.recorder.mode, pinned: this.pinned, registry: services.registry };
    this.deadline = Date.now() + limits.timeout_ms - this.ledger.activeMs;
    this.replay = new Replay(this.ledger);
  }

  scopeOf(id: string, above?: AgentScope, roleSchemas: readonly JsonObject[] = []): AgentScope {
    return { run: this, id, definition: agentOf(this.pinned, id), chain: [...(above?.chain ?? []), id], roleSchemas };
  }

  spanOf(task: Task | undefined): SpanParent {
    return task?.innerSpan ?? task?.span ?? this.recorder.trace;
  }

  record<Type extends EventType>(type: Type, data: Events[Type]["data"], detail?: DetailOf<Type>, task?: Task): void {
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

  /** Comes before anything that the outside can see. For an action it holds whatever the run's durability. */
  async beforeEffect(isAction: boolean): Promise<void> {
    if (isAction || this.plan.durability === "sync") await this.recorder.commit();
    await this.services.confirmLease(this.recorder.run.id);
  }

  /** Ends the whole run, whichever agent is asking and whatever its graph would catch. */
  fail(failure: RunFailure): never {
    this.flow.halt({ kind: "failure", failure });
    throw new Halted();
  }

  limitsOf(agentId: string): DeclaredLimits {
    return agentId === this.pinned.rootId ? this.plan.limits : agentOf(this.pinned, agentId).limits;
  }

  /** Nothing is awaited between this and the event that uses up `next`, so no two branches get the last one. */
  enforceLimits({ chain }: AgentScope, next?: Countable): void {
    for (const id of chain) {
      const breach = findBreach(this.limitsOf(id), this.ledger.spentBy(id), next);
      if (breach) this.fail(breach);
    }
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
export function placeIn({ chain }: AgentScope, task: Task): { task: string; above?: string[]; overlaps?: true } {
  return { task: task.key, above: agentsAbove(chain), overlaps: task.openCalls > 1 || undefined };
}

export function agentsAbove(chain: readonly string[]): string[] | undefined {
  return chain.length > 1 ? chain.slice(0, -1) : undefined;
}

export function outboundHeaders(run: GovernedRun, span: { traceparent: string }): Record<string, string> {
  return { traceparent: span.traceparent, "x-correlation-id": run.plan.correlation_id };
}
