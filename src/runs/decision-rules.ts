import type { Approval, ApprovalKind } from "../contract/envelope.ts";
import { type FieldError, Refusal } from "../contract/errors.ts";
import type { Decision } from "../contract/invocation.ts";
import { canonicalJson, isJsonObject, type Json, type JsonObject } from "../contract/json.ts";
import { parseField } from "../contract/read-body.ts";
import { agentOf } from "../definitions/pinned.ts";
import { checkAnswer } from "../gate/answers.ts";
import { judgeEdit } from "../gate/judge-edit.ts";
import { withSubgraphs } from "../langgraph/check-graph.ts";
import { answerOf, checkMiddlewareAnswer, isMiddlewareRequest } from "../langgraph/hitl-middleware.ts";
import { reduce, stateAt } from "../langgraph/inspect.ts";
import { needsNamedPeople } from "../policy/quorum.ts";
import type { Ledger } from "../run-log/ledger.ts";
import type { ApprovalRecord } from "../run-log/records.ts";
import { isUuid } from "../store/pages.ts";
import type { RunRow } from "../store/run-rows.ts";
import { readHistory } from "./open.ts";
import type { Runtime } from "./runtime.ts";

const ALLOWED: Record<ApprovalKind, Decision["decision"][]> = {
  unreadable: [],
  tool_call: ["approve", "reject", "edit"],
  unknown_outcome: ["approve", "reject", "resolve"],
  node: ["approve", "reject", "edit"],
  output: ["approve", "reject", "edit"],
  possible_repeat: ["approve", "reject", "resolve"],
  after_crash: ["approve", "reject"],
  input: ["reject", "resolve"],
};

function invalid(...errors: FieldError[]): Refusal {
  return Refusal.ofFields("decision_invalid", errors);
}

/** An object that n8n has sent as text is taken as the object, where only an object can be meant. */
export function asObject(value: Json | undefined): Json | undefined {
  return typeof value === "string" ? (parseField(value) ?? value) : value;
}

export function isSameDecision(approval: Approval, decision: Decision): boolean {
  const stored = canonicalJson([approval.decision, approval.decided_arguments, approval.decided_value]);
  const values = [decision.value, asObject(decision.value), approval.earlier && namedCallOf(approval, decision)];
  return values.some((value) => stored === canonicalJson([decision.decision, decision.arguments, value]));
}

async function checkEdit(runtime: Runtime, run: RunRow, record: ApprovalRecord, args: JsonObject): Promise<string[]> {
  const { store, catalog, definitions } = runtime;
  const context = {
    ...(await readHistory(runtime, run)),
    store,
    registry: catalog.registry,
    pinned: await definitions.of(run),
  };
  const { errors, needs } = await judgeEdit(context, record, args);
  if (errors.length > 0)
    throw invalid(...errors.map(({ path, message }) => ({ path: path ? `arguments.${path}` : "arguments", message })));
  return needs;
}

/** The earlier call that a `resolve` names. Where there is only one, any value but another call's id names it. */
function namedCallOf({ earlier = [] }: Approval, { value }: Decision): string | undefined {
  const given = isJsonObject(value) ? value.call_id : value;
  const id = typeof given === "string" ? given.trim().toLowerCase() : "";
  const named = earlier.find(({ call_id }) => call_id === id);
  return (named ?? (earlier.length === 1 && !isUuid(id) ? earlier[0] : undefined))?.call_id;
}

function checkedRepeat(ledger: Ledger, approval: Approval, decision: Decision): string {
  const id = namedCallOf(approval, decision);
  const ids = (approval.earlier ?? []).map(({ call_id }) => call_id).join(", ");
  if (id === undefined)
    throw invalid({ path: "value", message: `must be the call_id of the earlier call that this one is: ${ids}` });
  const isRival = ({ approval: other }: ApprovalRecord) =>
    other.closed_at !== null && other.closed_at >= approval.requested_at;
  if (ledger.toolCalls.get(id)?.repeats.some(({ approvals }) => approvals.some(isRival))) {
    throw invalid({
      path: "value",
      message: "names a call that another waiting call has been said to be, and both cannot be it",
    });
  }
  return id;
}

async function checkedUpdate(
  runtime: Runtime,
  run: RunRow,
  { approval, detail }: ApprovalRecord,
  value: Json | undefined,
) {
  const update = asObject(value);
  if (!isJsonObject(update))
    throw invalid({ path: "value", message: "must be an object: an update of the graph's state" });
  const agent = agentOf(await runtime.definitions.of(run), approval.agent_id);
  const whole = await runtime.catalog.graphs.sketch(approval.agent_id, agent).catch(() => undefined);
  const graph = whole && withSubgraphs(whole).find(({ nodes }) => Object.hasOwn(nodes, approval.node ?? ""));
  if (!graph || !detail.at)
    throw invalid({ path: "decision", message: "this node's state cannot be edited here: approve or reject it" });
  const { state } = await readHistory(runtime, run);
  const { errors } = reduce(graph, await stateAt(state, detail.at.ns, detail.at.checkpoint_id, graph), update, "value");
  if (errors.length > 0) throw invalid(...errors);
  return update;
}

async function checkedOutput(runtime: Runtime, run: RunRow, value: Json): Promise<Json> {
  const schema = agentOf(await runtime.definitions.of(run)).output_schema;
  const reading = checkAnswer(value, schema ? [schema] : []);
  if ("failure" in reading) throw invalid({ path: "value", message: reading.failure.message });
  return reading.answer;
}

/** Refuses a decision that does not fit the approval, and gives it as it is to be recorded, with an edit's needs. */
export async function checkDecision(
  runtime: Runtime,
  run: RunRow,
  ledger: Ledger,
  record: ApprovalRecord,
  decision: Decision,
): Promise<{ decision: Decision; needs?: string[] }> {
  const { approval } = record;
  const { kind } = approval;
  if (decision.decision === "resolve" && decision.value === undefined && kind !== "possible_repeat") {
    throw Refusal.ofFields("invalid_request", [{ path: "value", message: 'is required with "resolve"' }]);
  }
  if (isMiddlewareRequest(approval) && decision.decision !== "reject") {
    const answer = { ...decision, value: asObject(decision.value) };
    const errors = checkMiddlewareAnswer(approval, answer);
    if (errors.length > 0) throw invalid(...errors);
    // An edit of the one call is kept as the whole answer, which is what later voters are shown.
    const isWhole = answer.decision !== "edit" || !needsNamedPeople(approval);
    return {
      decision: isWhole
        ? answer
        : {
            decision: "edit",
            comment: answer.comment,
            reviewer: answer.reviewer,
            value: answerOf({
              ...approval,
              decision: "edit",
              decided_arguments: answer.arguments ?? null,
              decided_value: answer.value ?? null,
            }),
          },
    };
  }
  if (!ALLOWED[kind].includes(decision.decision)) {
    throw invalid({ path: "decision", message: `an approval of kind ${kind} takes ${ALLOWED[kind].join(", ")}` });
  }
  if (kind === "possible_repeat" && decision.decision === "resolve")
    return { decision: { ...decision, value: checkedRepeat(ledger, approval, decision) } };
  if (decision.decision !== "edit") return { decision };
  if (kind === "tool_call") {
    if (!decision.arguments) throw invalid({ path: "arguments", message: "is needed to edit a tool call" });
    return { decision, needs: await checkEdit(runtime, run, record, decision.arguments) };
  }
  if (decision.value === undefined)
    throw invalid({ path: "value", message: `is needed to edit an approval of kind ${kind}` });
  const value = await (kind === "node"
    ? checkedUpdate(runtime, run, record, decision.value)
    : checkedOutput(runtime, run, decision.value));
  return { decision: { ...decision, value } };
}
