import type { Envelope, RunEvent } from "../src/contract/envelope.ts";
import type { Events, EventType } from "../src/run-log/events.ts";

export type { ComponentChildren as View } from "preact";
export type { AttachmentDetail, AttachmentInfo } from "../src/contract/attachments.ts";
export type {
  Approval,
  ApprovalKind,
  Envelope,
  Escalation,
  Need,
  Problem,
  Unvouched,
  Vote,
  Wait,
} from "../src/contract/envelope.ts";
export type { Identity } from "../src/contract/identity.ts";
export type { Decision, Invocation } from "../src/contract/invocation.ts";
export type { Json, JsonObject } from "../src/contract/json.ts";
export type * from "../src/contract/records.ts";
export type { Action, BudgetStatus, Usage } from "../src/contract/reports.ts";
export type { StopRecord, StopRequest } from "../src/contract/stops.ts";
export type { Mode, Role, Status } from "../src/contract/vocabulary.ts";

export type Page<Item> = { items: Item[]; next_cursor: string | null; total?: number; warnings?: string[] };
export type Query = Record<string, string | number | null | undefined>;
export type Route = { section: string; id: string; query: Record<string, string> };

/** An event of the public log, told apart by its `type`. */
export type LogEvent = {
  [Type in EventType]: Omit<RunEvent, "type" | "data"> & { type: Type; data: Events[Type]["data"] };
}[EventType];
export type Accepted = Events["invocation.accepted"]["data"];

/** `revision` changes whenever the run may have more on record. */
export type RunProps = { run: Envelope; route: Route; revision: number };
export type FieldEvent = { currentTarget: HTMLInputElement };
