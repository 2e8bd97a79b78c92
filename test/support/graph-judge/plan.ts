import { pick, seededDice } from "../../../bench/chaos/dice.ts";

export const GATED_TOOL = "pay";
export const UNGATED_TOOL = "send";
export const READ_TOOL = "due";

const CLOCKS = ["iso", "seconds", "milliseconds", "text"] as const;
const STYLES = ["clock", "keyed", "wild", "wild"] as const;
const MAX_DEPTH = 3;
/** Once a graph has about this many actions, what is still open gets one call each. This keeps a run cheap. */
const ACTION_BUDGET = 3;

/** What an argument or a prompt holds that differs each time that it is built. */
type Noise = "none" | "random" | (typeof CLOCKS)[number];

/**
 * `clock`: only readings of the clock differ between tries. `keyed`: anything may differ, and each call has a
 * `call_key`. `wild`: anything may differ, and few calls have a key.
 */
type Style = (typeof STYLES)[number];

export interface Call {
  site: string;
  tool: string;
  noise: Noise;
  keyed: boolean;
}

/** A node, a task or an entrypoint. */
export interface Unit {
  site: string;
  retries: boolean;
  steps: Step[];
}

export interface Graph {
  site: string;
  checkpoints: boolean;
  /** Whether the nodes all start at once, and not one after another. */
  fansOut: boolean;
  nodes: (Unit | { site: string; retries: boolean; graph: Graph })[];
}

export type Step =
  | { kind: "call"; call: Call }
  | { kind: "together"; calls: Call[] }
  /** The call is skipped once the store says that it was made. */
  | { kind: "once"; call: Call }
  | { kind: "remember" | "fail"; site: string }
  | { kind: "loop"; read: Call; changes: boolean; steps: Step[] }
  | { kind: "chains"; chains: Step[][] }
  | { kind: "model"; site: string; noise: Noise; tools: string[]; keyed: boolean; improvises: boolean }
  | { kind: "task"; task: Unit }
  | { kind: "subgraph"; graph: Graph; named: boolean };

export interface Plan {
  style: Style;
  root: Graph | Unit;
  /** Whether tasks or subgraphs can start in another order in a later try. LangGraph then swaps their results. */
  reordersTasks: boolean;
}

interface Place {
  depth: number;
  /** Whether a retry policy here or above would catch an error. */
  isRetried: boolean;
  /** Whether what starts here can start at another position in a later try. */
  shifts: boolean;
}

/** The same seed and number always give the same plan. */
export function planOf(seed: number, number: number): Plan {
  const dice = seededDice(seed);
  let [rolls, sites, actions, hasLoop, reordersTasks] = [0, 0, 0, false, false];
  const roll = () => dice("plan", number, rolls++);
  const chance = (share: number) => roll() < share;
  const some = <Item>(least: number, most: number, make: () => Item) =>
    Array.from({ length: least + Math.floor(roll() * (most - least + 1)) }, make);
  const upTo = <Item>(most: number, make: () => Item) => {
    const items = [make()];
    while (items.length < most && actions < ACTION_BUDGET && chance(0.6)) items.push(make());
    return items;
  };
  const site = (letter: string) => `${letter}${++sites}`;
  const style = pick(STYLES, roll());
  const varies = style !== "clock";
  const mayReorderTasks = chance(0.5);

  const noise = (): Noise => (varies && chance(0.3) ? "random" : chance(0.6) ? pick(CLOCKS, roll()) : "none");
  const keyed = () => style === "keyed" || (style === "wild" && chance(0.1));
  const call = (tool = action()): Call => ({ site: site("c"), tool, noise: noise(), keyed: keyed() });
  function action() {
    actions += 1;
    return chance(0.3) ? GATED_TOOL : UNGATED_TOOL;
  }

  function step(place: Place): Step {
    const below = { ...place, depth: place.depth + 1 };
    const kinds: Step["kind"][] = ["call", "call"];
    if (actions < ACTION_BUDGET) kinds.push("together", "model", varies ? "once" : "remember");
    if (actions < ACTION_BUDGET && place.depth < MAX_DEPTH) {
      if (!hasLoop) kinds.push("loop", "loop", "loop");
      if (varies) kinds.push("chains", "chains");
      if (!place.shifts || mayReorderTasks) kinds.push("task", "task", "subgraph", "subgraph");
    }
    const kind = pick(kinds, roll());
    if (kind === "task" || kind === "subgraph") reordersTasks ||= place.shifts;
    switch (kind) {
      case "call":
      case "once":
        return { kind, call: call() };
      case "together":
        return { kind, calls: some(2, 3, () => call()) };
      case "remember":
      case "fail":
        return { kind, site: site("s") };
      case "model": {
        const improvises = varies && chance(0.5);
        return { kind, site: site("m"), noise: noise(), tools: some(1, 2, action), keyed: keyed(), improvises };
      }
      case "loop": {
        hasLoop = true;
        actions += 1;
        const changes = varies && chance(0.7);
        const body = steps({ ...below, shifts: place.shifts || changes }, 1);
        return { kind, read: call(READ_TOOL), changes, steps: body };
      }
      case "chains":
        return { kind, chains: some(2, 2, () => steps({ ...below, shifts: true }, 2)) };
      case "task":
        // In LangGraph a task's last error ends the graph, whatever retry policy its caller has.
        return { kind, task: unit("t", { ...below, isRetried: false }) };
      case "subgraph":
        return { kind, graph: graph(below), named: chance(0.4) };
    }
  }

  function steps(place: Place, most: number): Step[] {
    return upTo(most, (): Step[] => {
      const next = step(place);
      return place.isRetried && chance(0.45) ? [next, { kind: "fail", site: site("f") }] : [next];
    }).flat();
  }

  function unit(letter: string, { depth, isRetried }: Place, retries = chance(0.5)): Unit {
    const place = { depth, isRetried: isRetried || retries, shifts: false };
    return { site: site(letter), retries, steps: steps(place, depth === 0 ? 3 : 2) };
  }

  function graph(place: Place): Graph {
    const nodes = upTo(2, () => {
      if (place.depth >= MAX_DEPTH || !chance(0.2)) return unit("n", place);
      const retries = chance(0.5);
      const inner = graph({ ...place, depth: place.depth + 1, isRetried: place.isRetried || retries });
      return { site: site("n"), retries, graph: inner };
    });
    return { site: site("g"), checkpoints: place.depth === 0 || chance(0.65), fansOut: varies && chance(0.3), nodes };
  }

  const top = { depth: 0, isRetried: false, shifts: false };
  const root = chance(0.25) ? unit("e", top, false) : graph(top);
  return { style, root, reordersTasks };
}
