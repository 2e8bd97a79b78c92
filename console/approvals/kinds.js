/** @import { Approval, ApprovalKind, Decision } from "../types.d.ts" */

/** @typedef {{ decision: Decision["decision"], name: string, verb: string, meaning: string, field?: string }} Choice */

/**
 * What each kind of approval asks, and what each answer to it does.
 * @type {Record<ApprovalKind, { name: string, subject: string, choices: Choice[] }>}
 */
export const KINDS = {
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
        meaning: "Runs once, with your arguments instead.",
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
      { decision: "reject", name: "Reject", verb: "Reject the step", meaning: "The run fails with node_rejected." },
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
      { decision: "reject", name: "Reject", verb: "Reject the answer", meaning: "The run fails with output_rejected." },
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

/** @param {Approval} approval */
export const titleOf = ({ tool, node, kind }) => tool ?? node ?? KINDS[kind].name;
