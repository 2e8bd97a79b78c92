import type { Environment } from "@marcbachmann/cel-js";
import { compareNumber, splitNumber } from "lossless-json";
import { numberFrom } from "../contract/exact-numbers.ts";

/** A longer whole number is only compared, as a long fraction is. */
const MAX_INT_DIGITS = 1000;

const ARITHMETIC: Record<string, (left: number, right: number) => number> = {
  "+": (left, right) => left + right,
  "-": (left, right) => left - right,
  "*": (left, right) => left * right,
  "/": (left, right) => left / divisor(right),
  "%": (left, right) => left % divisor(right),
};

const COMPARISONS: Record<string, (order: number) => boolean> = {
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
};

/** A fraction with more digits than a double holds. It can be compared and passed on. Arithmetic on it fails. */
export class LongDecimal {
  readonly #digits: string;

  constructor(digits: string) {
    this.#digits = digits;
  }

  toString(): string {
    return this.#digits;
  }
}

/** What CEL is given for a number that a double cannot hold. */
export function longNumberOf(number: string): bigint | LongDecimal {
  const { sign, digits, exponent } = splitNumber(number);
  const isInt = exponent >= digits.length - 1 && exponent < MAX_INT_DIGITS;
  return isInt ? BigInt(sign + digits.padEnd(exponent + 1, "0")) : new LongDecimal(number);
}

/**
 * Whether an expression could misjudge a long number with no error: by rounding it, by dividing it as an int, by
 * asking for its type, or by comparing it with a literal that CEL has rounded.
 */
export function mayMisjudgeLongNumbers(source: string): boolean {
  const code = source.replace(/"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/g, "");
  const doubles = code.match(/\d+\.\d+(e[+-]?\d+)?|\d+e[+-]?\d+/gi) ?? [];
  const isRounded = (literal: string) => typeof numberFrom(literal) !== "number" || isInexactWhole(literal);
  return /\/|\b(type|double)\s*\(/.test(code) || doubles.some(isRounded);
}

function isInexactWhole(literal: string): boolean {
  const double = Number(literal);
  return Number.isInteger(double) && compareNumber(literal, String(BigInt(double))) !== 0;
}

export function tooLong(): Error {
  return new Error("a number has too many digits for this expression to judge it exactly");
}

/** Every JSON number is a CEL double while `1` and `size(x)` are ints, and CEL by itself will not mix the two. */
export function withNumberOperators(environment: Environment): Environment {
  for (const [operator, apply] of Object.entries(ARITHMETIC)) {
    const mixed = (left: number | bigint, right: number | bigint) => apply(doubleOf(left), doubleOf(right));
    environment.registerOperator(`int ${operator} double: double`, mixed);
    environment.registerOperator(`double ${operator} int: double`, mixed);
    if (operator === "%") environment.registerOperator("double % double: double", mixed);
  }
  const order = (left: unknown, right: unknown) => compareNumber(String(left), String(right));
  environment.registerType("LongDecimal", LongDecimal);
  for (const [operator, holds] of Object.entries(COMPARISONS)) {
    const compare = (left: unknown, right: unknown) => holds(order(left, right));
    for (const other of ["int", "double", "LongDecimal"]) {
      environment.registerOperator(`LongDecimal ${operator} ${other}: bool`, compare);
      if (other !== "LongDecimal") environment.registerOperator(`${other} ${operator} LongDecimal: bool`, compare);
    }
  }
  return environment
    .registerFunction("string(LongDecimal): string", (value: LongDecimal) => String(value))
    .registerOperator("LongDecimal == LongDecimal: bool", (left: unknown, right: unknown) => order(left, right) === 0)
    .registerOperator(
      "int == double: bool",
      (left: bigint, right: number) => Number.isInteger(right) && left === BigInt(right),
    );
}

function doubleOf(value: number | bigint): number {
  if (typeof value === "bigint" && !Number.isSafeInteger(Number(value))) throw tooLong();
  return Number(value);
}

function divisor(value: number): number {
  if (value === 0) throw new Error("division by zero");
  return value;
}
