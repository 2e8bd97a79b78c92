import { messageOf, RunFailure } from "../contract/errors.ts";
import { clip } from "../contract/wording.ts";
import { everythingMustBeLocal } from "../policy/modes.ts";
import { never } from "./flow.ts";
import type { AgentScope } from "./governed-run.ts";
import type { Task } from "./tasks.ts";
import { asUserCode, fetchInMode, type GraphCode, type UserCode } from "./user-code.ts";

/** A run names at most this many different calls that it did not govern. */
const MAX_NAMED = 50;
const MAX_QUOTED_LENGTH = 2000;

const WORDS = {
  model: { what: "called a model of its own,", hint: "Use the `model` that the graph is given." },
  tool: {
    what: "called a tool of its own,",
    hint: "Declare it as a `module` tool, or list it under `graph_tools` if it only steers the graph.",
  },
  fetch: { what: "fetched from", hint: "Declare an `http` or `module` tool for that." },
};

function refusesUngoverned({ run, id, definition }: AgentScope): boolean {
  return [definition, run.services.registry.agents.get(id)].some((agent) => agent?.ungoverned_calls === "refuse");
}

/** Notes something that a graph does without the gate, and says whether it may happen. If it may not, the run fails. */
export function allowUngoverned(scope: AgentScope, task: Task, kind: keyof typeof WORDS, name: string): boolean {
  const { run, id } = scope;
  const refused = refusesUngoverned(scope);
  // Code may outlive its run, whose log can then take nothing more.
  if (run.flow.isHalted) return !refused;
  const named = run.ledger.governance.filter(({ type }) => type === "agent.ungoverned");
  const isNew = named.length < MAX_NAMED && !named.some(({ data }) => data.kind === kind && data.name === name);
  const { what, hint } = WORDS[kind];
  if (isNew || refused) run.record("agent.ungoverned", { agent_id: id, kind, name, refused }, undefined, task);
  if (refused) {
    const failure = new RunFailure(
      "ungoverned_call",
      `The graph of ${id} would have ${what} ${name}, which ungoverned_calls refuses. ${hint}`,
    );
    run.flow.halt({ kind: "failure", failure });
  } else if (isNew) {
    run.warn("ungoverned_call", `The graph of ${id} ${what} ${name}, which was not checked or recorded. ${hint}`);
  }
  return !refused;
}

export function asGraphCode<Result>(graph: GraphCode, work: () => Result): Result {
  const { flow, recorder } = graph.scope.run;
  const onError = (error: unknown) => {
    const message = `The graph threw outside its promise: ${clip(messageOf(error), MAX_QUOTED_LENGTH)}`;
    const failure = error instanceof RunFailure ? error : new RunFailure("graph_error", message);
    if (!flow.isHalted) flow.halt({ kind: "failure", failure });
  };
  return asUserCode({ graph, fetch: graphFetch(graph), owner: { runId: recorder.run.id, onError } }, work);
}

/** A graph's `fetch`. Within one of its `graph_tools`, which are not for acting, it is always refused. */
function graphFetch({ scope, task, graphTool }: GraphCode): UserCode["fetch"] {
  const { run, id: agent_id } = scope;
  const { http } = run.services;
  const { mode } = run.recorder;
  const onBlocked = (host: string) => {
    if (!run.flow.isHalted) run.record("agent.egress.blocked", { agent_id, host, mode }, undefined, task);
  };
  return async (native, input, init) => {
    const address = input instanceof Request ? input.url : String(input);
    const url = URL.canParse(address) ? new URL(address) : undefined;
    if (!url || !/^https?:$/.test(url.protocol)) return native(input, init);
    const isBlocked = everythingMustBeLocal(mode) && !(await http.isLocal(url.href));
    if (isBlocked) onBlocked(url.hostname);
    if (graphTool !== undefined) {
      const message = `The graph tool ${graphTool} may not fetch from ${url.host}. Declare it as a \`module\` tool if it acts.`;
      if (!run.flow.isHalted) {
        run.record("agent.ungoverned", { agent_id, kind: "fetch", name: url.host, refused: true }, undefined, task);
        run.warn("ungoverned_call", message);
      }
      throw new TypeError(message);
    }
    if (isBlocked && !refusesUngoverned(scope))
      throw new TypeError(`${url.hostname} is not a local address, and the run is ${mode}.`);
    if (!allowUngoverned(scope, task, "fetch", url.host)) return never();
    return fetchInMode(http, { mode, onBlocked })(native, input, init);
  };
}
