import { asText } from "../contract/json.ts";
import { merge } from "../contract/merge.ts";
import { ANYONE } from "../definitions/rules.ts";
import { judgeProvenance } from "../policy/provenance.ts";
import { type AskReason, judgeRules, readRule, totalInRun } from "../policy/rules.ts";
import { describeRejection } from "../run-log/approvals.ts";
import { isTurnedDown, unusedApprovalOf } from "../run-log/records.ts";
import { askAboutRepeat, askIfNotApproved, type RecordedCall } from "./ask.ts";
import type { CallFacts, ClearedCall, RefusalEvent, Verdict } from "./facts.ts";

/** How often in one stretch of a run a call that is safe to repeat is sent. */
const MAX_SENDS = 3;

/** Whether one tool call may run. It is pure: the first step that has a verdict gives it. */
export function decide(facts: CallFacts): Verdict {
  const early = alreadyEnded(facts) ?? callback(facts) ?? scope(facts) ?? schema(facts) ?? limits(facts);
  if (early) return early;
  const { record, args, schema: checked } = facts;
  if (!record || !args || !checked) return { do: "record" };
  const call = merge(facts, { record, args, schema: checked });
  const asks: AskReason[] = [];
  return (
    sendable(call) ??
    askAboutRepeat(call) ??
    preview(call) ??
    rules(call, asks) ??
    provenance(call, asks) ??
    policyServer(call, asks) ??
    askIfNotApproved(call, asks) ??
    stop(call) ?? { do: "send", call: { record, args, fixed: checked.fixed } as ClearedCall }
  );
}

/** A reviewer's rejection or resolution needs neither the tool nor its server, so it comes before any check of them. */
function alreadyEnded({ record }: CallFacts): Verdict | undefined {
  if (!record) return undefined;
  if (record.ending || record.refusal) return { do: "reuse" };
  const approval = unusedApprovalOf(record)?.approval;
  if (approval?.status === "resolved")
    return { do: "finish", status: "succeeded", text: asText(approval.decided_value) };
  if (!approval || !isTurnedDown(approval)) return undefined;
  const why = describeRejection(approval);
  if (record.attempts === 0)
    return { do: "finish", status: "rejected", text: `Error: the call was not run, because ${why}` };
  const text = `Error: the call was cut off, and its outcome is unknown. It was not sent again, because ${why}`;
  return { do: "finish", status: "unknown", text };
}

/** A call that is with its tool has passed every check, and its result is taken whatever has changed since. */
function callback({ record, hasNoCallback, mayCallBack }: CallFacts): Verdict | undefined {
  if (!record?.callback) return undefined;
  if (!hasNoCallback) return { do: "fetch", fact: "callback" };
  return mayCallBack ? { do: "wait", on: "callback" } : undefined;
}

function refuse(event: RefusalEvent, reason: string): Verdict {
  return { do: "refuse", event, reason };
}

function scope({ outOfScope }: CallFacts): Verdict | undefined {
  return outOfScope === undefined ? undefined : refuse("agent.tool.unauthorized", outOfScope);
}

function schema(facts: CallFacts): Verdict | undefined {
  if (!facts.schema) return { do: "fetch", fact: "schema" };
  const invalid = facts.schema.invalid ?? (facts.args ? undefined : "its arguments are not a JSON object");
  return invalid === undefined ? undefined : refuse("tool.invalid", invalid);
}

/** A call that is on record has been counted already. */
function limits({ record, breach }: CallFacts): Verdict | undefined {
  return breach && !record ? { do: "fail", failure: breach } : undefined;
}

export function cannotResend(reason: string): Extract<Verdict, { do: "finish" }> {
  const text = `Error: the call was cut off and cannot be sent again (${reason}). Whether it took effect is unknown.`;
  return { do: "finish", status: "unknown", text };
}

function sendable({ record, schema: { unusable }, cutOff, tool }: RecordedCall): Verdict | undefined {
  if (unusable !== undefined && record.attempts > 0) return cannotResend(unusable);
  if (unusable !== undefined)
    return { do: "finish", status: "failed", text: `Error: the call was not sent: ${unusable}` };
  if (!cutOff || cutOff.sends < MAX_SENDS) return undefined;
  if (tool.effect === "read") return { do: "finish", status: "failed", text: cutOff.text };
  return { do: "finish", status: "unknown", text: withDoubt(cutOff.text) };
}

/** A later answer says nothing of what an attempt that was cut off has done. */
export function withDoubt(text: string): string {
  return `${text}\nAn attempt was cut off, so the outcome is unknown.`;
}

function preview(call: RecordedCall): Verdict | undefined {
  return call.tool.preview !== undefined && !call.preview ? { do: "fetch", fact: "preview" } : undefined;
}

/** Any denial wins. Windows come last, so that a call which another rule denies is added to none. */
function rules(call: RecordedCall, asks: AskReason[]): Verdict | undefined {
  if (call.tool.rules.length === 0) return undefined;
  const variablesOf = ({ args, preview: value }: RecordedCall["counted"][number]) => ({
    ...call.invocation,
    args: { ...args, ...call.schema.fixed },
    preview: value,
  });
  const own = variablesOf({
    args: call.args,
    preview: call.preview && "value" in call.preview ? call.preview.value : undefined,
  });
  const readings = call.tool.rules.map((rule) => readRule(rule, own));
  const inWindows = readings
    .filter((reading) => reading.is === "counting")
    .filter(({ rule }) => rule.window_ms !== undefined);
  const totals = readings.map((reading) => {
    if (reading.is !== "counting") return undefined;
    if (inWindows.includes(reading)) return call.windowTotals?.[inWindows.indexOf(reading)];
    return totalInRun(reading.rule, reading.counter, call.counted.map(variablesOf));
  });
  const { denial, reasons } = judgeRules(readings, totals);
  if (denial !== undefined) return refuse("agent.tool.denied", denial);
  asks.push(...reasons);
  if (inWindows.length === 0 || call.windowTotals) return undefined;
  const counters = inWindows.map(({ rule, counter }) => ({
    ...counter,
    windowMs: rule.window_ms ?? 0,
    denyOver: rule.deny === undefined ? undefined : rule.over,
  }));
  return { do: "fetch", fact: "windowTotals", counters };
}

/** What the run has read since a call was first sent says nothing of that call. */
function provenance(
  { record, args, tool, schema: { parameters, fixed }, cautions, provenance: read }: RecordedCall,
  asks: AskReason[],
): undefined {
  if (record.attempts > 0) return;
  const { authority, isLocal } = tool;
  asks.push(...cautions);
  if (authority && read)
    asks.push(...judgeProvenance({ authority, parameters, args, fixedNames: Object.keys(fixed), isLocal }, read));
}

/** The policy server can deny or ask. It cannot lift a rule. */
function policyServer({ tool, policy }: RecordedCall, asks: AskReason[]): Verdict | undefined {
  if (!tool.asksPolicyServer) return undefined;
  if (!policy) return { do: "fetch", fact: "policy" };
  if (policy.verdict === "unavailable") return { do: "wait", on: "policy" };
  if (policy.verdict === "deny") return refuse("agent.tool.denied", policy.reason);
  for (const need of policy.ask ?? []) {
    asks.push({
      code: "policy",
      message: `the policy server asks for approval${need === ANYONE ? "" : ` by ${need}`}`,
      need,
    });
  }
  return undefined;
}

function stop({ isStopped }: RecordedCall): Verdict | undefined {
  return isStopped ? { do: "wait", on: "stop" } : undefined;
}
