import type { ApprovalKind, EarlierCall } from "../contract/envelope.ts";
import type { RunFailure } from "../contract/errors.ts";
import type { Json, JsonObject } from "../contract/json.ts";
import type { PolicyVerdict } from "../outbound/policy-server.ts";
import type { Provenance } from "../policy/provenance.ts";
import type { AskReason, Counter, RuleVariables } from "../policy/rules.ts";
import type { ToolPolicy } from "../policy/tool-gate.ts";
import type { ToolEnding } from "../run-log/events.ts";
import type { ToolCallRecord } from "../run-log/records.ts";

/** The tool as it is today, and what it makes of the call's arguments. */
export interface SchemaFacts {
  description?: string;
  parameters: JsonObject;
  fixed: JsonObject;
  /** An approval covers a call only while this stays the same. */
  fingerprint(): string;
  /** Why the arguments are not acceptable. */
  invalid?: string;
  /** Why the tool cannot be called at all just now, such as a server that cannot describe it. */
  unusable?: string;
}

/** Facts that take I/O. Each is absent until `decide` asks for it. */
export interface FetchedFacts {
  schema?: SchemaFacts;
  preview?: { value: Json } | { error: string };
  /** One for each counter that was asked for. */
  windowTotals?: number[];
  policy?: PolicyVerdict;
  /** The call's callback has been looked for since it was last sent, and had not come. */
  hasNoCallback?: boolean;
  /** The last send was cut off. `sends` counts those of this stretch of the run. */
  cutOff?: { text: string; sends: number };
}

/** All that decides whether one tool call may run. */
export interface CallFacts extends FetchedFacts {
  /** These are null if they are not a JSON object. A reviewer's edit replaces the model's. */
  args: JsonObject | null;
  /** This is absent for a call that is not on record yet. */
  record?: ToolCallRecord;
  /** The unclaimed calls of the node's earlier tries that this one may be. */
  earlier: EarlierCall[];
  tool: ToolPolicy;
  outOfScope?: string;
  /** The limit that one more call would break. */
  breach?: RunFailure;
  /** What rules see of the invocation. */
  invocation: RuleVariables;
  /** The run's other calls of the tool that count towards a total. */
  counted: { args: JsonObject; preview?: Json }[];
  /** Reasons to ask that come from the run, not from the tool's rules. */
  cautions: AskReason[];
  /** This is there for a tool that declares `authority`. */
  provenance?: Provenance;
  /** No approval covers the call unless it gave this reason. */
  lostWork?: AskReason;
  isStopped: boolean;
  /** The tool has answered 202, and its time to call back is not up. */
  mayCallBack?: boolean;
}

export type WindowCounter = Counter & { windowMs: number; denyOver: number | undefined };
export type RefusalEvent = "agent.tool.unauthorized" | "tool.invalid" | "agent.tool.denied";

declare const clearedByDecide: unique symbol;
/** Sending a call takes one of these, and only `decide` makes them. */
export type ClearedCall = {
  record: ToolCallRecord;
  args: JsonObject;
  fixed: JsonObject;
  readonly [clearedByDecide]: true;
};

export type Verdict =
  /** The call has ended before, and its recorded result stands. */
  | { do: "reuse" }
  /** The call ends with this result, and nothing more is sent. */
  | { do: "finish"; status: ToolEnding; text: string }
  | { do: "refuse"; event: RefusalEvent; reason: string }
  | { do: "ask"; kind: ApprovalKind; needs: string[]; reasons: AskReason[] }
  | { do: "wait"; on: "stop" | "policy" | "callback" }
  | { do: "send"; call: ClearedCall }
  | { do: "fail"; failure: RunFailure }
  /** The call is to be put on record, and then decided again. */
  | { do: "record" }
  /** The fact is to be fetched, and the call then decided again. */
  | { do: "fetch"; fact: "schema" | "preview" | "policy" | "callback" }
  | { do: "fetch"; fact: "windowTotals"; counters: WindowCounter[] };
