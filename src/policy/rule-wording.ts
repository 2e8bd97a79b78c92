import type { ASTNode } from "@marcbachmann/cel-js";
import { type Json, stringifyJson } from "../contract/json.ts";
import { clip } from "../contract/wording.ts";
import { syntaxOf } from "./cel-paths.ts";

const MAX_VALUE_LENGTH = 80;

const OPERATORS: Record<string, string> = {
  "&&": "and",
  "||": "or",
  ">": "is over",
  ">=": "is at least",
  "<": "is under",
  "<=": "is at most",
  "==": "is",
  "!=": "is not",
  in: "is one of",
  "+": "plus",
  "-": "minus",
  "*": "times",
  "/": "divided by",
};
const METHODS: Record<string, string> = {
  startsWith: "starts with",
  endsWith: "ends with",
  contains: "contains",
  matches: "matches",
};
const UNITS: [name: string, ms: number][] = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
  ["second", 1000],
];

/** An expression that has no plain wording. */
class TooIntricate extends Error {}

function operand(node: ASTNode, outerOperator: string): string {
  const isLogic = node.op === "&&" || node.op === "||";
  const isSum = (node.op === "+" || node.op === "-") && /^[-*/]$/.test(outerOperator);
  return (isLogic && node.op !== outerOperator) || isSum ? `(${wordsFor(node)})` : wordsFor(node);
}

function wordsFor(node: ASTNode): string {
  if (node.op === "value") return typeof node.args === "string" ? JSON.stringify(node.args) : String(node.args);
  if (node.op === "id") return node.args;
  if (node.op === "list") return node.args.map(wordsFor).join(", ");
  if (node.op === "-_") return `-${operand(node.args, "-")}`;
  if (node.op === "!_") return `it is not so that ${operand(node.args, "!")}`;
  if (node.op === ".") {
    const owner = wordsFor(node.args[0]);
    return owner === "args" ? node.args[1] : `${owner === "preview" ? "the preview" : owner}'s ${node.args[1]}`;
  }
  if (node.op === "call" && node.args[1][0]) {
    const [name, [subject]] = node.args;
    if (name === "size") return `the number of ${wordsFor(subject)}`;
    if (name === "has") return `${wordsFor(subject)} is given`;
    if (["int", "double", "string"].includes(name)) return wordsFor(subject);
  }
  if (node.op === "rcall") {
    const [name, subject, [argument]] = node.args;
    if (name === "size") return `the number of ${wordsFor(subject)}`;
    if (argument && Object.hasOwn(METHODS, name)) return `${wordsFor(subject)} ${METHODS[name]} ${wordsFor(argument)}`;
  }
  if (!Object.hasOwn(OPERATORS, node.op)) throw new TooIntricate();
  const [left, right] = node.args as [ASTNode, ASTNode];
  return `${operand(left, node.op)} ${OPERATORS[node.op]} ${operand(right, node.op)}`;
}

/** A CEL expression in English, such as "amount is over 50". It is undefined where that would be no clearer. */
export function inWords(source: string): string | undefined {
  const syntax = syntaxOf(source);
  try {
    return syntax && wordsFor(syntax);
  } catch (error) {
    if (error instanceof TooIntricate) return undefined;
    throw error;
  }
}

export function durationInWords(ms: number): string {
  const [name, size] = UNITS.find(([, unitMs]) => ms % unitMs === 0) ?? ["millisecond", 1];
  return `${ms / size} ${name}${ms === size ? "" : "s"}`;
}

export function valueInWords(value: Json): string {
  return clip(stringifyJson(value), MAX_VALUE_LENGTH);
}
