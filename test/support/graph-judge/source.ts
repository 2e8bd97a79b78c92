import type { Call, Graph, Plan, Step, Unit } from "./plan.ts";

// In a graph file, `at` is the run's id followed by the items of the loops around, and an action's `id` is `at` and
// its site. `log` maps each id to what its call returned. `seen` also has what tries that were abandoned got.
const PRELUDE = `import { randomUUID } from "node:crypto";
import { Annotation, entrypoint, START, StateGraph, task } from "@langchain/langgraph";
const log = Annotation({ reducer: (log, more) => ({ ...log, ...more }), default: () => ({}) });
const State = Annotation.Root({ at: Annotation({ reducer: (_, at) => at }), log });
const retry = { maxAttempts: 100, initialInterval: 1, backoffFactor: 1, jitter: false, logWarning: false };
const noise = {
  none: () => undefined,
  random: () => randomUUID(),
  iso: () => new Date().toISOString(),
  seconds: () => Math.floor(Date.now() / 1000),
  milliseconds: () => Date.now(),
  text: () => "Sent at " + new Date().toISOString() + ", by the graph.",
};
const [failed, seen] = [new Set(), []];
const failOnce = (id) => { if (!failed.has(id) && failed.add(id)) throw new Error("planned failure at " + id); };
const dawdle = () => new Promise((resolve) => setTimeout(resolve, Math.random() * 20));
function note(log, id, tool, text) {
  const { arguments: echoed, receipt, items } = text.startsWith("{") ? JSON.parse(text) : {};
  seen.push((log[id] = echoed ? { id, tool, echoed: echoed.id, receipt, items } : { id, tool, text }));
  return items;
}
export const toInput = (at) => ({ at });
export const toOutput = ({ at, log }) => ({ log, seen: seen.filter(({ id }) => id.startsWith(at + "/")) });
export default ({ model, tools, store }) => {
  const invoke = (name, input, key) =>
    tools.find((tool) => tool.name === name).invoke(input, key ? { metadata: { call_key: key } } : undefined);
  const call = async (log, name, args, keyed) => note(log, args.id, name, await invoke(name, args, keyed && args.id));
  async function ask(log, request, keyed) {
    for (const asked of (await model.bindTools(tools).invoke(JSON.stringify(request))).tool_calls)
      note(log, asked.args.id, asked.name, (await invoke(asked.name, asked, keyed && asked.args.id)).text);
  }`;

const indent = (lines: string[]) => lines.map((line) => `  ${line}`);
const idAt = (site: string) => `at + "/${site}"`;

function callOf({ site, tool, noise, keyed }: Call, more = ""): string {
  return `call(log, "${tool}", { id: ${idAt(site)}, noise: noise.${noise}()${more} }, ${keyed})`;
}

/** The graph file that carries out the plan. */
export function sourceOf({ root }: Plan): string {
  const declarations: string[] = [];

  /** Adds to `named` the subgraphs that the node around should name in its options. */
  function linesOf(step: Step, named: string[]): string[] {
    const block = (steps: Step[]) => indent(steps.flatMap((inner) => linesOf(inner, named)));
    switch (step.kind) {
      case "call":
        return [`await ${callOf(step.call)};`];
      case "together":
        return ["await Promise.all([", ...indent(step.calls.map((call) => `${callOf(call)},`)), "]);"];
      case "once":
        return [
          `if (!(await store.get(["made"], ${idAt(step.call.site)}))) await ${callOf(step.call)};`,
          `await store.put(["made"], ${idAt(step.call.site)}, { made: true });`,
        ];
      case "remember":
        return [`await store.put(["notes"], ${idAt(step.site)}, { time: Date.now() });`];
      case "fail":
        return [`failOnce(${idAt(step.site)});`];
      case "loop": {
        const { site } = step.read;
        const read = callOf(step.read, `, changes: ${step.changes}`);
        return [`const ${site} = (await ${read}).map((item) => at + "/" + item);`, `for (const at of ${site}) {`]
          .concat(block(step.steps))
          .concat("}");
      }
      case "chains": {
        const chains = step.chains.flatMap((chain) => ["dawdle().then(async () => {", ...block(chain), "}),"]);
        return ["await Promise.all([", ...indent(chains), "]);"];
      }
      case "model": {
        const { site, tools, noise, improvises, keyed } = step;
        const request = `id: ${idAt(site)}, tools: ${JSON.stringify(tools)}, improvises: ${improvises}`;
        return [`await ask(log, { ${request}, noise: noise.${noise}() }, ${keyed});`];
      }
      case "task": {
        const { site, retries } = step.task;
        const options = `{ name: "${site}"${retries ? ", retry" : ""} }`;
        const body = bodyOf(step.task, [], "log");
        declarations.push(`const ${site} = task(${options}, async (at) => {`, ...body, "});");
        return [`Object.assign(log, await ${site}(at));`];
      }
      case "subgraph":
        if (step.named) named.push(step.graph.site);
        return [`Object.assign(log, (await ${declare(step.graph)}.invoke({ at })).log);`];
    }
  }

  function bodyOf({ steps }: Unit, named: string[], result: string): string[] {
    return indent(["const log = {};", ...steps.flatMap((step) => linesOf(step, named)), `return ${result};`]);
  }

  function declare({ site, nodes, fansOut, checkpoints }: Graph): string {
    const parts = nodes.flatMap((node, index) => {
      const named: string[] = [];
      const work =
        "graph" in node ? [declare(node.graph)] : ["async ({ at }) => {", ...bodyOf(node, named, "{ log }"), "}"];
      const options = [node.retries && "retryPolicy: retry", named.length > 0 && `subgraphs: [${named.join(", ")}]`];
      const from = fansOut || index === 0 ? "START" : `"${nodes[index - 1]?.site}"`;
      const added = `.addNode("${node.site}", ${work.join("\n")}, { ${options.filter(Boolean).join(", ")} })`;
      return [...added.split("\n"), `.addEdge(${from}, "${node.site}")`];
    });
    const compile = `.compile(${checkpoints ? "" : "{ checkpointer: false }"});`;
    declarations.push(`const ${site} = new StateGraph(State)`, ...indent([...parts, compile]));
    return site;
  }

  const result =
    "nodes" in root
      ? [`return ${declare(root)};`]
      : [`return entrypoint("${root.site}", async ({ at }) => {`, ...bodyOf(root, [], "{ at, log }"), "});"];
  return [PRELUDE, ...indent([...declarations, ...result]), "};", ""].join("\n");
}
