import { randomInt, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { chainHash, chainStart, eventDigest, hiddenDigest } from "../contract/chain.ts";
import type { JsonObject } from "../contract/json.ts";
import { hasEnded, type Status } from "../contract/vocabulary.ts";
import type { Commit, CommitOutcome } from "./committer.ts";
import { DatabaseUnavailable } from "./database.ts";
import { type NewRun, newRunFields } from "./run-rows.ts";
import { placeOf, type Store } from "./store.ts";

const FIRST_RETRY_MS = 50;
const LONGEST_RETRY_MS = 1000;

export interface StoredEvent {
  seq: number;
  type: string;
  /** In epoch milliseconds. */
  time: number;
  /** What readers are shown. */
  data: JsonObject;
  /** The runtime's own notes. */
  detail?: JsonObject;
  /** Empty until the event is sent to the database. */
  hash: string;
}

export interface JournalPosition {
  id: string;
  revision: number;
  seq: number;
  head: string;
}

export interface Transition {
  status: Status;
  /** The replica that runs it, for `running`. */
  owner?: string;
  /** With the first commit only. */
  run?: NewRun;
}

export type ApprovalIndexEntry = { id: string; status: string; created_at: string; expires_at: string | null };
export type DeliveryOrder = { seq: number; target: "hitl_gateway" | "events"; type: string };

/** The database would not take a commit: someone else has written to the run, or it may not be created. */
export class CommitRefused extends Error {
  override readonly name = "CommitRefused";
  readonly outcome: CommitOutcome;

  constructor(outcome: CommitOutcome) {
    super(`the commit was refused: ${outcome}`);
    this.outcome = outcome;
  }
}

export function newJournalPosition(id: string): JournalPosition {
  return { id, revision: 0, seq: 0, head: chainStart(id) };
}

/**
 * Everything that one writer adds to a run, in order. Each commit names the revision before it, so once anyone else
 * has written, this journal can add nothing: its first failure is final.
 */
export class Journal {
  /** How long a commit is tried while the database is away. */
  retryForMs = 200;
  /** Called after each commit. */
  onCommitted: ((delivers: boolean, newStatus: Status | undefined) => void) | undefined;
  readonly #store: Store;
  readonly #position: JournalPosition;
  readonly #salt = randomUUID();
  #nextSeq: number;
  #events: StoredEvent[] = [];
  #state: string[] = [];
  #approvals: ApprovalIndexEntry[] = [];
  #deliveries: DeliveryOrder[] = [];
  #progressed = false;
  #hasLetGo = false;
  #last: Promise<void> = Promise.resolve();
  #gathering: { transition?: Transition } | undefined;

  constructor(store: Store, { id, revision, seq, head }: JournalPosition) {
    this.#store = store;
    this.#position = { id, revision, seq, head };
    this.#nextSeq = seq + 1;
  }

  /** As of the last commit. */
  get position(): Readonly<JournalPosition> {
    return this.#position;
  }

  get unsentEvents(): number {
    return this.#events.length;
  }

  append(type: string, data: JsonObject, detail?: JsonObject): StoredEvent {
    const event: StoredEvent = { seq: this.#nextSeq++, type, time: Date.now(), data, detail, hash: "" };
    this.#events.push(event);
    return event;
  }

  /** State goes with the next event, whose digest covers it. */
  addState(line: string): void {
    this.#state.push(line);
  }

  indexApproval(entry: ApprovalIndexEntry): void {
    this.#approvals.push(entry);
  }

  orderDelivery(order: DeliveryOrder): void {
    this.#deliveries.push(order);
  }

  markProgress(): void {
    this.#progressed = true;
  }

  /** Resolves once every event appended so far is stored, together with the transition if there is one. */
  commit(transition?: Transition): Promise<void> {
    if (this.#gathering) {
      this.#gathering.transition ??= transition;
    } else if (this.#events.length > 0) {
      const gathering = { transition };
      this.#gathering = gathering;
      this.#last = this.#last.then(() => {
        this.#gathering = undefined;
        return this.#send(gathering.transition);
      });
    }
    return this.#last;
  }

  async #send(transition: Transition | undefined): Promise<void> {
    // The revision would still match, so a straggler of a dropped graph could write to a run that is at rest.
    if (this.#hasLetGo) throw new CommitRefused("stale");
    this.#hasLetGo = transition !== undefined && transition.status !== "running";
    const delivers = this.#deliveries.length > 0;
    const { commit, position } = this.#takePending(transition);
    const outcome = await this.#submitWithRetries(commit);
    if (outcome !== "committed" && outcome !== "committed_with_callback") throw new CommitRefused(outcome);
    Object.assign(this.#position, position);
    this.onCommitted?.(delivers || outcome === "committed_with_callback", transition?.status);
  }

  async #submitWithRetries(commit: Commit): Promise<CommitOutcome> {
    const giveUpAt = Date.now() + this.retryForMs;
    for (let waitMs = FIRST_RETRY_MS; ; waitMs = Math.min(waitMs * 2, LONGEST_RETRY_MS)) {
      try {
        return await this.#store.committer.submit(commit);
      } catch (error) {
        const isFirstTry = waitMs === FIRST_RETRY_MS;
        const mayPass = error instanceof DatabaseUnavailable ? Date.now() < giveUpAt : isFirstTry;
        if (!mayPass) throw error;
        await sleep(waitMs, undefined, { ref: false });
      }
    }
  }

  #takePending(transition: Transition | undefined): { commit: Commit; position: JournalPosition } {
    const { codec } = this.#store;
    const { id } = this.#position;
    const revision = this.#position.revision + 1;
    const events = this.#events.splice(0);
    const state = this.#state.splice(0).join("\n");
    const { links, head } = this.#chain(events, state);
    const seq = this.#position.seq + events.length;
    const ends = transition !== undefined && hasEnded(transition.status);
    const content = [this.#salt, ...events.map(({ data, detail }) => (detail ? [data, detail] : [data]))];
    const callbackUrl = transition?.run?.callbackUrl;
    const commit: Commit = {
      fields: {
        id,
        revision,
        seq,
        head,
        links,
        stamp: randomInt(2 ** 31),
        status: transition?.status,
        owner: transition?.owner,
        progressed: this.#progressed || undefined,
        ended_at: ends ? new Date(events.at(-1)?.time ?? Date.now()).toISOString() : undefined,
        approvals: this.#approvals.length > 0 ? this.#approvals.splice(0) : undefined,
        deliveries: this.#deliveries.length > 0 ? this.#deliveries.splice(0) : undefined,
        ...(transition?.run && newRunFields(transition.run)),
      },
      events: codec.seal(JSON.stringify(content), placeOf.events(id, revision)),
      state: state === "" ? undefined : codec.seal(state, placeOf.state(id, revision)),
      callback: callbackUrl ? codec.seal(JSON.stringify(callbackUrl), placeOf.callback(id)) : undefined,
    };
    this.#progressed = false;
    return { commit, position: { id, revision, seq, head } };
  }

  #chain(events: StoredEvent[], state: string): { links: string; head: string } {
    let head = this.#position.head;
    const links = events.map((event, index) => {
      const hidden = hiddenDigest(this.#salt, event.detail, index === 0 ? state : "");
      const digest = eventDigest(this.#salt, event, event.data, hidden);
      head = chainHash(head, { seq: event.seq, type: event.type, time: event.time, digest });
      event.hash = head;
      return `${event.type} ${event.time} ${digest}`;
    });
    return { links: links.join(","), head };
  }
}
