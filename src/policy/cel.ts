import { Environment } from "@marcbachmann/cel-js";
import { messageOf } from "../contract/errors.ts";
import { exactDigitsOf, isExactNumber, numberFrom } from "../contract/exact-numbers.ts";
import type { Json } from "../contract/json.ts";
import { boundedCache } from "./bounded-cache.ts";
import { worstCaseOfCel } from "./cel-cost.ts";
import { LongDecimal, longNumberOf, mayMisjudgeLongNumbers, tooLong, withNumberOperators } from "./cel-numbers.ts";
import { charge, withTimeLimit } from "./time-limit.ts";

export type CelProgram = (variables: Record<string, unknown>) => Json;

const MAX_CACHED_PROGRAMS = 1000;
const cached = boundedCache<CelProgram>(MAX_CACHED_PROGRAMS);

const environment = withNumberOperators(
  new Environment({ unlistedVariablesAreDyn: true, homogeneousAggregateLiterals: false, enableOptionalTypes: true }),
);

/** Throws on a syntax error. The program throws where it cannot be evaluated in time, or its result is not JSON. */
export function compileCel(source: string): CelProgram {
  return cached(source, () => {
    const evaluate = withShortErrors(() => environment.parse(source));
    const refusesLong = mayMisjudgeLongNumbers(source);
    const worstCase = worstCaseOfCel(evaluate.ast);
    const run: CelProgram = (variables) => toJson(evaluate(toCel(variables, refusesLong) as Record<string, unknown>));
    if (!worstCase) return (variables) => withShortErrors(() => run(variables));
    return (variables) =>
      withShortErrors(() =>
        withTimeLimit(source, variables, () => {
          charge(worstCase(source.length + JSON.stringify(variables).length));
          return run(variables);
        }),
      );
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

/**
 * The library tells a map by its `constructor`, so an object with such a key goes in as a `Map`. A long number goes in
 * exactly or, where `refusesLong`, as a member that throws when it is read. Nothing else is copied.
 */
function toCel(value: unknown, refusesLong: boolean): unknown {
  if (!needsConverting(value)) return value;
  const digits = exactDigitsOf(value);
  if (digits !== undefined) return refusesLong ? refuse() : longNumberOf(digits);
  const members = Object.entries(value as object);
  if (Object.hasOwn(value as object, "constructor")) {
    return new Map(members.map(([key, member]) => [key, toCel(member, refusesLong)]));
  }
  const copy = Array.isArray(value) ? [] : {};
  for (const [key, member] of members) {
    const content = refusesLong && isExactNumber(member) ? { get: refuse } : { value: toCel(member, refusesLong) };
    Object.defineProperty(copy, key, { ...content, enumerable: true });
  }
  return copy;
}

function refuse(): never {
  throw tooLong();
}

function needsConverting(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  return Object.hasOwn(value, "constructor") || isExactNumber(value) || Object.values(value).some(needsConverting);
}

function toJson(value: unknown): Json {
  if (value === null || typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "number" && Number.isFinite(value)) return value;
  if (typeof value === "bigint" || value instanceof LongDecimal) return numberFrom(String(value));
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
