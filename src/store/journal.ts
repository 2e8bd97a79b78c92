import { randomInt, randomUUID } from "node:crypto";
import { chainHash, chainStart, eventDigest, hiddenDigest, jsonOf } from "../contract/chain.ts";
import type { JsonObject } from "../contract/json.ts";
import type { Stop } from "../contract/stops.ts";
import { hasEnded, type Status } from "../contract/vocabulary.ts";
import type { Commit, CommitOutcome, StoppedIntents } from "./committer.ts";
import { DatabaseUnavailable } from "./database.ts";
import type { ApprovalEntry, IndexEntries } from "./index-entries.ts";
import { eventsText, withInputsAdded } from "./inputs.ts";
import { withBackOff } from "./outages.ts";
import { type NewRun, newRunFields } from "./run-rows.ts";
import { openStop } from "./stops.ts";
import { placeOf, type Store } from "./store.ts";
import { toStored } from "./stored-text.ts";

export interface StoredEvent {
  /** Final once the event is committed. Until then it falls if an intent before it is stopped. */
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
  /** Parks a `running` run with no owner, until one of the stops is lifted or `wakeAt` (epoch milliseconds) comes. */
  waitsFor?: { stopIds: readonly string[]; wakeAt?: number };
  /** With `waitsFor`, the kinds of thing that the run waits for. */
  waitKinds?: string[];
  /** For a commit that ends the run, this makes its receipt. */
  sign?: (head: string, endedAt: string) => string;
}

/** A call that is about to be sent. Its event is stored only if no stop matches it. */
export interface Intent {
  tool: string;
  agentIds: readonly string[];
  /** Is called once the event is stored, before any later commit is made. */
  onStored(event: StoredEvent): void;
  onStopped(stop: Stop): void;
}

export type DeliveryOrder = { seq: number; target: "hitl_gateway" | "events" };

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

export function letsGo({ status, waitsFor }: Transition): boolean {
  return status !== "running" || waitsFor !== undefined;
}

/** All that one commit stores. */
interface Batch {
  events: StoredEvent[];
  state: string[];
  deliveries: { event: StoredEvent; target: DeliveryOrder["target"] }[];
  /** The columns that do not depend on which intents are stored. */
  fields: Record<string, unknown>;
  transition: Transition | undefined;
  endedAt: string | undefined;
}

type Sealed = { position: JournalPosition; receipt: string | undefined };

/**
 * Everything that one writer adds to a run, in order. Each commit names the revision before it, so once anyone else
 * has written, this journal can add nothing: its first failure is final.
 */
export class Journal {
  /** How long a commit is tried while the database is away. */
  retryForMs = 200;
  /** Is called after each commit. `newStatus` is `queued` for a run that parked on a stop that was lifted already. */
  onCommitted: ((delivers: boolean, newStatus: Status | undefined, parks: boolean) => void) | undefined;
  /** Is called as each commit is made, with its events and approvals. */
  index = (_events: readonly StoredEvent[], approvals: ApprovalEntry[]): IndexEntries => ({
    approvals: approvals.length > 0 ? approvals : undefined,
  });
  readonly #store: Store;
  readonly #position: JournalPosition;
  readonly #salt = randomUUID();
  readonly #intents = new Map<StoredEvent, Intent>();
  readonly #approvals = new Map<string, ApprovalEntry>();
  #nextSeq: number;
  #events: StoredEvent[] = [];
  #state: string[] = [];
  #deliveries: Batch["deliveries"] = [];
  #progressed = false;
  #receipt: string | undefined;
  #format2: "required" | "sent" | undefined;
  #hasLetGo = false;
  #last: Promise<void> = Promise.resolve();
  #gathering: { transition?: Transition } | undefined;

  constructor(store: Store, { id, revision, seq, head }: JournalPosition) {
    this.#store = store;
    this.#position = { id, revision, seq, head };
    this.#nextSeq = seq + 1;
  }

  /** The position after the last commit. */
  get position(): Readonly<JournalPosition> {
    return this.#position;
  }

  /** The receipt, once the commit that ends the run has been stored with one. */
  get receipt(): string | undefined {
    return this.#receipt;
  }

  /** Resolves once the commits that have been asked for are stored. It asks for none itself. */
  get settled(): Promise<void> {
    return this.#last;
  }

  get unsentEvents(): number {
    return this.#events.length;
  }

  append(type: string, data: JsonObject, detail?: JsonObject, intent?: Intent): StoredEvent {
    const event: StoredEvent = { seq: this.#nextSeq++, type, time: Date.now(), data, detail, hash: "" };
    this.#events.push(event);
    if (intent) this.#intents.set(event, intent);
    return event;
  }

  /** State goes with the next event, whose digest covers it. */
  addState(line: string): void {
    this.#state.push(line);
  }

  indexApproval(entry: ApprovalEntry): void {
    this.#approvals.set(entry.id, entry);
  }

  /** `seq` is that of an event that has not been sent yet. */
  orderDelivery({ seq, target }: DeliveryOrder): void {
    const event = this.#events.findLast((pending) => pending.seq === seq);
    if (!event) throw new Error(`event ${seq} is not pending, so it cannot be delivered`);
    this.#deliveries.push({ event, target });
  }

  markProgress(): void {
    this.#progressed = true;
  }

  /** From its next commit on, the database keeps the run from replicas of a release that knows only format 1. */
  requireFormat2(): void {
    this.#format2 ??= "required";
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
    // The revision would still match, so a late call of a dropped graph could write to a run that is at rest.
    if (this.#hasLetGo) throw new CommitRefused("stale");
    this.#hasLetGo = transition !== undefined && letsGo(transition);
    const batch = this.#takePending(transition);
    // Each round stores the batch or takes at least one stopped intent out of it.
    while (batch.events.length > 0) {
      const intents = batch.events.filter((event) => this.#intents.has(event));
      const { commit, position, receipt } = this.#seal(batch, intents);
      const outcome = await this.#submitWithRetries(commit);
      if (typeof outcome === "string") return this.#conclude(batch, intents, { position, receipt }, outcome);
      this.#dropStopped(batch, intents, outcome);
    }
    // Only stopped intents were pending, so what came with them waits for the next event.
    this.#state.unshift(...batch.state);
  }

  #conclude(batch: Batch, intents: StoredEvent[], { position, receipt }: Sealed, outcome: CommitOutcome): void {
    if (!outcome.startsWith("committed")) throw new CommitRefused(outcome);
    Object.assign(this.#position, position);
    this.#receipt = receipt;
    if (batch.fields.format_2) this.#format2 = "sent";
    for (const event of intents) {
      this.#intents.get(event)?.onStored(event);
      this.#intents.delete(event);
    }
    this.onCommitted?.(
      batch.deliveries.length > 0 || outcome === "committed_with_callback",
      outcome === "committed_to_queue" ? "queued" : batch.transition?.status,
      batch.transition?.waitsFor !== undefined,
    );
  }

  #dropStopped(batch: Batch, intents: StoredEvent[], stops: StoppedIntents): void {
    for (const [index, event] of intents.entries()) {
      const stop = stops[index];
      if (!stop?.id) continue;
      const sealed = { ...stop, body: Buffer.from(stop.body, "base64") };
      this.#intents.get(event)?.onStopped(openStop(this.#store.codec, sealed));
      this.#intents.delete(event);
      batch.events.splice(batch.events.indexOf(event), 1);
    }
    this.#nextSeq = this.#position.seq + 1;
    for (const event of [...batch.events, ...this.#events]) event.seq = this.#nextSeq++;
  }

  #submitWithRetries(commit: Commit): Promise<CommitOutcome | StoppedIntents> {
    const { retryForMs } = this;
    return withBackOff(
      () => this.#store.committer.submit(commit),
      (error, { isFirst, forMs }) => (error instanceof DatabaseUnavailable ? forMs < retryForMs : isFirst),
    );
  }

  #takePending(transition: Transition | undefined): Batch {
    const events = this.#events.splice(0);
    const waitsFor = transition?.status === "running" ? transition.waitsFor : undefined;
    const ends = transition !== undefined && hasEnded(transition.status);
    const endedAt = ends ? new Date(events.at(-1)?.time ?? Date.now()).toISOString() : undefined;
    if (waitsFor) this.requireFormat2();
    const fields = {
      status: transition?.status,
      owner: waitsFor ? undefined : transition?.owner,
      stop_ids: waitsFor?.stopIds.length ? waitsFor.stopIds : undefined,
      wake_at: waitsFor?.wakeAt === undefined ? undefined : new Date(waitsFor.wakeAt).toISOString(),
      format_2: this.#format2 === "required" || undefined,
      progressed: this.#progressed || waitsFor !== undefined || undefined,
      waiting: waitsFor && transition?.waitKinds,
      ended_at: endedAt,
      ...this.index(events, [...this.#approvals.values()]),
      ...(transition?.run && newRunFields(transition.run)),
    };
    this.#approvals.clear();
    this.#progressed = false;
    return {
      events,
      state: this.#state.splice(0),
      deliveries: this.#deliveries.splice(0),
      fields,
      transition,
      endedAt,
    };
  }

  #seal(batch: Batch, intents: StoredEvent[]): Sealed & { commit: Commit } {
    const { codec } = this.#store;
    const { id } = this.#position;
    const { events, deliveries } = batch;
    const revision = this.#position.revision + 1;
    const state = batch.state.join("\n");
    const texts = events.map(({ data, detail }) => ({ data: jsonOf(data), detail: detail && jsonOf(detail) }));
    const { links, head } = this.#chain(events, texts, state);
    const position = { id, revision, seq: this.#position.seq + events.length, head };
    const { callbackUrl, inputs } = batch.transition?.run ?? {};
    const calls = intents
      .flatMap((event) => this.#intents.get(event) ?? [])
      .map(({ tool, agentIds }) => ({ tool: toStored(tool), agent_ids: agentIds.map(toStored) }));
    const orders = deliveries.map(({ event: { seq, type }, target }) => ({ seq, type, target }));
    const receipt = batch.endedAt && batch.transition?.sign?.(head, batch.endedAt);
    const commit: Commit = {
      fields: {
        id,
        revision,
        seq: position.seq,
        head,
        links,
        receipt,
        stamp: randomInt(2 ** 31),
        intents: calls.length > 0 ? calls : undefined,
        deliveries: orders.length > 0 ? orders : undefined,
        ...batch.fields,
      },
      events: codec.seal(eventsText(this.#salt, texts), placeOf.events(id, revision)),
      state: state === "" ? undefined : codec.seal(state, placeOf.state(id, revision)),
      callback: callbackUrl ? codec.seal(JSON.stringify(callbackUrl), placeOf.callback(id)) : undefined,
      via: inputs && withInputsAdded(this.#store, id, inputs, events),
    };
    return { commit, position, receipt };
  }

  #chain(
    events: StoredEvent[],
    texts: { data: string; detail?: string }[],
    state: string,
  ): { links: string; head: string } {
    let head = this.#position.head;
    const links = events.map((event, index) => {
      const { data, detail } = texts[index] ?? event;
      const hidden = hiddenDigest(this.#salt, detail, index === 0 ? state : "");
      const digest = eventDigest(this.#salt, event, data, hidden);
      head = chainHash(head, { seq: event.seq, type: event.type, time: event.time, digest });
      event.hash = head;
      return `${event.type} ${event.time} ${digest}`;
    });
    return { links: links.join(","), head };
  }
}
