export type { Attachment, AttachmentDetail, AttachmentInfo } from "../contract/attachments.ts";
export type { Callback } from "../contract/callbacks.ts";
export type { Approval, Envelope, Failure, Need, RunEvent, Vote, Wait } from "../contract/envelope.ts";
export type { FailureCode, RefusalCode } from "../contract/errors.ts";
export type { Identity } from "../contract/identity.ts";
export type { Decision, Invocation } from "../contract/invocation.ts";
export type { Json, JsonObject } from "../contract/json.ts";
export type { KeySet, ReceiptClaims } from "../contract/receipt.ts";
export type {
  AgentDetail,
  AgentSummary,
  ApprovalDetail,
  Audit,
  AuditExport,
  CheckpointDetail,
  CheckpointSummary,
  Delivery,
  Erasure,
  ModelCallDetail,
  ModelCallSummary,
  ToolCallDetail,
  ToolCallSummary,
} from "../contract/records.ts";
export type { Action, BudgetStatus, Usage } from "../contract/reports.ts";
export type { StopRecord, StopRequest } from "../contract/stops.ts";
export type { Mode, Pattern, Status } from "../contract/vocabulary.ts";
export { Client } from "./client.ts";
export type { ClientOptions } from "./connection.ts";
export { ConnectionError, RefusedError } from "./errors.ts";
export type { StreamItem } from "./stream.ts";
