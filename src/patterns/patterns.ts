import type { Pattern } from "../contract/vocabulary.ts";
import type { PatternGraph } from "../langgraph/graphs.ts";
import { consensus } from "./consensus.ts";
import { hierarchical } from "./hierarchical.ts";
import { iterative } from "./iterative.ts";
import { reflectAndRevise } from "./reflect-and-revise.ts";

export const PATTERN_GRAPHS = {
  iterative,
  "reflect-and-revise": reflectAndRevise,
  consensus,
  hierarchical,
} as unknown as Record<Pattern, PatternGraph>;
