import { setImmediate as nextTurn } from "node:timers/promises";
import type { Envelope } from "../contract/envelope.ts";
import { Refusal, RunFailure } from "../contract/errors.ts";
import type { Json } from "../contract/json.ts";
import { merge } from "../contract/merge.ts";
import { startTimeout } from "../contract/timeouts.ts";
import type { Status } from "../contract/vocabulary.ts";
import { closeOrTakeCallbacks } from "../gate/callbacks.ts";
import type { Halt } from "../gate/flow.ts";
import { type GateServices, GovernedRun } from "../gate/governed-run.ts";
import { GraphWatch } from "../gate/graph-watch.ts";
import { toFailure } from "../langgraph/graph-failure.ts";
import { graphChanged } from "../langgraph/graphs.ts";
import { runInvokedAgent } from "../langgraph/run-agent.ts";
import { createPolicyServer } from "../outbound/policy-server.ts";
import { exceeded } from "../policy/limits.ts";
import { RunTakenAway } from "../replica/lease.ts";
import type { ActiveRun } from "../replica/replica.ts";
import { lastModelCallId, requestApproval } from "../run-log/approvals.ts";
import { isGranted } from "../run-log/records.ts";
import { findLoss, type RunWrite } from "../store/epochs.ts";
import { CommitRefused } from "../store/journal.ts";
import { type ClaimedRun, forgiveMoves } from "../store/leases.ts";
import { nameDigestOf } from "../store/name-digests.ts";
import { waitingOutOutages } from "../store/outages.ts";
import type { Store } from "../store/store.ts";
import type { Catalog } from "./catalog.ts";
import { haltAfterCrashes, type Moved } from "./crashes.ts";
import { type Ending, endRun } from "./ending.ts";
import { envelopeAfterCommit } from "./envelope.ts";
import { askAboutLostWork, lastWriteOf } from "./lost-work.ts";
import { type OpenRun, openForRunning } from "./open.ts";
import type { Runtime } from "./runtime.ts";

/** How long a run holds on to what it has not stored, an action's result above all, while the database is away. */
const OUTAGE_RETRY_MS = 10 * 60_000;

function gateServicesOf(runtime: Runtime, store: Store, { id, crashes }: Moved): GateServices {
  const { http, metrics, tokens, replica, stops, settings, catalog } = runtime;
  return {
    store,
    http,
    metrics,
    tokens,
    stops,
    get registry() {
      return runtime.catalog.registry;
    },
    get models() {
      return runtime.catalog.models;
    },
    get toolbox() {
      return runtime.catalog.toolbox;
    },
    policyServer:
      catalog.substitutes.policyServer?.() ?? (settings.policy && createPolicyServer(http, settings.policy)),
    replicaId: replica.id,
    publicUrl: settings.publicUrl,
    confirmLease: (runId) => {
      const confirm = () => replica.confirmLease(runId, store);
      if (!crashes) return confirm();
      // A death during a call must not be laid on the code that made it, whose turn ends with this turn of the event loop.
      return nextTurn()
        .then(() => replica.suspects.tell())
        .then(confirm);
    },
    codeWatch: crashes ? replica.suspects.watch(id, crashes) : undefined,
  };
}

/** One replica's stretch of running one run: until it ends, pauses, is handed over or is lost. */
export class Execution implements ActiveRun {
  readonly done: Promise<Envelope | undefined>;
  readonly #runtime: Runtime;
  readonly #catalog: Catalog;
  #run: GovernedRun | undefined;
  #earlyHalt: Halt | undefined;
  #graphWatch: GraphWatch | undefined;
  #isOver = false;

  constructor(runtime: Runtime, row: Moved, open: () => Promise<OpenRun> | OpenRun) {
    this.#runtime = runtime;
    this.#catalog = runtime.catalog;
    this.done = this.#openAndRun(row, open);
  }

  get lastWrite(): RunWrite | undefined {
    return this.#run && lastWriteOf(this.#run.recorder);
  }

  halt(halt: Halt): void {
    if (this.#run) this.#run.flow.halt(halt);
    else if (this.#earlyHalt?.kind !== "abandon") this.#earlyHalt = halt;
  }

  cutOffCalls(): void {
    this.#run?.flow.cutOffCalls();
  }

  async flush(): Promise<void> {
    await this.#run?.recorder.commit();
  }

  async #openAndRun(row: Moved, open: () => Promise<OpenRun> | OpenRun) {
    const { id } = row;
    let opened: OpenRun | undefined;
    try {
      opened = await open();
      return await this.#execute(opened, row);
    } catch (error) {
      const log = opened?.recorder.log ?? this.#runtime.log.child({ run_id: id });
      if (error instanceof RunTakenAway || error instanceof CommitRefused) {
        log.info("the run was cancelled or has moved to another replica");
      } else {
        log.error({ err: error }, "the run could not go on here, and will be taken up again");
      }
      if (error instanceof Refusal && error.code === "content_unreadable") {
        await forgiveMoves(this.#runtime.store, id).catch(() => {});
      }
      return undefined;
    } finally {
      this.#isOver = true;
    }
  }

  /** Gives the envelope if the run has come to rest, and rejects if what happened could not be stored. */
  async #execute(opened: OpenRun, row: Moved): Promise<Envelope | undefined> {
    const { recorder } = opened;
    const pinned = await this.#runtime.definitions.of(recorder.run);
    recorder.journal.retryForMs = OUTAGE_RETRY_MS;
    recorder.readState = () => opened.state;
    // A statement that failed would reach the graph as its own error, or cost the calls in flight their results.
    const store = waitingOutOutages(this.#runtime.store, {
      retryForMs: OUTAGE_RETRY_MS,
      isWanted: () => !this.#isOver,
      onGiveUp: (error) => this.halt({ kind: "abandon", error }),
    });
    const lostAt = this.#runtime.replica.epochs.hasLostWork ? await findLoss(store, recorder.run) : undefined;
    const run = new GovernedRun(gateServicesOf(this.#runtime, store, row), merge(opened, { pinned }));
    this.#run = run;
    if (lostAt) askAboutLostWork(run, lostAt);
    const cancelTimeout = startTimeout(run.deadline - Date.now(), () => timeOut(run));
    try {
      const earlyEnd = this.#earlyHalt ?? this.#findEarlyEnd(run, row);
      if (earlyEnd) run.flow.halt(earlyEnd);
      else this.#startGraph(run);
      const halt = await run.flow.settled;
      run.flow.dropGraph();
      this.#graphWatch?.close();
      const status = await conclude(run, halt);
      // A callback that came while this replica had the run was left for it.
      if (run.ledger.openToCallback.size > 0 && !run.ledger.ending) this.#runtime.settleCallbacks(recorder.run.id);
      return status && envelopeAfterCommit(this.#runtime, recorder, status);
    } finally {
      cancelTimeout();
    }
  }

  #findEarlyEnd(run: GovernedRun, row: Moved): Halt | undefined {
    const fail = (failure: RunFailure): Halt => ({ kind: "failure", failure });
    const released = run.ledger.approvalAbout("output")?.approval;
    if (released && isGranted(released))
      return { kind: "done", output: released.status === "edited" ? released.decided_value : released.value };
    const crashed = haltAfterCrashes(run, row);
    if (crashed) return crashed;
    if (run.deadline <= Date.now()) return fail(exceeded("timeout_ms", run.plan.limits.timeout_ms));
    const changed = [...run.pinned.agents].find(([id, agent]) => !this.#catalog.graphs.canRun(id, agent));
    return changed && fail(graphChanged(...changed));
  }

  #startGraph(run: GovernedRun): void {
    const { flow } = run;
    // A graph that has been dropped may still come to some end of its own, which says nothing of the run.
    const haltWith = (halt: Halt) => flow.isHalted || flow.halt(halt);
    const { codeWatch } = run.services;
    if (codeWatch && [...run.pinned.agents.values()].some(({ graph }) => graph)) {
      this.#graphWatch = new GraphWatch(codeWatch);
      flow.watch = this.#graphWatch;
    }
    const start = () => runInvokedAgent(this.#catalog.graphs, run);
    (this.#graphWatch?.enter().then(start) ?? start()).then(
      (output) => haltWith(output === undefined ? { kind: "pause" } : { kind: "done", output }),
      (error: unknown) => haltWith({ kind: "failure", failure: toFailure(error) }),
    );
  }
}

function timeOut(run: GovernedRun): void {
  run.flow.halt({ kind: "failure", failure: exceeded("timeout_ms", run.plan.limits.timeout_ms) });
  run.flow.cutOffCalls();
}

function requestOutputApproval(run: GovernedRun, output: Json): void {
  const isRequired = run.plan.approval_requirements?.some((gate) => "output" in gate && gate.output);
  if (!isRequired || run.ledger.approvalAbout("output") || run.approvalRequests.size > 0) return;
  run.approvalRequests.set("output", () => ({
    agent_id: run.pinned.rootId,
    kind: "output",
    value: run.recorder.redactor.json(output),
    reason: "the invocation requires approval of the output",
    detail: { subject: "output", model_call_id: lastModelCallId(run.ledger, run.pinned.rootId) },
  }));
}

/** Leaves the run as rows, until a person decides or what it waits for has come. */
async function pause({
  recorder,
  pinned,
  services,
  approvalRequests,
  waits,
}: GovernedRun): Promise<Status | undefined> {
  const digest = approvalRequests.size > 0 ? await nameDigestOf(services.store) : undefined;
  const context = { pinned, registry: services.registry, digest };
  const waiting = [...waits.values()];
  const approvals = [...approvalRequests.values()].map((request) => requestApproval(recorder, context, request()));
  if (waiting.length > 0) {
    recorder.journal.requireFormat2();
    recorder.record("invocation.waiting", { waiting });
  }
  if (approvals.length > 0) {
    recorder.record("invocation.paused", { approval_ids: approvals.map(({ approval_id }) => approval_id) });
    await recorder.commit({ status: "awaiting_approval" });
    return "awaiting_approval";
  }
  const stopIds = waiting.flatMap((wait) => (wait.kind === "stop" ? [wait.stop_id] : []));
  const times = waiting.flatMap((wait) =>
    wait.kind === "stop" ? [] : [Date.parse(wait.kind === "policy" ? wait.retry_at : wait.expires_at)],
  );
  await recorder.commit({
    status: "running",
    waitsFor: { stopIds, wakeAt: times.length > 0 ? Math.min(...times) : undefined },
  });
  return undefined;
}

async function end(run: GovernedRun, ending: Ending): Promise<void> {
  if (run.ledger.openToCallback.size > 0) await closeOrTakeCallbacks(run, run.ledger.openToCallback);
  await endRun(run.recorder, ending);
}

/** Stores the change of state that the halt calls for, and gives the new status if the run is at rest. */
async function conclude(run: GovernedRun, halt: Halt): Promise<Status | undefined> {
  const { recorder, approvalRequests, waits, deferredFailure } = run;
  if (halt.kind === "abandon") throw halt.error ?? new RunTakenAway();
  if (halt.kind === "handover") {
    recorder.record("invocation.queued", { reason: "handover" });
    await recorder.commit({ status: "queued" });
    return undefined;
  }
  const failure = halt.kind === "failure" ? halt.failure : deferredFailure;
  if (failure) {
    await end(run, { status: "failed", failure });
    return "failed";
  }
  if (halt.kind === "done" && waits.size === 0) requestOutputApproval(run, halt.output);
  if (approvalRequests.size + waits.size > 0) return pause(run);
  if (halt.kind !== "done") {
    return conclude(run, {
      kind: "failure",
      failure: new RunFailure("graph_invalid", "The graph stopped with nothing for anyone to decide."),
    });
  }
  await end(run, { status: "succeeded", output: halt.output });
  return "succeeded";
}

/** Goes on with a run whose row says that it is this replica's. */
export function resumeRun(runtime: Runtime, run: ClaimedRun): Execution {
  const open = async () => {
    const opened = await openForRunning(runtime, run);
    opened.recorder.record("invocation.started", {});
    return opened;
  };
  return new Execution(runtime, run, open);
}
