/** @import * as T from "../types.d.ts" */
import { get, post, remove } from "./request.js";

const PAGE_SIZE = 50;
const MAX_AGENTS = 1000;
const MAX_STOPS = 1000;
const MAX_DELIVERIES = 1000;
const part = encodeURIComponent;

/** @param {string} id */
export const runPath = (id) => `invocations/${part(id)}`;

/** @param {string} name */
const listOf = (name) => (/** @type {string} */ id, /** @type {string | undefined} */ cursor) =>
  get(`${runPath(id)}/${name}`, { cursor, limit: PAGE_SIZE });

/** @param {string} name */
const itemOf = (name) => (/** @type {string} */ id, /** @type {string} */ item) =>
  get(`${runPath(id)}/${name}/${part(item)}`);

/** @template Item @typedef {(id: string, cursor?: string) => Promise<T.Page<Item>>} ListOfRun */
/** @template Item @typedef {(id: string, item: string) => Promise<Item>} ItemOfRun */

export const api = {
  /** @type {() => Promise<T.Identity>} */
  whoami: () => get("whoami"),
  /** @type {() => Promise<T.Page<T.AgentSummary>>} */
  agents: () => get("agents", { limit: MAX_AGENTS }),
  /** @type {(id: string, version?: string) => Promise<T.AgentDetail>} */
  agent: (id, version) => get(`agents/${part(id)}`, { version }),
  /** @type {(query: T.Query) => Promise<T.Page<T.Approval>>} */
  approvals: (query) => get("approvals", { limit: PAGE_SIZE, ...query }),
  /** @type {(id: string) => Promise<T.ApprovalDetail>} */
  approval: (id) => get(`approvals/${part(id)}`),
  /** @type {(id: string, decision: T.Decision) => Promise<T.Envelope>} */
  decide: (id, decision) => post(`approvals/${part(id)}/decision`, decision),
  /** @type {(query: T.Query) => Promise<T.Page<T.Envelope>>} */
  runs: (query) => get("invocations", { ...query, limit: PAGE_SIZE }),
  /** @type {(id: string) => Promise<T.Envelope>} */
  run: (id) => get(runPath(id)),
  /** @type {(id: string) => Promise<T.Accepted | undefined>} */
  accepted: async (id) => (await get(`${runPath(id)}/events`, { limit: 1 })).items[0]?.data,
  /** @type {ItemOfRun<T.AttachmentDetail>} */
  attachment: itemOf("attachments"),
  /** @type {(invocation: T.Invocation) => Promise<T.Envelope>} */
  invoke: (invocation) => post("invocations", invocation),
  /** @type {(id: string) => Promise<T.Envelope>} */
  cancel: (id) => post(`${runPath(id)}/cancel`),
  /** @type {(id: string, deliveryId: string) => Promise<T.Delivery>} */
  retryDelivery: (id, deliveryId) => post(`${runPath(id)}/deliveries/${part(deliveryId)}/retry`),
  /** @type {(id: string) => Promise<T.Audit>} */
  audit: (id) => get(`${runPath(id)}/audit`),
  /** @type {(query?: T.Query) => Promise<T.Page<T.StopRecord>>} */
  stops: (query) => get("stops", { ...query, limit: query ? PAGE_SIZE : MAX_STOPS }),
  /** @type {(stop: T.StopRequest) => Promise<T.StopRecord>} */
  stop: (stop) => post("stops", stop),
  /** @type {(id: string) => Promise<void>} */
  lift: (id) => remove(`stops/${part(id)}`),
  /** @type {(query: T.Query) => Promise<T.Page<T.BudgetStatus>>} */
  budgets: (query) => get("budgets", query),
  /** @type {(query: T.Query) => Promise<T.Page<T.Usage>>} */
  usage: (query) => get("usage", query),
  /** @type {(query: T.Query) => Promise<T.Page<T.Action>>} */
  actions: (query) => get("actions", { ...query, limit: PAGE_SIZE }),
  /** @type {ListOfRun<T.ToolCallSummary>} */
  toolCalls: listOf("tool-calls"),
  /** @type {ItemOfRun<T.ToolCallDetail>} */
  toolCall: itemOf("tool-calls"),
  /** @type {ListOfRun<T.ModelCallSummary>} */
  modelCalls: listOf("model-calls"),
  /** @type {ItemOfRun<T.ModelCallDetail>} */
  modelCall: itemOf("model-calls"),
  /** @type {ListOfRun<T.CheckpointSummary>} */
  checkpoints: listOf("checkpoints"),
  /** @type {ItemOfRun<T.CheckpointDetail>} */
  checkpoint: itemOf("checkpoints"),
  /** @type {ListOfRun<T.Delivery>} */
  deliveries: listOf("deliveries"),
  /** @type {ListOfRun<T.Delivery>} */
  allDeliveries: (id) => get(`${runPath(id)}/deliveries`, { limit: MAX_DELIVERIES }),
};

/**
 * `crypto.randomUUID` is missing from a page that is served over plain HTTP.
 * @param {string} prefix
 */
export function newId(prefix) {
  const bytes = crypto.getRandomValues(new Uint8Array(8));
  return `${prefix}-${Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}
