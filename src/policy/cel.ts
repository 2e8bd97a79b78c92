import { Environment } from "@marcbachmann/cel-js";
import { messageOf } from "../contract/errors.ts";
import type { Json } from "../contract/json.ts";
import { boundedCache } from "./bounded-cache.ts";

export type CelProgram = (variables: Record<string, unknown>) => Json;

const MAX_CACHED_PROGRAMS = 1000;
const cached = boundedCache<CelProgram>(MAX_CACHED_PROGRAMS);

const ARITHMETIC: Record<string, (left: number, right: number) => number> = {
  "+": (left, right) => left + right,
  "-": (left, right) => left - right,
  "*": (left, right) => left * right,
  "/": (left, right) => left / divisor(right),
  "%": (left, right) => left % divisor(right),
};

const environment = createEnvironment();

/** Throws on a syntax error. The program throws where it cannot be evaluated, or its result is not JSON. */
export function compileCel(source: string): CelProgram {
  return cached(source, () => {
    const evaluate = withShortErrors(() => environment.parse(source));
    return (variables) => withShortErrors(() => toJson(evaluate(toCel(variables) as Record<string, unknown>)));
  });
}

/** What is wrong with an expression over these variables, as far as can be told with no data. */
export function celError(source: string, variables: readonly string[], types?: readonly string[]): string | undefined {
  const scope = environment.clone({ unlistedVariablesAreDyn: false });
  for (const name of variables) scope.registerVariable(name, "dyn");
  const { valid, type = "dyn", error } = scope.check(source);
  if (!valid) return summaryOf(error);
  if (types && type !== "dyn" && !types.includes(type)) return `it gives ${type}, not ${types.join(" or ")}`;
  return undefined;
}

// Every JSON number is a CEL double while `1` and `size(x)` are ints, and CEL by itself will not mix the two.
function createEnvironment(): Environment {
  const created = new Environment({
    unlistedVariablesAreDyn: true,
    homogeneousAggregateLiterals: false,
    enableOptionalTypes: true,
  });
  for (const [operator, apply] of Object.entries(ARITHMETIC)) {
    const mixed = (left: number | bigint, right: number | bigint) => apply(Number(left), Number(right));
    created.registerOperator(`int ${operator} double: double`, mixed);
    created.registerOperator(`double ${operator} int: double`, mixed);
    if (operator === "%") created.registerOperator("double % double: double", mixed);
  }
  return created.registerOperator("int == double: bool", (left: bigint, right: number) => Number(left) === right);
}

function divisor(value: number): number {
  if (value === 0) throw new Error("division by zero");
  return value;
}

/** The library tells a map by its `constructor`, so an object with such a key goes in as a `Map`. Nothing else is copied. */
function toCel(value: unknown): unknown {
  if (!hasConstructorKey(value)) return value;
  if (Array.isArray(value)) return value.map(toCel);
  return new Map(Object.entries(value as object).map(([key, member]) => [key, toCel(member)]));
}

function hasConstructorKey(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  return Object.hasOwn(value, "constructor") || Object.values(value).some(hasConstructorKey);
}

function toJson(value: unknown): Json {
  if (value === null || typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "number" && Number.isFinite(value)) return value;
  if (typeof value === "bigint" && Number.isSafeInteger(Number(value))) return Number(value);
  if (Array.isArray(value)) return value.map(toJson);
  if (value instanceof Date) return value.toISOString();
  const entries = value instanceof Map ? [...value] : isPlainObject(value) ? Object.entries(value) : undefined;
  if (!entries) throw new Error("the result cannot be written as JSON: convert it with string(), int() or double()");
  return Object.fromEntries(entries.map(([key, member]) => [String(key), toJson(member)]));
}

function isPlainObject(value: unknown): value is object {
  return typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

function withShortErrors<Result>(work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    throw new Error(summaryOf(error), { cause: error });
  }
}

/** The library's messages go on to draw the source over several lines. */
function summaryOf(error: unknown): string {
  return messageOf(error).split("\n", 1)[0] ?? "";
}
