import { type ASTNode, Environment } from "@marcbachmann/cel-js";

const parser = new Environment({ unlistedVariablesAreDyn: true, enableOptionalTypes: true });

function isNode(value: unknown): value is ASTNode {
  return typeof value === "object" && value !== null && "op" in value;
}

/** Gives the path if the node is nothing but the variable and some of its fields. */
function pathOf(node: ASTNode, variable: string): string[] | undefined {
  if (node.op === "id") return node.args === variable ? [] : undefined;
  if (node.op !== "." && node.op !== ".?" && node.op !== "[]" && node.op !== "[?]") return undefined;
  const [owner, member] = node.args;
  const key = isNode(member) ? member.op === "value" && member.args : member;
  const above = pathOf(owner, variable);
  return above && typeof key === "string" ? [...above, key] : undefined;
}

function pathsIn(part: unknown, variable: string): string[][] {
  if (Array.isArray(part)) return part.flatMap((child) => pathsIn(child, variable));
  if (!isNode(part)) return [];
  const path = pathOf(part, variable);
  return path ? [path] : pathsIn(part.args, variable);
}

/** The parts of a variable that an expression reads. An empty path is all of it. Broken CEL reads nothing. */
export function pathsRead(source: string, variable: string): string[][] {
  try {
    return pathsIn(parser.parse(source).ast, variable);
  } catch {
    return [];
  }
}
