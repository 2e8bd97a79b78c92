import { basename } from "node:path/posix";
import type { Approval, Envelope } from "../contract/envelope.ts";
import { Refusal } from "../contract/errors.ts";
import type { Decision, Invocation } from "../contract/invocation.ts";
import { type Caller, hasEnded, ROLES } from "../contract/vocabulary.ts";
import type { Registry } from "../definitions/registry.ts";
import type { Counter } from "../policy/rules.ts";
import { invoke } from "../runs/accept.ts";
import { readableRun } from "../runs/access.ts";
import { isAtRest } from "../runs/await-rest.ts";
import { cancel } from "../runs/cancel.ts";
import { decide, expireApprovals } from "../runs/decide.ts";
import { listToolCalls } from "../runs/read/calls.ts";
import { getInvocation, listEvents } from "../runs/read/invocations.ts";
import { receiveCallback } from "../runs/receive-callback.ts";
import { type StartedRuntime, startRuntime } from "../service/start-runtime.ts";
import type { Settings } from "../settings/settings.ts";
import { addToWindows } from "../store/tallies.ts";
import { RunActivity } from "./activity.ts";
import { NOWHERE, OffScript, type Script, StandIns } from "./stand-ins.ts";

const WAIT_TIMEOUT = { waitMs: 60_000 };
/** A graph may ask for input in a loop, and a script may approve without end. */
const MAX_DECISIONS = 10_000;
const WHOLE_LIST = { limit: Number.MAX_SAFE_INTEGER };

export interface RehearsalResult {
  /** This is the envelope from when the script had no more to decide. */
  envelope: Envelope;
  activity: RunActivity;
  /** Why the script could not be followed. The run was then wound down, so its ending means nothing. */
  offScript?: string;
}

/** What other runs had added to a total, `ageMs` before the run starts. */
export type WindowEntry = { tool: string; counter: Counter; ageMs: number; windowMs: number };

/** All that would reach outside, or turn a run away for the load, is taken out. */
function sealedOff(settings: Settings): Settings {
  const environment = Object.entries(settings.environment).filter(([name]) => !name.startsWith("OTEL_"));
  return {
    ...settings,
    environment: Object.fromEntries(environment),
    logLevel: "silent",
    dataDir: ":memory:",
    databaseUrl: undefined,
    encryptionKeys: [],
    signingKeys: [],
    retentionDays: undefined,
    hitlGatewayUrl: undefined,
    eventsUrl: undefined,
    callbackAllowedOrigins: [],
    langfuse: undefined,
    policy: undefined,
    publicUrl: NOWHERE,
    apiKeys: [],
    rateLimitPerMinute: undefined,
  };
}

/** The real gate and patterns on a database in memory, with a script for the world. It plays one run at a time. */
export class Stage {
  readonly #started: StartedRuntime;
  readonly #standIns: StandIns;

  private constructor(started: StartedRuntime, standIns: StandIns) {
    this.#started = started;
    this.#standIns = standIns;
  }

  static async open(settings: Settings): Promise<Stage> {
    const standIns = new StandIns();
    const started = await startRuntime(sealedOff(settings), { substitutes: standIns.substitutes });
    standIns.callBack = (url, callback) => receiveCallback(started.runtime, basename(url), callback);
    return new Stage(started, standIns);
  }

  get registry(): Registry {
    return this.#started.runtime.catalog.registry;
  }

  /** Forgets what earlier runs on the stage have counted and spent, and puts these entries in the windows. */
  async resetTotals(tenant: string, entries: readonly WindowEntry[]): Promise<void> {
    const { store } = this.#started.runtime;
    await store.database.query("with spent as (delete from synedrix.usage) delete from synedrix.tallies");
    for (const [index, { tool, counter, ageMs, windowMs }] of entries.entries()) {
      const callId = `others-${index}`;
      await addToWindows(store, { tenant, tool, callId, counters: [{ ...counter, windowMs }] });
      await store.database.query(
        "update synedrix.tallies set counted_at = counted_at - $2::float8 * interval '1 millisecond' where entry = $1",
        [callId, ageMs],
      );
    }
  }

  /** Rejects with a `Refusal` if the invocation is turned away. */
  async perform(tenant: string, invocation: Invocation, script: Script): Promise<RehearsalResult> {
    const { runtime } = this.#started;
    const caller: Caller = { keyName: null, tenant, roles: ROLES };
    const id = invocation.invocation_id;
    const take = this.#standIns.begin(id, script, () => this.#activityOf(caller, id));
    let envelope = await invoke(runtime, { caller, invocation, warnings: [] }, WAIT_TIMEOUT);
    for (let decisions = 0; ; decisions += 1) {
      while (!isAtRest(envelope.status)) envelope = await getInvocation(runtime, caller, id, WAIT_TIMEOUT);
      const activity = await this.#activityOf(caller, id);
      try {
        if (decisions === MAX_DECISIONS) throw new OffScript(`the run asks for over ${MAX_DECISIONS} decisions`);
        const next = take.offScript === undefined ? nextDecision(script, envelope.approvals, activity) : undefined;
        if (next) {
          envelope = await this.#close(caller, next.approval, next.decision);
          continue;
        }
      } catch (error) {
        if (!(error instanceof Refusal || error instanceof OffScript)) throw error;
        take.offScript = error instanceof Refusal ? `the decision is refused: ${error.message}` : error.message;
      }
      // A run that is left waiting would keep its thread's next turn from starting.
      if (!hasEnded(envelope.status)) await cancel(runtime, caller, id);
      return { envelope, activity, offScript: take.offScript };
    }
  }

  /** What the run has done up to this moment, though it may still be running. */
  async #activityOf(caller: Caller, invocationId: string): Promise<RunActivity> {
    const { runtime } = this.#started;
    await Promise.all([...runtime.replica.active.values()].map((active) => active.flush().catch(() => {})));
    const run = await readableRun(runtime, caller, invocationId);
    const [events, calls] = [await listEvents(runtime, run, WHOLE_LIST), await listToolCalls(runtime, run, WHOLE_LIST)];
    return new RunActivity(events.items, calls.items);
  }

  /** A script's decision stands for all who are needed: one person gives it, and as many more approve as it takes. */
  async #close(caller: Caller, asked: Approval, decision: Decision): Promise<Envelope> {
    for (let [approval, voters] = [asked, 1]; ; voters += 1) {
      const envelope = await this.#decide(caller, approval, {
        ...(voters === 1 ? decision : { decision: "approve", comment: decision.comment }),
        digest: approval.digest,
        reviewer: `scripted reviewer ${voters}`,
        reviewer_groups: approval.needs.flatMap(({ group }) => group ?? []),
      });
      const pending = envelope.approvals.find(({ approval_id }) => approval_id === asked.approval_id);
      if (!pending) return envelope;
      approval = pending;
    }
  }

  /** An approval with a very short life may expire before even a script has decided it. */
  async #decide(caller: Caller, approval: Approval, decision: Decision): Promise<Envelope> {
    const { runtime } = this.#started;
    try {
      return await decide(runtime, caller, approval.approval_id, decision, WAIT_TIMEOUT);
    } catch (error) {
      if (!(error instanceof Refusal && error.code === "approval_closed")) throw error;
      await expireApprovals(runtime, (await readableRun(runtime, caller, approval.invocation_id)).id);
      return getInvocation(runtime, caller, approval.invocation_id, WAIT_TIMEOUT);
    }
  }

  async close(): Promise<void> {
    await this.#started.drain();
    await this.#started.close();
  }
}

function nextDecision(
  script: Script,
  pending: Approval[],
  activity: RunActivity,
): { approval: Approval; decision: Decision } | undefined {
  for (const approval of pending) {
    const decision = script.decide(approval, activity);
    if (decision) return { approval, decision };
  }
  return undefined;
}
