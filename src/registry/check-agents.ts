import { messageOf } from "../contract/errors.ts";
import { MAX_ID_LENGTH } from "../contract/invocation.ts";
import { PATTERNS, type Pattern } from "../contract/vocabulary.ts";
import { type AgentDefinition, DELEGATE_PREFIX, MEMORY_TOOLS, subAgentsOf } from "../definitions/agent.ts";
import { isGraphTool } from "../policy/graph-tools.ts";
import { compilePattern } from "../policy/redaction.ts";
import { checkVouches, INVOCATION_VARIABLES } from "./check-rules.ts";
import { checkCel, checkReference, checkSchema, FUNCTION_NAME } from "./check-values.ts";
import type { Entry } from "./entry.ts";

export type DeclaredNames = Record<"models" | "tools" | "agents" | "approvers", ReadonlySet<string>>;

type AgentKey = keyof AgentDefinition;

const PATTERN_KEYS: Record<Pattern, { required: AgentKey[]; optional: AgentKey[] }> = {
  iterative: { required: [], optional: ["until"] },
  "reflect-and-revise": { required: ["generator", "critic"], optional: ["max_revisions"] },
  consensus: { required: ["voters"], optional: ["quorum"] },
  hierarchical: { required: ["workers"], optional: [] },
};

/** What can be told of an agent without the rest of the registry. */
export function checkAgent(entry: Entry, id: string, agent: AgentDefinition): void {
  if (id === "" || id.length > MAX_ID_LENGTH || /^\s|\s$|[\p{Cc}\p{Cs}]/u.test(id)) {
    entry.report(
      [],
      `must have an id of 1 to ${MAX_ID_LENGTH} characters, with no control character or space at an end`,
    );
  }
  checkPatternKeys(entry, agent);
  checkSchema(entry, "input_schema", agent.input_schema);
  checkSchema(entry, "output_schema", agent.output_schema);
  checkVouches(
    entry,
    agent.vouches,
    INVOCATION_VARIABLES.filter((name) => name !== "untrusted_input" && name !== "attachments"),
  );
  if (agent.until) checkCel(entry, ["until"], agent.until, ["output", "iteration"], ["bool"]);
  if (agent.voters && (agent.quorum ?? 0) > agent.voters.length) {
    entry.report(
      ["quorum"],
      `is ${agent.quorum}, more than the ${agent.voters.length} voters: lower it, or add voters`,
    );
  }
  if (typeof agent.prompt === "object" && agent.prompt.label && agent.prompt.version) {
    entry.report(["prompt"], "has both label and version: keep one of them");
  }
  for (const [index, worker] of (agent.workers ?? []).entries()) {
    if (FUNCTION_NAME.test(DELEGATE_PREFIX + worker)) continue;
    const rule = `up to ${64 - DELEGATE_PREFIX.length} letters, digits, _ and -`;
    entry.report(["workers", index], `cannot be part of a function's name (${DELEGATE_PREFIX}<id>): use ${rule}`);
  }
  for (const [index, pattern] of agent.redact.entries()) {
    try {
      compilePattern(pattern);
    } catch (error) {
      entry.report(["redact", index], `is not a valid regular expression: ${messageOf(error).split(": ").at(-1)}`);
    }
  }
}

function checkPatternKeys(entry: Entry, agent: AgentDefinition): void {
  const own = agent.graph ? undefined : agent.execution_pattern;
  for (const pattern of PATTERNS) {
    const { required, optional } = PATTERN_KEYS[pattern];
    if (pattern === own) {
      for (const key of required)
        if (agent[key] === undefined) entry.report([key], `is required by the ${own} pattern`);
      continue;
    }
    const cause = own
      ? `belongs to the ${pattern} pattern, not to ${own}`
      : "cannot go with graph, which has its own topology";
    for (const key of [...required, ...optional]) if (agent[key] !== undefined) entry.report([key], cause);
  }
  for (const key of ["graph_tools", "ungoverned_calls"] as const) {
    if (agent[key] !== undefined && !agent.graph) entry.report([key], "needs a graph file to apply to");
  }
  if (agent.graph_version && !agent.graph) entry.report(["graph_version"], "needs a graph file to be the version of");
}

export function checkAgentReferences(entry: Entry, agent: AgentDefinition, declared: DeclaredNames): void {
  const callsModel =
    agent.graph || agent.execution_pattern === "iterative" || agent.execution_pattern === "hierarchical";
  if (callsModel) checkReference(entry, ["model"], "model", agent.model, declared.models);
  const tools = new Set([...declared.tools, ...MEMORY_TOOLS]);
  for (const [index, pattern] of (agent.graph_tools ?? []).entries()) {
    const matched = [...tools].find((tool) => isGraphTool([pattern], tool));
    if (/^\*+$/.test(pattern)) {
      entry.report(
        ["graph_tools", index],
        "would let every tool run ungoverned: name each, or use a prefix such as transfer_to_*",
      );
    } else if (matched !== undefined) {
      entry.report(
        ["graph_tools", index],
        `matches ${matched}, which the runtime governs: make the pattern narrower, or rename that tool`,
      );
    }
  }
  for (const key of ["tools", "delegable"] as const) {
    for (const [index, tool] of agent.decision_scope[key].entries()) {
      checkReference(entry, ["decision_scope", key, index], "tool", tool, tools);
    }
  }
  for (const key of ["generator", "critic"] as const) {
    if (agent[key]) checkReference(entry, [key], "agent", agent[key], declared.agents);
  }
  for (const key of ["voters", "workers"] as const) {
    for (const [index, id] of (agent[key] ?? []).entries())
      checkReference(entry, [key, index], "agent", id, declared.agents);
  }
}

/** Each cycle as its ids, from the first round to the first again. */
export function findCycles(agents: ReadonlyMap<string, AgentDefinition>): string[][] {
  const cycles: string[][] = [];
  const finished = new Set<string>();
  const descend = (id: string, above: string[]): void => {
    const agent = agents.get(id);
    if (!agent || finished.has(id)) return;
    if (above.includes(id)) {
      cycles.push([...above.slice(above.indexOf(id)), id]);
      return;
    }
    for (const subAgent of subAgentsOf(agent)) descend(subAgent, [...above, id]);
    finished.add(id);
  };
  for (const id of agents.keys()) descend(id, []);
  return cycles;
}
