import type { Dice } from "../../../bench/chaos/dice.ts";
import { type Answer, arrivalsIn, type Evidence, type Question } from "./evidence.ts";
import { GATED_TOOL } from "./plan.ts";

const REJECTED_SHARE = 0.12;

/** Answers as a person does who can look at the tool's own records, and who never changes their mind on an action. */
export function answerTruthfully(question: Question, history: Evidence["history"], dice: Dice): Answer {
  // Only the bench kills replicas. This question is about no call, so it has no arguments.
  if (question.kind === "after_crash") return { question: { ...question, arguments: { id: "" } }, decision: "approve" };
  const { id } = question.arguments;
  const arrival = arrivalsIn(history).find((arrived) => arrived.arguments.id === id);
  const isUnwanted = question.tool === GATED_TOOL && dice("unwanted", id) < REJECTED_SHARE;
  if (question.kind === "unknown_outcome") {
    return arrival ? { question, decision: "resolve", value: arrival } : { question, decision: "approve" };
  }
  if (question.kind === "possible_repeat") {
    const same = question.earlier?.filter((call) => call.arguments.id === id) ?? [];
    const earlier = same.find((call) => arrival && call.arguments.noise === arrival.arguments.noise) ?? same[0];
    if (earlier) return { question, decision: "resolve", value: earlier.call_id };
    return { question, decision: isUnwanted && dice("rejected early", id) < 0.5 ? "reject" : "approve" };
  }
  return { question, decision: isUnwanted ? "reject" : "approve" };
}
