import type { FieldError } from "../contract/errors.ts";
import type { JsonObject } from "../contract/json.ts";
import { checkArguments } from "../policy/arguments.ts";
import { fixedArgumentsOf, invocationVariables, readsPreview } from "../policy/rules.ts";
import type { Authority } from "../policy/scope.ts";
import { toolPolicyOf } from "../policy/tool-gate.ts";
import type { Ledger } from "../run-log/ledger.ts";
import type { ApprovalRecord } from "../run-log/records.ts";
import type { StateLog } from "../store/state/state-log.ts";
import type { Store } from "../store/store.ts";
import { addToWindows } from "../store/tallies.ts";
import { decide } from "./decide.ts";
import type { CallFacts } from "./facts.ts";
import { countedWith } from "./gather.ts";

export interface EditContext extends Pick<Authority, "pinned" | "registry"> {
  store: Store;
  ledger: Ledger;
  state: StateLog;
}

function fixedArgumentsNow(
  { registry }: EditContext,
  { approval }: ApprovalRecord,
  invocation: CallFacts["invocation"],
): JsonObject {
  try {
    return fixedArgumentsOf(registry.tools.get(approval.tool ?? "")?.fixed_args ?? {}, invocation);
  } catch {
    // The gate will fail the call for this when the run goes on.
    return approval.fixed_arguments ?? {};
  }
}

/**
 * Judges a reviewer's arguments as a new call, and changes nothing. The preview and the policy server are reached only
 * from a running run, so they have their say just before the call is sent.
 */
export async function judgeEdit(
  context: EditContext,
  edited: ApprovalRecord,
  args: JsonObject,
): Promise<{ errors: FieldError[]; needs: string[] }> {
  const { approval, detail } = edited;
  const { ledger, state, store } = context;
  const parameters = detail.parameters ?? {};
  const record = ledger.toolCalls.get(approval.call_id ?? "");
  const policy = record && toolPolicyOf(context, record.tool);
  const errors = checkArguments(parameters, args, Object.keys(approval.fixed_arguments ?? {}), policy?.rules);
  if (errors.length > 0 || !record || !policy) return { errors, needs: [] };
  const invocation = invocationVariables(ledger.plan, approval.tenant);
  const facts: CallFacts = {
    args,
    record: { ...record, approvals: [] },
    earlier: [],
    tool: {
      ...policy,
      rules: policy.rules.filter((rule) => !readsPreview(rule)),
      preview: undefined,
      asksPolicyServer: false,
    },
    schema: { parameters, fixed: fixedArgumentsNow(context, edited, invocation), fingerprint: () => "" },
    invocation,
    counted: countedWith(ledger, state, record, policy, true),
    cautions: [],
    isStopped: false,
  };
  let verdict = decide(facts);
  if (verdict.do === "fetch" && verdict.fact === "windowTotals") {
    const call = { tenant: approval.tenant, tool: record.tool, callId: record.id };
    verdict = decide({
      ...facts,
      windowTotals: await addToWindows(store, { ...call, counters: verdict.counters, dryRun: true }),
    });
  }
  if (verdict.do === "refuse") return { errors: [{ path: "", message: `are denied: ${verdict.reason}` }], needs: [] };
  return { errors: [], needs: verdict.do === "ask" ? verdict.needs : [] };
}
