/** @import { Approval, ApprovalKind, Decision, JsonObject } from "../types.d.ts" */
import { isObject } from "../api/json.js";
import { inWords, sentence } from "../ui/format.js";

/** @typedef {{ decision: Decision["decision"], name: string, verb: string, meaning: string, field?: string }} Choice */

/**
 * What each kind of approval asks, and what each answer to it does.
 * @type {Record<ApprovalKind, { name: string, subject: string, choices: Choice[] }>}
 */
const KINDS = {
  unreadable: { name: "Cannot be read", subject: "What is asked", choices: [] },
  tool_call: {
    name: "Tool call",
    subject: "Arguments",
    choices: [
      {
        decision: "approve",
        name: "Approve",
        verb: "Approve the call",
        meaning: "Runs once, with exactly these arguments.",
      },
      {
        decision: "edit",
        name: "Edit",
        verb: "Approve with changes",
        meaning: "Runs once with your arguments, if the rules allow them.",
        field: "Edited arguments",
      },
      {
        decision: "reject",
        name: "Reject",
        verb: "Reject the call",
        meaning: "Does not run. The model reads your comment and goes on.",
      },
    ],
  },
  unknown_outcome: {
    name: "Unknown outcome",
    subject: "Arguments that were sent",
    choices: [
      {
        decision: "resolve",
        name: "It did happen",
        verb: "Record the result",
        meaning: "Nothing is sent. The model gets the result that you give.",
        field: "Result to give the model",
      },
      {
        decision: "approve",
        name: "Send it again",
        verb: "Send the call again",
        meaning: "If the first one did take effect, it may happen twice.",
      },
      {
        decision: "reject",
        name: "Leave it unknown",
        verb: "Go on without knowing",
        meaning: "Nothing is sent. The model is told that the outcome is unknown.",
      },
    ],
  },
  possible_repeat: {
    name: "Possible repeat",
    subject: "Arguments of this call",
    choices: [
      {
        decision: "resolve",
        name: "It is the same call",
        verb: "Treat it as the earlier call",
        meaning: "Nothing new is sent. The run goes on with the earlier call and its result.",
      },
      {
        decision: "approve",
        name: "It is a new call",
        verb: "Treat it as a new call",
        meaning: "It is sent as well as the earlier one, if the usual rules allow it.",
      },
      {
        decision: "reject",
        name: "Do not send it",
        verb: "Reject the call",
        meaning: "Nothing is sent, and the run is told so.",
      },
    ],
  },
  after_crash: {
    name: "Run again after a crash",
    subject: "",
    choices: [
      {
        decision: "approve",
        name: "Run it again",
        verb: "Run it again",
        meaning: "The run goes on. If its own code was the cause, more replicas will die.",
      },
      {
        decision: "reject",
        name: "End it",
        verb: "End the run",
        meaning: "Its code is not run again, and the run fails.",
      },
    ],
  },
  node: {
    name: "Graph step",
    subject: "",
    choices: [
      { decision: "approve", name: "Approve", verb: "Run the step", meaning: "The graph goes on into this node." },
      {
        decision: "edit",
        name: "Edit",
        verb: "Update and run the step",
        meaning: "Your update is put into the state first.",
        field: "State update",
      },
      {
        decision: "reject",
        name: "Reject",
        verb: "Reject the step",
        meaning: "The step does not run, and the run fails.",
      },
    ],
  },
  output: {
    name: "Final answer",
    subject: "The answer",
    choices: [
      { decision: "approve", name: "Approve", verb: "Release the answer", meaning: "The caller gets this answer." },
      {
        decision: "edit",
        name: "Edit",
        verb: "Release your version",
        meaning: "The caller gets your version instead.",
        field: "Edited answer",
      },
      {
        decision: "reject",
        name: "Reject",
        verb: "Reject the answer",
        meaning: "The caller gets no answer, and the run fails.",
      },
    ],
  },
  input: {
    name: "Question",
    subject: "The graph asks",
    choices: [
      {
        decision: "resolve",
        name: "Answer",
        verb: "Send the answer",
        meaning: "The graph goes on with your answer.",
        field: "Your answer",
      },
      { decision: "reject", name: "Refuse", verb: "Cancel the run", meaning: "The run is cancelled." },
    ],
  },
};

/** @type {Choice[]} */
const MIDDLEWARE_CHOICES = [
  {
    decision: "approve",
    name: "Approve",
    verb: "Approve",
    meaning: "The graph goes on with what is shown. The usual rules still apply.",
  },
  {
    decision: "edit",
    name: "Edit",
    verb: "Approve with changes",
    meaning: "The graph goes on with your arguments. The usual rules still apply.",
    field: "Edited arguments",
  },
];

/**
 * A kind from a later release is shown, and offers no decision whose meaning the console does not know.
 * @param {Approval} approval
 */
export const kindOf = ({ kind }) => KINDS[kind] ?? { name: inWords(kind), subject: "What is asked", choices: [] };

/**
 * The calls that LangChain's `humanInTheLoopMiddleware` asks about, if the question is one of its own.
 * @param {Approval} approval
 * @returns {{ name: string, args: JsonObject }[] | undefined}
 */
export function actionRequestsOf({ kind, value }) {
  const requests = kind === "input" && isObject(value) && value.actionRequests;
  if (!Array.isArray(requests) || requests.length === 0) return undefined;
  const actions = requests.flatMap((request) =>
    isObject(request) && typeof request.name === "string" && isObject(request.args)
      ? { name: request.name, args: request.args }
      : [],
  );
  return actions.length === requests.length ? actions : undefined;
}

/** @param {Approval} approval */
export function choicesOf(approval) {
  const own = kindOf(approval).choices;
  const actions = actionRequestsOf(approval);
  if (!actions) return own;
  const configs = isObject(approval.value) && approval.value.reviewConfigs;
  /** @param {string} decision @param {string} name */
  const isAllowed = (decision, name) =>
    Array.isArray(configs) &&
    configs
      .filter(isObject)
      .some(
        ({ actionName, allowedDecisions: allowed }) =>
          actionName === name && Array.isArray(allowed) && allowed.includes(decision),
      );
  const offered = MIDDLEWARE_CHOICES.filter(
    ({ decision }) =>
      (decision !== "edit" || actions.length === 1) && actions.every(({ name }) => isAllowed(decision, name)),
  );
  return [...offered, ...own];
}

/** @param {Approval} approval */
export function titleOf(approval) {
  const asked = actionRequestsOf(approval)?.map(({ name }) => name);
  return asked?.join(", ") ?? approval.tool ?? approval.node ?? kindOf(approval).name;
}

/**
 * Two kinds' stored reasons are written for a client that shows nothing else, and name the API's decisions or
 * LangChain's nodes. An approval from an earlier release has only its `reason`.
 * @param {Approval} approval
 */
export function reasonsOf(approval) {
  const { kind, reasons, reason } = approval;
  if (kind === "possible_repeat") return ["A step is running again, and this call may repeat one that it made before."];
  if (actionRequestsOf(approval)) return ["The graph asks a person before it calls this tool."];
  return (reasons?.length ? reasons.map(({ message }) => message) : [reason]).map(sentence);
}
