import type { Approval, EarlierCall } from "../contract/envelope.ts";
import { type JsonObject, stringifyJson } from "../contract/json.ts";
import { clip } from "../contract/wording.ts";
import { ANYONE } from "../definitions/rules.ts";
import { type AskReason, isSamePreview } from "../policy/rules.ts";
import { type ApprovalRecord, grantsOf, type ToolCallRecord, unusedApprovalOf } from "../run-log/records.ts";
import type { CallFacts, SchemaFacts, Verdict } from "./facts.ts";

// These are the two steps of `decide` that put a call to a person.

const MAX_QUOTED_CALLS = 10;
const MAX_QUOTED_LENGTH = 500;

export type RecordedCall = CallFacts & { record: ToolCallRecord; args: JsonObject; schema: SchemaFacts };

const FATES: Record<EarlierCall["status"], string> = {
  succeeded: "was sent and succeeded",
  failed: "failed",
  unknown: "was sent, with an unknown outcome",
  rejected: "was rejected",
  pending: "has not finished",
};

/** An older gateway shows nothing but this text, so it quotes the earlier calls and explains the answers. */
export function describeRepeat(earlier: readonly EarlierCall[]): AskReason {
  const quoted = earlier
    .slice(0, MAX_QUOTED_CALLS)
    .map(
      ({ call_id, arguments: args, status }) =>
        `${clip(stringifyJson(args), MAX_QUOTED_LENGTH)} (call ${call_id}, which ${FATES[status]})`,
    );
  if (earlier.length > quoted.length) quoted.push(`${earlier.length - quoted.length} more`);
  const naming = earlier.length > 1 ? ", with that call's id as the value" : "";
  const message =
    `This call's node is running again, and had called ${earlier[0]?.tool} before with ${quoted.join(", and with ")}. ` +
    `If this is the same action, choose resolve${naming}: the earlier call stands and this one is not sent as well. ` +
    "If it is another action, choose approve: it goes ahead under the usual rules. Reject sends nothing, but a call that differs each time is then asked about again.";
  return { code: "possible_repeat", message };
}

export function askAboutRepeat({ record, earlier }: RecordedCall): Verdict | undefined {
  const isOpen = record.mayRepeat && record.attempts === 0 && record.approvals.length === 0 && earlier.length > 0;
  return isOpen ? { do: "ask", kind: "possible_repeat", needs: [], reasons: [describeRepeat(earlier)] } : undefined;
}

/** Why an approval no longer covers the call, if it does not. */
function changeSince(
  { approval, detail }: ApprovalRecord,
  { schema, preview, tool }: RecordedCall,
): AskReason | undefined {
  if (detail.fingerprint !== schema.fingerprint()) {
    return {
      code: "tool_changed",
      message: "the tool's schema or fixed arguments have changed since this call was approved",
    };
  }
  if (!preview) return undefined;
  if ("error" in preview)
    return { code: "preview_failed", message: `the preview could not be read again: ${preview.error}` };
  const isSame =
    !detail.is_blind && approval.preview !== undefined && isSamePreview(tool.rules, approval.preview, preview.value);
  return isSame
    ? undefined
    : { code: "preview_changed", message: "the preview has changed since this call was approved" };
}

function whyCutOff({ record, tool, cutOff }: RecordedCall): AskReason | undefined {
  const isUnsafe = record.effect === "unsafe" || tool.effect === "unsafe";
  if (record.attempts === 0 || !isUnsafe || unusedApprovalOf(record)) return undefined;
  const message = cutOff
    ? `the call was cut off: ${clip(cutOff.text, MAX_QUOTED_LENGTH)}`
    : "the runtime stopped after it had begun to send this call";
  return { code: "cut_off", message };
}

function namesIn({ needs }: Approval): string[] {
  return needs.map(({ approvers }) => approvers);
}

export function askIfNotApproved(call: RecordedCall, asks: readonly AskReason[]): Verdict | undefined {
  const grants = grantsOf(call.record);
  const valid = grants.filter((grant) => changeSince(grant, call) === undefined);
  const isMet = ({ need = ANYONE }: AskReason) =>
    valid.some(({ approval }) => need === ANYONE || namesIn(approval).includes(need));
  const last = grants.at(-1);
  const change = last && changeSince(last, call);
  // An edit has a preview of its own, which only the rules judge.
  const isExpected = change?.code === "preview_changed" && last?.approval.status === "edited";
  const wasTold = grants.some(({ approval }) =>
    approval.reasons?.some(({ message }) => message === call.lostWork?.message),
  );
  const renewals = [whyCutOff(call), wasTold ? undefined : call.lostWork, isExpected ? undefined : change].filter(
    (reason) => reason !== undefined,
  );
  const reasons = [...renewals, ...asks.filter((reason) => !isMet(reason))];
  if (reasons.length === 0) return undefined;
  // Whoever had to approve the call has to approve it again.
  const before = renewals.length > 0 ? grants.flatMap(({ approval }) => namesIn(approval)) : [];
  const needs = [...new Set([...before, ...reasons.flatMap(({ need }) => need ?? [])])];
  return { do: "ask", kind: call.record.attempts > 0 ? "unknown_outcome" : "tool_call", needs, reasons };
}
