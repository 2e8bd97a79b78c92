import { cp, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Plan, planOf } from "../../test/support/graph-judge/plan.ts";
import { sourceOf } from "../../test/support/graph-judge/source.ts";
import { registryOf } from "../../test/support/graph-judge/world.ts";
import { inBench } from "../support/processes.ts";

const GRAPHS = 16;

/** The last release can load this much. */
export const RELEASED_REGISTRY = inBench("chaos/registry");

/** Fills the folder with the released registry, its additions and random graph files, and gives each graph's plan. */
export async function writeCurrentRegistry(folder: string, seed: number): Promise<Map<string, Plan>> {
  const graphs = new Map(Array.from({ length: GRAPHS }, (_, number) => [`graph-${number}`, planOf(seed, number)]));
  await cp(RELEASED_REGISTRY, folder, { recursive: true });
  await cp(inBench("chaos/additions.yaml"), join(folder, "additions.yaml"));
  await writeFile(join(folder, "graphs.yaml"), JSON.stringify({ agents: registryOf([...graphs.keys()]).agents }));
  for (const [name, plan] of graphs) await writeFile(join(folder, `${name}.mjs`), sourceOf(plan));
  return graphs;
}
