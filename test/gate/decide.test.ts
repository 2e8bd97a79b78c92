import { describe, expect, test } from "vitest";
import { RunFailure } from "../../src/contract/errors.ts";
import { decide } from "../../src/gate/decide.ts";

const record = (more = {}) => ({ id: "c1", tool: "refund", effect: "unsafe", attempts: 0, approvals: [], ...more });
const approval = (status, more = {}, detail = {}) => ({
  approval: { kind: "tool_call", status, comment: null, needs: [], ...more },
  detail: { attempts: 0, fingerprint: "f", ...detail },
});
const tool = (more = {}) => ({ effect: "unsafe", rules: [], asksPolicyServer: false, ...more });
const schema = (more = {}) => ({ parameters: {}, fixed: {}, fingerprint: () => "f", ...more });
const verdictOf = (facts) =>
  decide({
    args: { amount: 60, customer: "a" },
    record: record(),
    earlier: [],
    tool: tool(),
    schema: schema(),
    invocation: { metadata: { tier: "gold" } },
    counted: [],
    cautions: [],
    isStopped: false,
    ...facts,
  });

const ASK = { when: "args.amount > 50", ask: "anyone" };
const DENY = { when: "args.amount > 55", deny: "Too much." };
const WINDOW = { count: "args.amount", over: 100, window_ms: 86_400_000, per: "args.customer", ask: "anyone" };
const ROWS = { count: "preview.rows", over: 5, ask: "anyone" };
const rules = (...list) => ({ tool: tool({ rules: list }) });
const granted = (...approvals) => ({ record: record({ approvals }) });
const previewed = (value, list = [ROWS]) => ({ tool: tool({ rules: list, preview: "count" }), preview: value });
const policy = (verdict, list = []) => ({ tool: tool({ rules: list, asksPolicyServer: true }), policy: verdict });
const earlier = [{ call_id: "c0", tool: "refund", arguments: { amount: 5 }, status: "succeeded" }];
const breach = new RunFailure("limit_exceeded", "too many");
const SEND = { do: "send" };
const DENIED = { do: "refuse", event: "agent.tool.denied" };
const asks = (...codes) => ({ do: "ask", reasons: codes.map((code) => ({ code })) });

describe("the order", () => {
  // Each step's fact is added on top of those of all the later steps, and must win over them.
  const steps = [
    ["stop", { isStopped: true }, { do: "wait", on: "stop" }],
    ["approval", { cautions: [{ code: "tainted", message: "" }] }, asks("tainted")],
    ["policy", policy({ verdict: "unavailable", reason: "" }), { do: "wait", on: "policy" }],
    ["rules", policy({ verdict: "unavailable", reason: "" }, [ASK, DENY]), DENIED],
    ["repeat", { record: record({ mayRepeat: true }), earlier }, { do: "ask", kind: "possible_repeat" }],
    ["limits", { record: undefined, breach }, { do: "fail", failure: breach }],
    ["schema", { schema: schema({ invalid: "no" }) }, { do: "refuse", event: "tool.invalid" }],
    ["scope", { outOfScope: "no" }, { do: "refuse", event: "agent.tool.unauthorized" }],
    ["identity", { record: record({ ending: {} }) }, { do: "reuse" }],
  ];
  test.each(steps.map(([name], index) => [name, index]))("%s comes before what follows it", (_name, index) => {
    const facts = Object.assign({}, ...steps.slice(0, index + 1).map(([, more]) => more));
    expect(verdictOf(facts)).toMatchObject(steps[index][2]);
  });
});

test.each([
  ["a plain call", {}, { do: "send", call: { args: { amount: 60 } } }],
  ["a call that is not on record", { record: undefined }, { do: "record" }],
  ["a call on record, past a limit", { breach }, SEND],
  ["no schema yet", { schema: undefined }, { do: "fetch", fact: "schema" }],
  ["arguments that are no object", { args: null }, { do: "refuse", event: "tool.invalid" }],
  ["a missing fixed argument", { schema: schema({ unusable: "no" }) }, { do: "finish", status: "failed" }],

  ["approved", { ...rules(ASK), ...granted(approval("approved")) }, SEND],
  ["still pending", { ...rules(ASK), ...granted(approval("pending")) }, asks("rule")],
  ["cancelled", { ...rules(ASK), ...granted(approval("cancelled")) }, asks("rule")],
  ["rejected, and out of scope", { outOfScope: "no", ...granted(approval("rejected")) }, { status: "rejected" }],
  ["expired", granted(approval("expired")), { do: "finish", status: "rejected" }],
  ["approved for another schema", granted(approval("approved", {}, { fingerprint: "g" })), asks("tool_changed")],
  ["approved, and then denied", { ...rules(DENY), ...granted(approval("approved")) }, DENIED],
  ["approved, and then stopped", { isStopped: true, ...granted(approval("approved")) }, { do: "wait" }],
  [
    "approved only as a new call",
    { ...rules(ASK), ...granted(approval("approved", { kind: "possible_repeat" })) },
    asks("rule"),
  ],
  ["a doubt that other claims have settled", { record: record({ mayRepeat: true }) }, SEND],

  ["unsafe, cut off", { record: record({ attempts: 1 }) }, { do: "ask", kind: "unknown_outcome" }],
  [
    "unsafe, cut off after its approval",
    { record: record({ attempts: 1, approvals: [approval("approved", { needs: [{ approvers: "finance" }] })] }) },
    { kind: "unknown_outcome", needs: ["finance"] },
  ],
  [
    "a resend that was approved",
    { record: record({ attempts: 1, approvals: [approval("approved", {}, { attempts: 1 })] }) },
    SEND,
  ],
  [
    "idempotent, cut off",
    { record: record({ attempts: 1, effect: "idempotent" }), tool: tool({ effect: "idempotent" }) },
    SEND,
  ],
  [
    "unsafe when it was sent",
    { record: record({ attempts: 1 }), tool: tool({ effect: "read" }) },
    { kind: "unknown_outcome" },
  ],
  [
    "idempotent, cut off three times",
    {
      record: record({ attempts: 3, effect: "idempotent" }),
      tool: tool({ effect: "idempotent" }),
      cutOff: { text: "", sends: 3 },
    },
    { do: "finish", status: "unknown" },
  ],

  ["a rule that does not hold", rules({ ...ASK, when: "args.amount > 60" }), SEND],
  ["a rule over the invocation", rules({ ...ASK, when: 'metadata.tier == "gold"' }), asks("rule")],
  [
    "a rule over a fixed argument",
    { ...rules({ ...ASK, when: "args.shop == 7" }), schema: schema({ fixed: { shop: 7 } }) },
    asks("rule"),
  ],
  ["a rule that cannot be evaluated", rules({ ...ASK, when: "args.absent > 1" }), asks("rule_not_evaluated")],
  ["a denial that cannot be evaluated", rules({ ...DENY, when: "args.absent > 1" }), DENIED],
  ["a denial, before any window is added to", rules(WINDOW, DENY), DENIED],
  ["a window", rules(WINDOW), { fact: "windowTotals", counters: [{ amount: 60, per: '"a"' }] }],
  ["a window at its bound", { ...rules(WINDOW), windowTotals: [100] }, SEND],
  ["a window over its bound", { ...rules(ASK, WINDOW), windowTotals: [101] }, asks("rule", "total_over")],
  ["a window whose `when` does not hold", rules({ ...WINDOW, when: "args.amount < 10" }), SEND],
  [
    "a total in the run",
    { ...rules({ ...WINDOW, window_ms: undefined }), counted: [{ args: { amount: 41, customer: "a" } }] },
    asks("total_over"),
  ],
  [
    "another value's total",
    { ...rules({ ...WINDOW, window_ms: undefined }), counted: [{ args: { amount: 41, customer: "b" } }] },
    SEND,
  ],

  ["no preview yet", previewed(undefined), { do: "fetch", fact: "preview" }],
  ["a small preview", previewed({ value: { rows: 5 } }), SEND],
  ["a large preview", previewed({ value: { rows: 203 } }), asks("total_over")],
  ["a failed preview", previewed({ error: "down" }), asks("rule_not_evaluated")],
  ...[
    ["the same", { value: { rows: 203, at: 2 } }, [ROWS], SEND],
    ["grown", { value: { rows: 204, at: 1 } }, [ROWS], asks("preview_changed", "total_over")],
    ["failed", { error: "down" }, [ROWS], asks("preview_failed", "rule_not_evaluated")],
    ["changed where no rule reads", { value: { rows: 203, at: 2 } }, [ASK], asks("preview_changed", "rule")],
  ].map(([how, value, list, verdict]) => [
    `an approved preview, ${how}`,
    { ...previewed(value, list), ...granted(approval("approved", { preview: { rows: 203, at: 1 } })) },
    verdict,
  ]),
  [
    "an edit that narrows the preview",
    { ...previewed({ value: { rows: 3 } }), ...granted(approval("edited", { preview: { rows: 203 } })) },
    SEND,
  ],

  ["no policy verdict yet", policy(undefined), { do: "fetch", fact: "policy" }],
  ["a policy that allows", policy({ verdict: "allow" }), SEND],
  ["a policy that allows what a rule asks about", policy({ verdict: "allow" }, [ASK]), asks("rule")],
  ["a policy that denies", policy({ verdict: "deny", reason: "No." }), { ...DENIED, reason: "No." }],
  ["a policy that asks", policy({ verdict: "allow", ask: ["leads"] }), { do: "ask", needs: ["leads"] }],
  [
    "a policy that asks those who approved",
    {
      ...policy({ verdict: "allow", ask: ["leads"] }),
      ...granted(approval("approved", { needs: [{ approvers: "leads" }] })),
    },
    SEND,
  ],
  [
    "a policy that asks others",
    { ...policy({ verdict: "allow", ask: ["leads"] }), ...granted(approval("approved")) },
    { needs: ["leads"] },
  ],
])("%s", (_name, facts, verdict) => {
  expect(verdictOf(facts)).toMatchObject(verdict);
});

test.each([
  [
    { when: "args.amount > 50 && size(args.customer) >= 1" },
    "amount is over 50 and the number of customer is at least 1",
  ],
  [{ when: "[1].exists(n, n < args.amount)" }, "a rule of this tool applies to the call"],
  [{ when: "args.amount > 50", reason: "A lead must look." }, "A lead must look."],
  [WINDOW, 'amount totals 1500 for customer "a" within 1 day, which is over 100'],
])("the reason for %j is in plain words", (rule, message) => {
  const verdict = verdictOf({ ...rules({ ask: "anyone", ...rule }), windowTotals: [1500] });
  expect(verdict).toMatchObject({ reasons: [{ message }] });
});
