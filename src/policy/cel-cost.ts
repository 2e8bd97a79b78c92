import type { ASTNode } from "@marcbachmann/cel-js";
import { isNode } from "./cel-paths.ts";
import { worstCaseOf } from "./pattern-cost.ts";

const LOOPS = new Set(["all", "exists", "exists_one", "map", "filter"]);

function callsIn(part: unknown): Extract<ASTNode, { op: "rcall" }>["args"][] {
  if (Array.isArray(part)) return part.flatMap(callsIn);
  if (!isNode(part)) return [];
  return [...(part.op === "rcall" ? [part.args] : []), ...callsIn(part.args)];
}

function worstCaseOfMatch(pattern: ASTNode | undefined): (length: number) => number {
  try {
    if (pattern?.op === "value" && typeof pattern.args === "string") return worstCaseOf(new RegExp(pattern.args));
  } catch {
    // Evaluating the expression reports the pattern.
  }
  return () => Number.POSITIVE_INFINITY;
}

/** Gives a bound on an expression's steps over data of some size, or undefined if they are in step with that size. */
export function worstCaseOfCel(syntax: ASTNode): ((size: number) => number) | undefined {
  const calls = callsIn(syntax);
  const loops = calls.filter(([name]) => LOOPS.has(name)).length;
  const matches = calls.filter(([name]) => name === "matches").map(([, , [pattern]]) => worstCaseOfMatch(pattern));
  if (loops === 0 && matches.length === 0) return undefined;
  // Each loop is taken to be inside the one before, and the innermost to read all the data each time round.
  return (size) => size ** loops * matches.reduce((steps, worstCase) => steps + worstCase(size), size);
}
