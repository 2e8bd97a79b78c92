import type { AttachmentDetail } from "../contract/attachments.ts";
import type { Callback, CallbackAnswer } from "../contract/callbacks.ts";
import type { ActionStatus, Approval, ApprovalStatus, Envelope, RunEvent } from "../contract/envelope.ts";
import type { Identity } from "../contract/identity.ts";
import type { Decision, Invocation } from "../contract/invocation.ts";
import type { KeySet } from "../contract/receipt.ts";
import type * as records from "../contract/records.ts";
import type { Action, BudgetStatus, Usage, UsageGroup } from "../contract/reports.ts";
import type { StopRecord, StopRequest } from "../contract/stops.ts";
import type { Status } from "../contract/vocabulary.ts";
import { type ClientOptions, Connection, path, type RequestOptions } from "./connection.ts";
import { backOff, pause } from "./retry.ts";
import { type StreamItem, type StreamOptions, streamRun } from "./stream.ts";

/** This is short enough for a proxy's usual idle time-out. */
const POLL_SECONDS = 50;
/** A replica that is shutting down answers at once, however long it is asked to wait. */
const POLL_GAP_MS = 100;
const INVOCATIONS_PER_PAGE = 200;

export interface WaitOptions extends RequestOptions {
  /** How long the service may hold the answer for the run to end or pause: 0 to 290. */
  waitSeconds?: number;
}

export interface ListOptions extends RequestOptions {
  /** Is called once with each different warning that the list's pages carry. */
  onWarning?(warning: string): void;
}

/** ISO times or dates. `from` is in the period, and `to` is not. */
export interface Period {
  from?: string;
  to?: string;
}

export interface ApprovalFilter extends Period {
  status?: ApprovalStatus;
  agent_id?: string;
  tool?: string;
  order?: "newest" | "oldest";
  /** Only those that the caller can decide, and has not voted on. */
  mine?: boolean;
}

export interface ActionFilter extends Period {
  tool?: string;
  status?: ActionStatus;
  agent_id?: string;
  subject_id?: string;
}

export interface InvocationFilter extends Period {
  status?: Status;
  agent_id?: string;
  correlation_id?: string;
  subject_id?: string;
  thread_id?: string;
}

/** A list yields every item. A page is fetched only when it is reached. */
type List<Item> = AsyncGenerator<Item, void>;

function waiting({ waitSeconds, signal }: WaitOptions) {
  return { signal, headers: { prefer: waitSeconds === undefined ? undefined : `wait=${Math.ceil(waitSeconds)}` } };
}

/** The HTTP API. A method rejects with a `RefusedError` or a `ConnectionError`; a run that fails is not an error. */
export class Client {
  readonly #connection: Connection;

  constructor(options: ClientOptions = {}) {
    this.#connection = new Connection(options);
  }

  /** Starts a run, or joins the one that the same request started. Unless told otherwise it waits up to 60 s. */
  invoke(invocation: Invocation, options: WaitOptions & { traceparent?: string } = {}): Promise<Envelope> {
    const { signal, headers } = waiting(options);
    const exchange = { body: invocation, signal, headers: { ...headers, traceparent: options.traceparent } };
    return this.#connection.json("POST", "/v1/invocations", "invocation_id", exchange);
  }

  getInvocation(id: string, options: WaitOptions = {}): Promise<Envelope> {
    return this.#connection.json("GET", path`/v1/invocations/${id}`, "invocation_id", waiting(options));
  }

  /** Waits, however long and across restarts of the service, until the run has ended or awaits approval. */
  async wait(id: string, { signal }: RequestOptions = {}): Promise<Envelope> {
    for (let errors = 0; ; ) {
      try {
        const envelope = await this.getInvocation(id, { waitSeconds: POLL_SECONDS, signal });
        if (envelope.status !== "queued" && envelope.status !== "running") return envelope;
        errors = 0;
        await pause(POLL_GAP_MS, signal);
      } catch (error) {
        await backOff(error, errors++, signal);
      }
    }
  }

  /** Follows a run live until it ends, through pauses and broken connections. */
  stream(id: string, options?: StreamOptions): List<StreamItem> {
    return streamRun(this.#connection, id, options);
  }

  cancel(id: string, options?: RequestOptions): Promise<Envelope> {
    return this.#connection.json("POST", path`/v1/invocations/${id}/cancel`, "invocation_id", options);
  }

  /** The newest comes first. */
  listInvocations(filter: InvocationFilter = {}, options?: ListOptions): List<Envelope> {
    return this.#list("/v1/invocations", options, { ...filter, limit: INVOCATIONS_PER_PAGE });
  }

  listEvents(id: string, options?: ListOptions): List<RunEvent> {
    return this.#list(path`/v1/invocations/${id}/events`, options);
  }

  listCheckpoints(id: string, options?: ListOptions): List<records.CheckpointSummary> {
    return this.#list(path`/v1/invocations/${id}/checkpoints`, options);
  }

  getCheckpoint(id: string, checkpointId: string, options?: RequestOptions): Promise<records.CheckpointDetail> {
    return this.#connection.json(
      "GET",
      path`/v1/invocations/${id}/checkpoints/${checkpointId}`,
      "checkpoint_id",
      options,
    );
  }

  getAttachment(id: string, attachmentId: string, options?: RequestOptions): Promise<AttachmentDetail> {
    return this.#connection.json("GET", path`/v1/invocations/${id}/attachments/${attachmentId}`, "data", options);
  }

  listToolCalls(id: string, options?: ListOptions): List<records.ToolCallSummary> {
    return this.#list(path`/v1/invocations/${id}/tool-calls`, options);
  }

  getToolCall(id: string, callId: string, options?: RequestOptions): Promise<records.ToolCallDetail> {
    return this.#connection.json("GET", path`/v1/invocations/${id}/tool-calls/${callId}`, "call_id", options);
  }

  listModelCalls(id: string, options?: ListOptions): List<records.ModelCallSummary> {
    return this.#list(path`/v1/invocations/${id}/model-calls`, options);
  }

  getModelCall(id: string, callId: string, options?: RequestOptions): Promise<records.ModelCallDetail> {
    return this.#connection.json("GET", path`/v1/invocations/${id}/model-calls/${callId}`, "messages", options);
  }

  listDeliveries(id: string, options?: ListOptions): List<records.Delivery> {
    return this.#list(path`/v1/invocations/${id}/deliveries`, options);
  }

  /** Sends a webhook again. It resolves once the delivery is pending, not once it has arrived. */
  retryDelivery(id: string, deliveryId: string, options?: RequestOptions): Promise<records.Delivery> {
    const route = path`/v1/invocations/${id}/deliveries/${deliveryId}/retry`;
    return this.#connection.json("POST", route, "delivery_id", options);
  }

  checkAudit(id: string, options?: RequestOptions): Promise<records.Audit> {
    return this.#connection.json("GET", path`/v1/invocations/${id}/audit`, "valid", options);
  }

  exportAudit(id: string, options?: RequestOptions): Promise<records.AuditExport> {
    return this.#connection.json("GET", path`/v1/invocations/${id}/audit/export`, "events", options);
  }

  /** The newest comes first, unless `order` says otherwise. */
  listApprovals(filter: ApprovalFilter = {}, options?: ListOptions): List<Approval> {
    return this.#list("/v1/approvals", options, filter);
  }

  /** Counting stops at 10,000. */
  async countApprovals(filter: ApprovalFilter = {}, { signal }: RequestOptions = {}): Promise<number> {
    const exchange = { query: { ...filter, limit: 1 }, signal };
    return (await this.#connection.json<{ total: number }>("GET", "/v1/approvals", "total", exchange)).total;
  }

  getApproval(approvalId: string, options?: RequestOptions): Promise<records.ApprovalDetail> {
    return this.#connection.json("GET", path`/v1/approvals/${approvalId}`, "approval_id", options);
  }

  /** Answers as `invoke` does. */
  decide(approvalId: string, decision: Decision, options: WaitOptions = {}): Promise<Envelope> {
    const exchange = { body: decision, ...waiting(options) };
    return this.#connection.json("POST", path`/v1/approvals/${approvalId}/decision`, "invocation_id", exchange);
  }

  /** For a tool: sends a call's result. Only the token is taken from its `Callback-Url`, so a key goes nowhere else. */
  callBack(callbackUrl: string, callback: Callback, { signal }: RequestOptions = {}): Promise<CallbackAnswer> {
    const token = callbackUrl.slice(callbackUrl.lastIndexOf("/") + 1);
    return this.#connection.json("POST", path`/v1/callbacks/${token}`, "status", { body: callback, signal });
  }

  /** Once this resolves, no matching action starts on any replica. With no name, it covers the whole tenant. */
  createStop(stop: StopRequest, { signal }: RequestOptions = {}): Promise<StopRecord> {
    return this.#connection.json("POST", "/v1/stops", "stop_id", { body: stop, signal });
  }

  listStops(filter: { include_lifted?: boolean } = {}, options?: ListOptions): List<StopRecord> {
    return this.#list("/v1/stops", options, filter);
  }

  liftStop(stopId: string, options?: RequestOptions): Promise<StopRecord> {
    return this.#connection.json("DELETE", path`/v1/stops/${stopId}`, "stop_id", options);
  }

  listUsage(query: Period & { group_by?: UsageGroup } = {}, options?: ListOptions): List<Usage> {
    return this.#list("/v1/usage", options, query);
  }

  /** The newest comes first. */
  listActions(filter: ActionFilter = {}, options?: ListOptions): List<Action> {
    return this.#list("/v1/actions", options, filter);
  }

  listBudgets(options?: ListOptions): List<BudgetStatus> {
    return this.#list("/v1/budgets", options);
  }

  listAgents(options?: ListOptions): List<records.AgentSummary> {
    return this.#list("/v1/agents", options);
  }

  /** Gives today's definition, or the one of an envelope's `source.version`. */
  getAgent(agentId: string, options: RequestOptions & { version?: string } = {}): Promise<records.AgentDetail> {
    const { version, signal } = options;
    return this.#connection.json("GET", path`/v1/agents/${agentId}`, "agent_id", { query: { version }, signal });
  }

  eraseSubject(subjectId: string, options?: RequestOptions): Promise<records.Erasure> {
    return this.#connection.json("DELETE", path`/v1/subjects/${subjectId}`, "erased", options);
  }

  eraseThread(threadId: string, options?: RequestOptions): Promise<records.Erasure> {
    return this.#connection.json("DELETE", path`/v1/threads/${threadId}`, "erased", options);
  }

  eraseInvocation(id: string, options?: RequestOptions): Promise<records.Erasure> {
    return this.#connection.json("DELETE", path`/v1/invocations/${id}`, "erased", options);
  }

  whoami(options?: RequestOptions): Promise<Identity> {
    return this.#connection.json("GET", "/v1/whoami", "tenant", options);
  }

  /** Gives the JSON Web Key Set that verifies an envelope's `receipt`. */
  publicKeys(options?: RequestOptions): Promise<KeySet> {
    return this.#connection.json("GET", "/.well-known/jwks.json", "keys", options);
  }

  health(options?: RequestOptions): Promise<{ status: "ok" }> {
    return this.#connection.json("GET", "/healthz", "status", options);
  }

  readiness(options?: RequestOptions): Promise<{ status: "ok" }> {
    return this.#connection.json("GET", "/readyz", "status", options);
  }

  /** Gives the metrics in Prometheus's text format. */
  metrics(options?: RequestOptions): Promise<string> {
    return this.#connection.text("/metrics", options);
  }

  /** Gives the OpenAPI document as YAML. */
  openapi(options?: RequestOptions): Promise<string> {
    return this.#connection.text("/openapi.yaml", options);
  }

  async *#list<Item>(route: string, { signal, onWarning }: ListOptions = {}, filter: object = {}): List<Item> {
    const warned = new Set<string>();
    let cursor: string | undefined;
    do {
      type Page = { items: Item[]; next_cursor: string | null; warnings?: string[] };
      const page = await this.#connection.json<Page>("GET", route, "next_cursor", {
        query: { ...filter, cursor },
        signal,
      });
      for (const warning of page.warnings ?? []) {
        if (!warned.has(warning)) onWarning?.(warning);
        warned.add(warning);
      }
      yield* page.items;
      cursor = page.next_cursor ?? undefined;
    } while (cursor !== undefined);
  }
}
