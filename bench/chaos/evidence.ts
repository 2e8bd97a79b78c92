import type { Approval, Envelope } from "../../src/contract/envelope.ts";
import type { JsonObject } from "../../src/contract/json.ts";
import type { Audit } from "../../src/contract/records.ts";
import type { Proof } from "../../src/contract/verify-receipt.ts";
import type { Evidence as GraphEvidence } from "../../test/support/graph-judge/evidence.ts";
import type { Plan } from "../../test/support/graph-judge/plan.ts";

// Every time here is a reading of `performance.now()` in the process that plays the outside world.

export const READS = ["look", "count", "due"];

/** A request that a tool received. */
export interface ToolHit {
  tool: string;
  key: string;
  /** There is one deed for each action that the model or graph means, however often it is asked for. */
  deed: string;
  arguments: JsonObject;
  at: number;
  /** This is when the scripted model first asked for it. */
  askedAt?: number;
  /** For `purge`, this is how many rows it really removed. */
  rows?: number;
}

/** A vote, noted before it was sent. */
export interface Said {
  approval: Approval;
  person: string;
  decision: string;
  /** These are the arguments that the person saw, or wrote in an edit. */
  arguments: JsonObject | null;
  at: number;
}

/** A `{"decision": true}` of the policy server, noted before it was sent. */
export interface Permit {
  key: string;
  arguments: JsonObject;
  at: number;
}

/** A result that a tool posted to its `Callback-Url`, with the answer and the time of that answer. */
export interface PostedResult {
  key: string;
  deed: string;
  result: string;
  status: number;
  at: number;
}

/** A stop was certainly in force from its 201 until the request to lift it left. */
export interface Stop {
  tool?: string;
  agent_id?: string;
  from: number;
  until: number;
}

/** What the people, model, tools, policy server and receivers saw of one run while it went on. */
export class Sightings {
  readonly hits: ToolHit[] = [];
  readonly said: Said[] = [];
  readonly permits: Permit[] = [];
  readonly posted: PostedResult[] = [];
  /** This is what the model was told of each call of `build`. */
  readonly told: { deed: string; text: string }[] = [];
  /** These are the envelopes that reached the run's `callback_url`. */
  readonly callbacks: Envelope[] = [];
  /** These are the ids in every `approval.closed` that arrived. */
  readonly closedApprovals = new Set<string>();
  /** This is the status that a request to cancel was answered with. */
  cancelledAs?: string;
  /** Whether the invocation was offered to replicas of the last release too. */
  mayBeOld = false;
  graph?: { plan: Plan; history: GraphEvidence["history"] };
}

/** Everything that is known of one run from outside the service. */
export interface Evidence extends Sightings {
  envelope: Envelope | undefined;
  /** This is recomputed from the export, not by the service. */
  audit: Audit;
  /** This is what the receipt proves of the export, or why it proves nothing. */
  proof: Proof | string | undefined;
  stops: Stop[];
  /** Before this time the run may have been on the last release, which has no policy server and no receipts. */
  currentFrom: number;
}

/** The record that all the stand-ins write to. */
export class Logbook {
  readonly runs = new Map<string, Sightings>();
  readonly stops: Stop[] = [];
  /** These are broken promises that need no more evidence, such as a refused request. */
  readonly surprises: string[] = [];
  /** These counts show how often each path was taken. */
  readonly counts: Record<string, Record<string, number>> = {};

  of(run: string): Sightings {
    const sightings = this.runs.get(run);
    if (!sightings) throw new Error(`nobody started the run ${run}`);
    return sightings;
  }

  count(group: string, name: string): void {
    this.counts[group] ??= {};
    this.counts[group][name] = (this.counts[group][name] ?? 0) + 1;
  }

  /** Lets work go on in the background, and notes its failure. */
  watch(work: Promise<unknown>): Promise<unknown> {
    return work.catch((error) => this.surprises.push(String(error)));
  }
}
