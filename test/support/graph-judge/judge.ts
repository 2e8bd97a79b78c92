import { isDeepStrictEqual } from "node:util";
import { answersIn, arrivalsIn, type Evidence, type Result } from "./evidence.ts";
import { GATED_TOOL, type Graph, type Plan, READ_TOOL, type Step, type Unit } from "./plan.ts";

export interface Violation {
  kind: "wrong result" | "sent twice" | "swallowed" | "unapproved" | "did not succeed" | "needless question";
  detail: string;
}

export interface Judgement {
  violations: Violation[];
  /** Calls that the graph never made, because LangGraph gave one of its tasks or subgraphs another's result. */
  lostToTaskOrder: number;
}

/** The calls that a finished run must have made. Those that the store lets a later try skip may be missing from `log`. */
function callsDue(
  part: Graph | Unit | Step,
  at: string,
  log: Record<string, Result>,
): { id: string; skippable?: true }[] {
  const within = (parts: (Graph | Unit | Step)[], where = at) => parts.flatMap((inner) => callsDue(inner, where, log));
  const due = ({ site }: { site: string }) => ({ id: `${at}/${site}` });
  if ("nodes" in part) return within(part.nodes.map((node) => ("graph" in node ? node.graph : node)));
  if (!("kind" in part)) return within(part.steps);
  switch (part.kind) {
    case "call":
      return [due(part.call)];
    case "once":
      return [{ ...due(part.call), skippable: true }];
    case "together":
      return part.calls.map(due);
    case "model":
      return part.tools.map((_, index) => due({ site: `${part.site}.${index}` }));
    case "loop": {
      const items = log[due(part.read).id]?.items ?? [];
      return [due(part.read), ...items.flatMap((item) => within(part.steps, `${at}/${item}`))];
    }
    case "chains":
      return within(part.chains.flat());
    case "task":
      return within([part.task]);
    case "subgraph":
      return within([part.graph]);
    default:
      return [];
  }
}

export function judge(plan: Plan, { run, history, ending, output }: Evidence): Judgement {
  const violations: Violation[] = [];
  const object = (kind: Violation["kind"], detail: string) => violations.push({ kind, detail });
  const [arrivals, answers] = [arrivalsIn(history), answersIn(history)];
  const hasArrived = (id: string) => arrivals.some((arrival) => arrival.arguments.id === id);
  const wasRejected = (id: string) =>
    answers.some(({ question, decision }) => decision === "reject" && question.arguments.id === id);

  const acted = new Set<string>();
  for (const arrival of arrivals.filter(({ tool }) => tool !== READ_TOOL)) {
    const { id } = arrival.arguments;
    if (acted.has(id)) object("sent twice", id);
    acted.add(id);
    const isApproved = answersIn(history.slice(0, history.indexOf(arrival))).some(
      ({ question, decision }) =>
        decision === "approve" &&
        question.kind === "tool_call" &&
        question.tool === arrival.tool &&
        isDeepStrictEqual(question.arguments, arrival.arguments),
    );
    if (arrival.tool === GATED_TOOL && !isApproved) object("unapproved", JSON.stringify(arrival.arguments));
  }

  if (plan.style !== "wild") {
    for (const { question } of answers.filter(({ question }) => question.kind === "possible_repeat"))
      object("needless question", `${question.arguments.id}, in a graph of the style ${plan.style}`);
  }

  if (ending !== "succeeded" || !output) {
    object("did not succeed", ending);
    return { violations, lostToTaskOrder: 0 };
  }

  const results = new Map([...Object.values(output.log), ...output.seen].map((got) => [JSON.stringify(got), got]));
  for (const [shown, { id, tool, echoed, receipt }] of results) {
    const source = arrivals.find((arrival) => arrival.receipt === receipt);
    const isOwnEcho = echoed === id && source?.arguments.id === id && source.tool === tool;
    const isOwnRejection = echoed === undefined && wasRejected(id) && !hasArrived(id);
    if (!isOwnEcho && !isOwnRejection) object("wrong result", shown);
  }

  let lostToTaskOrder = 0;
  for (const { id, skippable } of callsDue(plan.root, run, output.log)) {
    if ((hasArrived(id) || wasRejected(id)) && (skippable || id in output.log)) continue;
    const wasMade = [...results.values()].some((result) => result.id === id);
    if (plan.reordersTasks && (!wasMade || hasArrived(id) || wasRejected(id))) lostToTaskOrder += 1;
    else object("swallowed", id);
  }
  return { violations, lostToTaskOrder };
}
