import type { Json } from "../../contract/json.ts";
import { hasEnded } from "../../contract/vocabulary.ts";
import { taskKeyOf } from "../../gate/tasks.ts";
import type { CompiledGraph } from "../../langgraph/agent-graph.ts";
import { isUpdateChannel } from "../../langgraph/inspect.ts";
import { toPlain } from "../../langgraph/plain-state.ts";
import type { Redactor } from "../../policy/redaction.ts";
import type { RecordedReply } from "../../run-log/records.ts";
import type { StoredEvent } from "../../store/journal.ts";
import { type JournalEntry, openJournal, readJournalRows } from "../../store/journal-rows.ts";
import { type RunRow, readRun } from "../../store/run-rows.ts";
import { type StateChange, StateLog } from "../../store/state/state-log.ts";
import { publicEvent } from "../envelope.ts";
import { inheritTurns } from "../open.ts";
import type { Runtime } from "../runtime.ts";
import type { Change } from "../watch.ts";
import { graphOfRun, plainStateAt } from "./checkpoints.ts";
import { letGoOfEvents, roomForReader } from "./reader-room.ts";
import { TokenFeed } from "./token-feed.ts";

export const STREAM_MODES = ["values", "updates", "tokens"] as const;
export type StreamMode = (typeof STREAM_MODES)[number];

const QUIET_MS = 15_000;

/** `id` is on the log's own events. `quiet` says only that the stream is alive. */
export type StreamItem = { event: string; id?: number; data: Json } | { event: "quiet"; data?: undefined };

export interface StreamRequest {
  afterSeq: number;
  modes: readonly StreamMode[];
  signal: AbortSignal;
}

/** Turns a run's commits, in order, into what one reader is sent. */
class StreamBuilder {
  readonly #runtime: Runtime;
  readonly #run: RunRow;
  readonly #request: StreamRequest;
  readonly #tokens: TokenFeed | undefined;
  readonly #state = new StateLog();
  readonly #nodes = new Map<string, { node: Json; agent_id: Json }>();
  /** A commit may hold state and no event. Its state is told with the next that has one. */
  #untold: StateChange[] = [];
  #redactor: Redactor;
  #graph: CompiledGraph | undefined;

  constructor(runtime: Runtime, run: RunRow, request: StreamRequest, tokens: TokenFeed | undefined) {
    this.#runtime = runtime;
    this.#run = run;
    this.#request = request;
    this.#tokens = tokens;
    this.#redactor = runtime.redactor;
  }

  async *tell({ events, state }: JournalEntry): AsyncGenerator<StreamItem> {
    const { afterSeq, modes } = this.#request;
    if (modes.length > 0) for (const event of events) await this.#note(event);
    if (modes.length > 0 && state) this.#untold = this.#untold.concat(this.#state.load(state));
    const changes = events.length > 0 ? this.#untold.splice(0) : [];
    // State comes before its commit's last event, so a reader who resumes from any id has missed none of it.
    for (const event of events.filter(({ seq }) => seq > afterSeq)) {
      if (event.type === "model.replied") yield* this.#restOfReply(event);
      if (event === events.at(-1)) for (const change of changes) yield* this.#describe(change);
      yield { event: event.type, id: event.seq, data: publicEvent(this.#run, event) };
    }
  }

  async #note({ type, seq, data, detail }: StoredEvent): Promise<void> {
    if (type === "invocation.accepted") {
      if (detail?.inherits) await inheritTurns(this.#runtime, this.#run, this.#state);
      if (detail?.redact) this.#redactor = this.#redactor.with(detail.redact as string[]);
      this.#graph = await graphOfRun(this.#runtime, this.#run);
    }
    if (type === "node.started")
      this.#nodes.set(String(data.task), { node: data.node ?? null, agent_id: data.agent_id ?? null });
    if (type === "model.requested") this.#tokens?.begin(String(data.model_call_id), String(data.agent_id));
    if (type === "model.replied" && seq <= this.#request.afterSeq) this.#tokens?.finish(String(data.model_call_id), "");
  }

  *#restOfReply({ data, detail }: StoredEvent): Generator<StreamItem> {
    if (!this.#tokens || detail?.reply === undefined) return;
    const { content } = this.#state.getValue(detail.reply) as RecordedReply;
    for (const token of this.#tokens.finish(String(data.model_call_id), this.#redactor.text(content)))
      yield { event: "tokens", data: token };
  }

  async *#describe(change: StateChange): AsyncGenerator<StreamItem> {
    const { modes } = this.#request;
    if (change.kind === "checkpoint") {
      if (change.ns !== "" || !modes.includes("values")) return;
      const values = this.#redactor.json(await plainStateAt(this.#state, change.id, this.#graph));
      yield { event: "values", data: { checkpoint_id: change.id, values } };
      return;
    }
    const node = modes.includes("updates") ? this.#nodes.get(taskKeyOf(change.taskId)) : undefined;
    const written = node ? change.read().filter(([channel]) => isUpdateChannel(channel)) : [];
    if (!node || written.length === 0) return;
    yield { event: "updates", data: { ...node, update: this.#redactor.json(toPlain(Object.fromEntries(written))) } };
  }
}

/**
 * A run's log, live, until the run ends. It is read from the database at the reader's own pace, so it works from any
 * replica, and a slow reader holds up nothing.
 */
export async function* streamRun(runtime: Runtime, first: RunRow, request: StreamRequest): AsyncGenerator<StreamItem> {
  const { store, watch } = runtime;
  const { modes, signal } = request;
  const tokens = modes.includes("tokens") ? new TokenFeed(runtime, first.id) : undefined;
  const builder = new StreamBuilder(runtime, first, request, tokens);
  const withState = modes.length > 0;
  const room = first.weight ? await roomForReader(runtime, first.weight, signal) : undefined;
  let told: { revision: number; head?: string } = { revision: 0 };
  let quietAt = performance.now() + QUIET_MS;
  // This is a function of its own so that the rows are let go while the stream waits.
  async function* tellUpTo(run: RunRow): AsyncGenerator<StreamItem> {
    const wanted = { ...run, afterRevision: told.revision };
    const rows = await watch.share(`journal ${run.id} ${told.revision} ${run.revision} ${withState}`, () =>
      readJournalRows(store, [wanted], { withState }),
    );
    for (const entry of openJournal(store, rows.get(run.id) ?? [], told.head)) {
      yield* builder.tell(entry);
      if (room) letGoOfEvents(entry);
    }
  }
  let stopReading: (() => void) | undefined;
  try {
    stopReading = tokens && (await runtime.tokens.addReader(first.id));
    for (let run = first; !signal.aborted; ) {
      if (run.revision > told.revision) {
        yield* tellUpTo(run);
        told = run;
        // The input has been sent, and only the text of the state is kept.
        room?.resize(withState ? (first.weight ?? 0) / 2 : 0);
      }
      if (hasEnded(run.status) || watch.isClosed) return;
      // A run that has ended at an earlier revision was set back by a failover.
      const isNews = ({ revision, status }: Change) => revision > told.revision || (!!status && hasEnded(status));
      const timeoutMs = quietAt - performance.now();
      if (await watch.until(run.id, isNews, { timeoutMs, signal, afterToken: tokens?.lastId })) {
        run = await watch.share(`run ${first.id}`, () => readRun(store, first.id));
        for (const token of (await tokens?.readLive()) ?? []) yield { event: "tokens", data: token };
      } else if (!signal.aborted) {
        quietAt = performance.now() + QUIET_MS;
        yield { event: "quiet" };
      }
    }
  } finally {
    stopReading?.();
    room?.release();
  }
}
