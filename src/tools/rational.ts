import { ToolError } from "./outcome.ts";

const MAX_DIGITS = 1000;
const LIMIT = 10n ** BigInt(MAX_DIGITS);
const MAX_EXPONENT = 1_000_000_000n;
/** What a fraction keeps when it has grown too long to stay exact. */
const WORKING_DIGITS = 60;
/** Significant digits shown of a value that is not exact, and decimals of a fraction that never ends. */
const APPROXIMATE_DIGITS = 15;
const RECURRING_DIGITS = 20;

/** In lowest terms, with a positive denominator. */
export interface Rational {
  top: bigint;
  bottom: bigint;
  exact: boolean;
}

export function arithmeticError(cause: string): ToolError {
  return new ToolError("failed", `The calculator cannot work this out: ${cause}.`);
}

const outOfRange = () => arithmeticError(`a number in it needs more than ${MAX_DIGITS} digits`);
const abs = (value: bigint) => (value < 0n ? -value : value);
const tenTo = (exponent: number) => 10n ** BigInt(exponent);

function gcd(first: bigint, second: bigint): bigint {
  let [a, b] = [abs(first), abs(second)];
  while (b !== 0n) [a, b] = [b, a % b];
  return a;
}

function ratio(top: bigint, bottom: bigint, exact: boolean): Rational {
  if (bottom === 0n) throw arithmeticError("it divides by zero");
  const divisor = gcd(top, bottom) * (bottom < 0n ? -1n : 1n);
  const value = { top: top / divisor, bottom: bottom / divisor, exact };
  if (abs(value.top) < LIMIT && value.bottom < LIMIT) return value;
  const { digits, places } = significant(value, WORKING_DIGITS);
  if (places >= MAX_DIGITS || WORKING_DIGITS - places >= MAX_DIGITS) throw outOfRange();
  return scaled(digits, places, false);
}

/** `digits` with the point moved `places` to the left. */
function scaled(digits: bigint, places: number, exact: boolean): Rational {
  return places < 0 ? ratio(digits * tenTo(-places), 1n, exact) : ratio(digits, tenTo(places), exact);
}

/** Rounded, half away from zero, to `count` significant digits. */
function significant(value: Rational, count: number): { digits: bigint; places: number } {
  const estimate = count - String(abs(value.top)).length + String(value.bottom).length;
  const places = abs(shifted(value, estimate)) >= tenTo(count) ? estimate - 1 : estimate;
  return { digits: shifted(value, places), places };
}

function shifted({ top, bottom }: Rational, places: number): bigint {
  const [over, under] = places < 0 ? [top, bottom * tenTo(-places)] : [top * tenTo(places), bottom];
  return (2n * over + (top < 0n ? -under : under)) / (2n * under);
}

/** From digits with an optional point and exponent. */
export function fromDecimal(text: string, exact = true): Rational {
  const [mantissa = "", exponent = "0"] = text.toLowerCase().split("e");
  const [whole = "", fraction = ""] = mantissa.split(".");
  if (Math.abs(Number(exponent)) > MAX_DIGITS) throw outOfRange();
  return scaled(BigInt(whole + fraction), fraction.length - Number(exponent), exact);
}

export const negate = (a: Rational): Rational => ({ ...a, top: -a.top });
export const add = (a: Rational, b: Rational) =>
  ratio(a.top * b.bottom + b.top * a.bottom, a.bottom * b.bottom, a.exact && b.exact);
export const multiply = (a: Rational, b: Rational) => ratio(a.top * b.top, a.bottom * b.bottom, a.exact && b.exact);
export const divide = (a: Rational, b: Rational) => ratio(a.top * b.bottom, a.bottom * b.top, a.exact && b.exact);

/** With the sign of `a`. */
export function remainder(a: Rational, b: Rational): Rational {
  if (b.top === 0n) throw arithmeticError("it divides by zero");
  if (!a.exact || !b.exact) throw arithmeticError("a remainder needs exact numbers, and one of these is rounded");
  return ratio((a.top * b.bottom) % (b.top * a.bottom), a.bottom * b.bottom, true);
}

export function power(base: Rational, exponent: Rational): Rational {
  if (exponent.bottom !== 1n) return fractionalPower(base, exponent);
  if (abs(exponent.top) > MAX_EXPONENT) throw arithmeticError(`an exponent may be at most ${MAX_EXPONENT}`);
  const one = { top: 1n, bottom: 1n, exact: exponent.exact };
  let result = one;
  for (const bit of abs(exponent.top).toString(2)) {
    result = multiply(result, result);
    if (bit === "1") result = multiply(result, base);
  }
  return exponent.top < 0n ? divide(one, result) : result;
}

function fractionalPower(base: Rational, exponent: Rational): Rational {
  if (base.top < 0n) throw arithmeticError("a negative number has no real fractional power");
  if (base.top === 0n) return exponent.top < 0n ? divide(base, base) : base;
  const result = toFloat(base) ** toFloat(exponent);
  if (!Number.isFinite(result) || result === 0) throw arithmeticError("a fractional power in it is out of range");
  return fromDecimal(String(result), false);
}

function toFloat(value: Rational): number {
  const { digits, places } = significant(value, RECURRING_DIGITS);
  return Number(`${digits}e${-places}`);
}

export function toDecimal(value: Rational): string {
  if (!value.exact) {
    const { digits, places } = significant(value, APPROXIMATE_DIGITS);
    if (places >= 0) return withPoint(digits, places);
    // Zeros in place of the digits that are not known would pass for an exact integer.
    const rest = String(abs(digits)).length - 1;
    return `${withPoint(digits, rest)}e${rest - places}`;
  }
  const enough = value.bottom.toString(2).length;
  const ends = tenTo(enough) % value.bottom === 0n;
  const places = ends ? enough : Math.max(RECURRING_DIGITS, significant(value, RECURRING_DIGITS).places);
  return withPoint(shifted(value, places), places);
}

function withPoint(digits: bigint, places: number): string {
  const text = String(abs(digits)).padStart(places + 1, "0");
  const point = text.length - places;
  const fraction = text.slice(point).replace(/0+$/, "");
  return `${digits < 0n ? "-" : ""}${text.slice(0, point)}${fraction && `.${fraction}`}`;
}
