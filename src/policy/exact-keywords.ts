import type { Ajv } from "ajv";
import type { DataValidateFunction } from "ajv/dist/types/index.js";
import { compareNumber, splitNumber } from "lossless-json";
import { digitsOf, mapExactNumbers } from "../contract/exact-numbers.ts";
import { asText, canonicalJson, type Json, stringifyJson } from "../contract/json.ts";

/** The `this` of a validation. It gives the real value at a JSON Pointer, where Ajv was given a stand-in. */
export interface Originals {
  at?(pointer: string): Json | undefined;
}

/** Makes the check for one use of a keyword. The check gives what is wrong with a value, if anything is. */
type Keyword = (wanted: Json) => (value: Json) => string | undefined;

/** The most digits, zeros of the exponent included, on which `multipleOf` does arithmetic. */
const MAX_DIGITS = 1000;

/** What Ajv sees of a value. A long number becomes a double that is whole only if the number is. */
export function withStandIns(value: Json): Json {
  return mapExactNumbers(value, (digits) => {
    const double = Math.max(-Number.MAX_VALUE, Math.min(Number(digits), Number.MAX_VALUE));
    return Number.isInteger(double) && scaled(digits).power < 0 ? 0.5 : double;
  }) as Json;
}

/** The number as a whole number times a power of ten. */
function scaled(number: string): { whole: string; power: number } {
  const { sign, digits, exponent } = splitNumber(number);
  return { whole: sign + digits, power: exponent - digits.length + 1 };
}

function isMultiple(number: string, step: string): boolean {
  const [value, unit] = [scaled(number), scaled(step)];
  if (value.whole === "0") return true;
  const shift = value.power - unit.power;
  if (shift < 0 || value.whole.length + shift > MAX_DIGITS) return false;
  return (BigInt(value.whole) * 10n ** BigInt(shift)) % BigInt(unit.whole) === 0n;
}

/** Equal values have equal text, however their long numbers are spelt. */
function identityOf(value: Json): string {
  return canonicalJson(
    mapExactNumbers(value, (digits) => {
      if (Number.isFinite(Number(digits)) && compareNumber(digits, String(Number(digits))) === 0) return Number(digits);
      const { whole, power } = scaled(digits);
      return { $exactNumber: `${whole}e${power}` };
    }),
  );
}

function numeric(words: string, holds: (number: string, wanted: string) => boolean): Keyword {
  return (wanted) => {
    const bound = asText(wanted);
    return (value) => {
      const number = digitsOf(value);
      return number === undefined || holds(number, bound) ? undefined : `must be ${words} ${bound}`;
    };
  };
}

function oneOf(allowed: Json[], message: string): ReturnType<Keyword> {
  const identities = new Set(allowed.map(identityOf));
  return (value) => (identities.has(identityOf(value)) ? undefined : message);
}

/** Ajv compares every pair of items, which takes seconds for a long list. */
function duplicateIn(items: Json[]): string | undefined {
  const seen = new Map<string, number>();
  for (const [index, item] of items.entries()) {
    const identity = identityOf(item);
    if (seen.has(identity)) return `must not have duplicate items (${seen.get(identity)} and ${index} are identical)`;
    seen.set(identity, index);
  }
  return undefined;
}

const KEYWORDS: Record<string, Keyword> = {
  minimum: numeric(">=", (number, bound) => compareNumber(number, bound) >= 0),
  maximum: numeric("<=", (number, bound) => compareNumber(number, bound) <= 0),
  exclusiveMinimum: numeric(">", (number, bound) => compareNumber(number, bound) > 0),
  exclusiveMaximum: numeric("<", (number, bound) => compareNumber(number, bound) < 0),
  multipleOf: numeric("multiple of", isMultiple),
  const: (wanted) => oneOf([wanted], `must be ${stringifyJson(wanted)}`),
  enum: (wanted) => oneOf(wanted as Json[], `must be one of ${stringifyJson(wanted)}`),
  uniqueItems: (wanted) => (value) => (wanted && Array.isArray(value) ? duplicateIn(value) : undefined),
};

/** Replaces each keyword that compares values with one that works in decimal, where 19.99 is a multiple of 0.01. */
export function useExactKeywords(ajv: Ajv): void {
  for (const [keyword, create] of Object.entries(KEYWORDS)) {
    const compile = (wanted: Json) => {
      const check = create(wanted);
      const validate: DataValidateFunction = function (this: Originals, data: Json, where) {
        // Text has no stand-in, and under `propertyNames` its pointer is that of the whole object.
        const original = typeof data === "string" ? undefined : this.at?.(where?.instancePath ?? "");
        const message = check(original ?? data);
        if (message) validate.errors = [{ keyword, message, params: {} }];
        return message === undefined;
      };
      return validate;
    };
    ajv.removeKeyword(keyword).addKeyword({ keyword, compile });
  }
}
