import type { Approval, ApprovalKind, ApprovalStatus } from "../contract/envelope.ts";
import { type FieldError, Refusal } from "../contract/errors.ts";
import type { Decision } from "../contract/invocation.ts";
import { canonicalJson, isJsonObject, type Json, type JsonObject } from "../contract/json.ts";
import { parseField } from "../contract/read-body.ts";
import { agentOf } from "../definitions/pinned.ts";
import { checkAnswer } from "../gate/answers.ts";
import { reduce, stateAt } from "../langgraph/inspect.ts";
import { withSubgraphs } from "../langgraph/own-graph.ts";
import { compileSchema } from "../policy/json-schema.ts";
import type { ApprovalRecord } from "../run-log/records.ts";
import type { RunRow } from "../store/run-rows.ts";
import { readHistory } from "./open.ts";
import type { Runtime } from "./runtime.ts";

const ALLOWED: Record<ApprovalKind, Decision["decision"][]> = {
  tool_call: ["approve", "reject", "edit"],
  unknown_outcome: ["approve", "reject", "resolve"],
  node: ["approve", "reject", "edit"],
  output: ["approve", "reject", "edit"],
  possible_repeat: ["approve", "reject", "resolve"],
  input: ["reject", "resolve"],
};

export const STATUS_AFTER: Record<Decision["decision"], ApprovalStatus> = {
  approve: "approved",
  reject: "rejected",
  edit: "edited",
  resolve: "resolved",
};

function invalid(...errors: FieldError[]): Refusal {
  return Refusal.ofFields("decision_invalid", errors);
}

/** An object that n8n has sent as text is taken as the object, where only an object can be meant. */
function asObject(value: Json | undefined): Json | undefined {
  return typeof value === "string" ? (parseField(value) ?? value) : value;
}

export function isSameDecision(approval: Approval, decision: Decision): boolean {
  const stored = canonicalJson([approval.decision, approval.decided_arguments, approval.decided_value]);
  const values = [decision.value, asObject(decision.value)];
  return values.some((value) => stored === canonicalJson([decision.decision, decision.arguments, value]));
}

function checkArguments({ approval, detail }: ApprovalRecord, args: JsonObject): void {
  const fixed = Object.keys(args).filter((name) => Object.hasOwn(approval.fixed_arguments ?? {}, name));
  const errors = [
    ...fixed.map((path) => ({ path, message: "is fixed by the registry" })),
    ...compileSchema(detail.parameters ?? {})(args),
  ];
  if (errors.length > 0)
    throw invalid(...errors.map(({ path, message }) => ({ path: path ? `arguments.${path}` : "arguments", message })));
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

/** Refuses a decision that does not fit the approval, and gives it as it is to be recorded. */
export async function checkDecision(
  runtime: Runtime,
  run: RunRow,
  record: ApprovalRecord,
  decision: Decision,
): Promise<Decision> {
  const { kind } = record.approval;
  if (!ALLOWED[kind].includes(decision.decision)) {
    throw invalid({ path: "decision", message: `an approval of kind ${kind} takes ${ALLOWED[kind].join(", ")}` });
  }
  if (decision.decision !== "edit") return decision;
  if (kind === "tool_call") {
    if (!decision.arguments) throw invalid({ path: "arguments", message: "is needed to edit a tool call" });
    checkArguments(record, decision.arguments);
    return decision;
  }
  if (decision.value === undefined)
    throw invalid({ path: "value", message: `is needed to edit an approval of kind ${kind}` });
  const value = await (kind === "node"
    ? checkedUpdate(runtime, run, record, decision.value)
    : checkedOutput(runtime, run, decision.value));
  return { ...decision, value };
}
