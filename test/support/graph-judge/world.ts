import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Dice, pick } from "../../../bench/chaos/dice.ts";
import { httpTool, iterativeAgent } from "../deployment.ts";
import type { ModelScript } from "../model-server.ts";
import type { ToolHandler } from "../tool-server.ts";
import { type Arrival, arrivalsIn, type Evidence } from "./evidence.ts";
import { GATED_TOOL, READ_TOOL, UNGATED_TOOL } from "./plan.ts";

export const TOOLS = [GATED_TOOL, UNGATED_TOOL, READ_TOOL];

const LISTS = [["B"], ["A", "B"], ["B", "A"], ["B", "C"], ["A"], ["C", "A", "B"]];
const MAX_DELAY_MS = 15;
/** The share of actions that take effect and are then answered with a 500. */
const CUT_OFF_SHARE = 0.03;
const OUT_OF_REACH = 10_000;
const LIMITS = ["max_steps", "max_graph_steps", "max_tool_calls", "max_repeats", "max_denials"];

/** An agent for each name, whose graph is the file `<name>.mjs`. */
export function registryOf(names: string[]) {
  const limits = Object.fromEntries(LIMITS.map((limit) => [limit, OUT_OF_REACH]));
  return {
    tools: {
      [GATED_TOOL]: httpTool(GATED_TOOL, { approval: "always" }),
      [UNGATED_TOOL]: httpTool(UNGATED_TOOL),
      [READ_TOOL]: httpTool(READ_TOOL, { effect: "read" }),
    },
    agents: Object.fromEntries(names.map((name) => [name, iterativeAgent(TOOLS, { graph: `./${name}.mjs`, limits })])),
  };
}

/** Tools that answer with the request's arguments, and add each request to the history of its run. */
export function echoingTools(historyOf: (run: string) => Evidence["history"], dice: Dice): ToolHandler {
  let receipts = 0;
  return async ({ path, body }) => {
    const history = historyOf(body.id.split("/")[0]);
    const before = arrivalsIn(history).filter((earlier) => earlier.arguments.id === body.id).length;
    const arrival: Arrival = { tool: path.slice(1), arguments: body, receipt: ++receipts };
    const isRead = arrival.tool === READ_TOOL;
    if (isRead) arrival.items = pick(LISTS, dice("list", body.id, body.changes ? before : 0));
    history.push(arrival);
    await sleep(dice("delay", body.id, before) * MAX_DELAY_MS);
    return !isRead && dice("cut off", body.id, before) < CUT_OFF_SHARE ? { status: 500 } : { body: arrival };
  };
}

/** Asks for the tools that the prompt lists. One that improvises gives other arguments and another order each time. */
export const obedientModel: ModelScript = ({ input }) => {
  const { id, tools, improvises }: { id: string; tools: string[]; improvises: boolean } = JSON.parse(input);
  const calls = tools.map((name, index) => ({
    name,
    arguments: { id: `${id}.${index}`, noise: improvises ? randomUUID() : undefined },
  }));
  return { calls: improvises && Math.random() < 0.5 ? calls.reverse() : calls };
};
