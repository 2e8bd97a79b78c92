import type { Api } from "./api.ts";
import { iterativeAgent } from "./deployment.ts";

type Envelope = Awaited<ReturnType<Api["rested"]>>;

const MAX_DECISIONS = 20;

const PRELUDE = `
import { Annotation, Command, END, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph";
import { entrypoint, interrupt, task } from "@langchain/langgraph";
const State = Annotation.Root({
  input: Annotation(),
  log: Annotation({ reducer: (log, more) => log.concat(more), default: () => [] }),
});
/** A graph of these nodes in a row. Each is [name, work, options]. */
const row = (...nodes) => new StateGraph(State).addSequence(nodes).addEdge(START, nodes[0][0]);
export const toOutput = (state) => state.log ?? state;
`;

/** A graph file whose state has `input` and a list, `log`, which is its output. `body` is that of its factory. */
export function graphFile(body: string, top = ""): string {
  return `${PRELUDE}${top}
export default ({ model, tools, prompt, store }) => {
  const use = (name, args = {}) => tools.find((tool) => tool.name === name).invoke(args);
  const ask = async (text) => (await model.invoke(text)).text;
  ${body}
};`;
}

/** An agent for each graph file, named after it, with the files. */
export function graphAgents(tools: string[], sources: Record<string, string>) {
  const entries = Object.entries(sources);
  return {
    agents: Object.fromEntries(entries.map(([id]) => [id, iterativeAgent(tools, { graph: `./${id}.ts` })])),
    files: Object.fromEntries(entries.map(([id, source]) => [`${id}.ts`, source])),
  };
}

/** Approves whatever the run asks until it ends, answering each question with its own text in capitals. */
export async function approveAll(api: Api, paused: Envelope): Promise<Envelope> {
  let envelope = paused;
  for (let count = 0; envelope.status === "awaiting_approval" && count < MAX_DECISIONS; count += 1) {
    const [approval] = envelope.approvals;
    const answer = { decision: "resolve", value: String(approval.value).toUpperCase() };
    envelope = (await api.decide(approval, approval.kind === "input" ? answer : undefined)).body;
  }
  return envelope;
}
