import type { Approval, Envelope, RunEvent } from "../contract/envelope.ts";
import { Refusal } from "../contract/errors.ts";
import type { Decision, Invocation } from "../contract/invocation.ts";
import { type Caller, hasEnded, ROLES } from "../contract/vocabulary.ts";
import type { Registry } from "../definitions/registry.ts";
import { invoke } from "../runs/accept.ts";
import { readableRun } from "../runs/access.ts";
import { isAtRest } from "../runs/await-rest.ts";
import { cancel } from "../runs/cancel.ts";
import { decide, expireApprovals } from "../runs/decide.ts";
import { getInvocation, listEvents } from "../runs/read/invocations.ts";
import { type StartedRuntime, startRuntime } from "../service/start-runtime.ts";
import type { Settings } from "../settings/settings.ts";
import { addToWindow } from "../store/tallies.ts";
import { OffScript, type Script, StandIns } from "./stand-ins.ts";

const WAIT_TIMEOUT = { waitMs: 60_000 };
/** A graph may ask for input in a loop, and a script may approve without end. */
const MAX_DECISIONS = 10_000;

export interface RehearsalResult {
  /** As it stood when the script had no more to decide. */
  envelope: Envelope;
  events: RunEvent[];
  /** Why the script could not be followed. The run was then wound down, so its ending means nothing. */
  offScript?: string;
}

export type WindowCount = { tool: string; amount: number; windowMs: number };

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
    retentionDays: undefined,
    hitlGatewayUrl: undefined,
    eventsUrl: undefined,
    callbackAllowedOrigins: [],
    langfuse: undefined,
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
    return new Stage(started, standIns);
  }

  get registry(): Registry {
    return this.#started.runtime.catalog.registry;
  }

  /** Forgets what earlier runs on the stage have counted, and starts each window from the amount given. */
  async setWindows(tenant: string, counts: WindowCount[]): Promise<void> {
    const { store } = this.#started.runtime;
    await store.database.query("delete from synedrix.tallies");
    for (const count of counts) await addToWindow(store, { tenant, callId: "others", ...count });
  }

  /** Rejects with a `Refusal` if the invocation is turned away. */
  async perform(tenant: string, invocation: Invocation, script: Script): Promise<RehearsalResult> {
    const { runtime } = this.#started;
    const caller: Caller = { keyName: null, tenant, roles: ROLES };
    const id = invocation.invocation_id;
    const take = this.#standIns.begin(id, script);
    let envelope = await invoke(runtime, { caller, invocation, warnings: [] }, WAIT_TIMEOUT);
    for (let decisions = 0; ; decisions += 1) {
      while (!isAtRest(envelope.status)) envelope = await getInvocation(runtime, caller, id, WAIT_TIMEOUT);
      const run = await readableRun(runtime, caller, id);
      const { items: events } = await listEvents(runtime, run, { limit: Number.MAX_SAFE_INTEGER });
      try {
        if (decisions === MAX_DECISIONS) throw new OffScript(`the run asks for over ${MAX_DECISIONS} decisions`);
        const next = take.offScript === undefined ? nextDecision(script, envelope.approvals, events) : undefined;
        if (next) {
          envelope = await this.#decide(caller, run.id, next.approval, next.decision);
          continue;
        }
      } catch (error) {
        if (!(error instanceof Refusal || error instanceof OffScript)) throw error;
        take.offScript = error instanceof Refusal ? `the decision is refused: ${error.message}` : error.message;
      }
      // Or it would hold its thread.
      if (!hasEnded(envelope.status)) await cancel(runtime, caller, id);
      return { envelope, events, offScript: take.offScript };
    }
  }

  /** An approval with a very short life may expire before even a script has decided it. */
  async #decide(caller: Caller, runId: string, approval: Approval, decision: Decision): Promise<Envelope> {
    const { runtime } = this.#started;
    try {
      return await decide(runtime, caller, approval.approval_id, decision, WAIT_TIMEOUT);
    } catch (error) {
      if (!(error instanceof Refusal && error.code === "approval_closed")) throw error;
      await expireApprovals(runtime, runId);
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
  events: RunEvent[],
): { approval: Approval; decision: Decision } | undefined {
  for (const approval of pending) {
    const decision = script.decide(approval, events);
    if (decision) return { approval, decision };
  }
  return undefined;
}
