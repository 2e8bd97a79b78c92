/** @import { Envelope } from "../types.d.ts" */

/** @type {Map<string | undefined, string>} */
const LIMITS = new Map([
  ["max_steps", "The agent asked its model as often as it is allowed to."],
  ["max_graph_steps", "The graph took as many steps as it is allowed to."],
  ["max_branches", "The graph started more branches at once than it is allowed to."],
  ["max_tool_calls", "The agent made as many tool calls as it is allowed to."],
  ["max_repeats", "The agent kept making the same call."],
  ["max_denials", "Too many of the agent's calls were refused or rejected."],
  ["max_tokens", "The run used all the tokens that it is allowed."],
  ["max_cost_usd", "The run reached its cost limit, or its cost could not be told."],
  ["timeout_ms", "The run took longer than it is allowed to."],
]);

/** @type {Map<string | undefined, string>} */
const FAILURES = new Map([
  ["limit_exceeded", "The run reached one of its limits."],
  ["budget_exceeded", "A budget that covers this agent is spent, or its cost could not be told."],
  ["loop_detected", "The agent kept making the same call."],
  ["tool_unauthorized", "The agent asked for a tool that it may not use."],
  ["ungoverned_call", "The graph tried to call a model, a tool or an address outside the runtime's control."],
  ["model_unavailable", "The model could not be reached, or refused the request."],
  ["model_invalid_reply", "The model's reply could not be used."],
  ["context_overflow", "The conversation is too long for the model."],
  ["output_invalid", "The answer did not have the form that is required."],
  ["output_rejected", "The answer was not approved."],
  ["node_rejected", "A step was not approved."],
  ["no_quorum", "Too few of the voting agents agreed."],
  ["not_converged", "The answer was still not accepted after the last revision."],
  ["graph_error", "The agent's own code failed."],
  ["graph_invalid", "The agent's graph cannot be run as it is written."],
  ["agent_version_changed", "The agent's graph was changed while the run waited."],
  ["recovery_exhausted", "The run was interrupted too many times."],
]);

/**
 * A failure for a reader who has not seen the registry. The service's own message is for the one who mends it.
 * @param {{ code: string, limit?: string } | NonNullable<Envelope["failure"]>} failure
 */
export const failureInWords = ({ code, limit }) => LIMITS.get(limit) ?? FAILURES.get(code) ?? "The run failed.";
