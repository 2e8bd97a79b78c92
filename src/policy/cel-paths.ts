import { type ASTNode, Environment } from "@marcbachmann/cel-js";

const parser = new Environment({ unlistedVariablesAreDyn: true, enableOptionalTypes: true });

export function isNode(value: unknown): value is ASTNode {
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

/** This is undefined for CEL that does not parse, which the registry reports by other means. */
export function syntaxOf(source: string): ASTNode | undefined {
  try {
    return parser.parse(source).ast;
  } catch {
    return undefined;
  }
}

/** The parts of a variable that an expression reads. An empty path is all of it. */
export function pathsRead(source: string, variable: string): string[][] {
  return pathsIn(syntaxOf(source), variable);
}
