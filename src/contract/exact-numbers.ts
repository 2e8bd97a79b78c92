// The typed client uses this file too, so it imports nothing of Node's.
import { compareNumber, isInteger, isNumber } from "lossless-json";

/**
 * A JSON number that a double would change, such as a 64-bit id, with its digits as they were written. It is plain
 * data, so it survives graph state, the journal and digests. No text can pass for one, and neither can an object
 * that arrives with this key: the key gains a `$` on the way in and loses it on the way out.
 */
export type ExactNumber = { $exactNumber: string };
export const EXACT_NUMBER_KEY = "$exactNumber";

/**
 * A text with none of these holds no long number and no reserved key, however the key is spelt. V8 scans ten times
 * faster for separate patterns, and for sixteen places written out than for `{16}`.
 */
const SIGNS = [new RegExp("[\\d.]".repeat(16)), /\d[eE][+-]?\d\d\d+\s*(?:[,\]}]|$)/, /\$exactNumber|\\u00[2-7]/];
const STRING_OR_NUMBER = /("[^"\\]*(?:\\.[^"\\]*)*"?)(\s*:)?|-?\d[\d.eE+-]*/g;
const RESERVED_KEY = /^\$+exactNumber$/;
// Within a JSON string every quote is escaped, so neither of these can match there.
const MARKED_NUMBER = /\{\s*"\$exactNumber":\s*"([^"\\]*(?:\\.[^"\\]*)*)"\s*\}/g;
const ESCAPED_KEY = /([{,]\s*")\$(\$+exactNumber":)/g;

/** The digits of an `ExactNumber`, and undefined for any other value. */
export function exactDigitsOf(value: unknown): string | undefined {
  if (typeof value !== "object" || value === null) return undefined;
  const digits = (value as Partial<ExactNumber>).$exactNumber;
  return typeof digits === "string" && Object.keys(value).length === 1 && isNumber(digits) ? digits : undefined;
}

export function isExactNumber(value: unknown): boolean {
  return exactDigitsOf(value) !== undefined;
}

/** The digits of a number of either form, and undefined for any other value. */
export function digitsOf(value: unknown): string | undefined {
  return typeof value === "number" && Number.isFinite(value) ? String(value) : exactDigitsOf(value);
}

/** The value of a JSON number: a double where that is written back as the same number. */
export function numberFrom(digits: string): number | ExactNumber {
  const double = Number(digits);
  const isKept = isInteger(digits)
    ? Number.isSafeInteger(double)
    : Number.isFinite(double) && (String(double) === digits || compareNumber(digits, String(double)) === 0);
  return isKept ? double : { $exactNumber: digits };
}

export function hasExactNumber(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  return isExactNumber(value) || Object.values(value).some(hasExactNumber);
}

/** A copy of JSON data in which each `ExactNumber` is replaced. */
export function mapExactNumbers(value: unknown, replace: (digits: string) => unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => mapExactNumbers(item, replace));
  const digits = exactDigitsOf(value);
  if (digits !== undefined) return replace(digits);
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, mapExactNumbers(member, replace)]));
}

/** Rewrites JSON text, or whole lines of it, so that a plain `JSON.parse` gives the form that is kept in memory. */
export function markNumbers(text: string): string {
  if (!SIGNS.some((sign) => sign.test(text))) return text;
  return text.replace(STRING_OR_NUMBER, (token, string?: string, colon?: string) => {
    if (string) return colon && isReservedKey(string) ? `"$${JSON.parse(string)}"${colon}` : token;
    return isNumber(token) && typeof numberFrom(token) !== "number" ? `{"$exactNumber":"${token}"}` : token;
  });
}

function isReservedKey(literal: string): boolean {
  try {
    return RESERVED_KEY.test(literal.includes("\\") ? JSON.parse(literal) : literal.slice(1, -1));
  } catch {
    return false;
  }
}

/** The reverse of `markNumbers`, for what a plain `JSON.stringify` wrote. Digits that were masked come out as text. */
export function unmarkNumbers(text: string): string {
  if (!text.includes('$exactNumber"')) return text;
  return text
    .replace(MARKED_NUMBER, (_, digits: string) => (isNumber(digits) ? digits : `"${digits}"`))
    .replace(ESCAPED_KEY, "$1$2");
}

/** Like `JSON.parse`, and throws as it does, but changes no number. */
export function parseExact(text: string): unknown {
  const value: unknown = JSON.parse(text);
  const marked = markNumbers(text);
  return marked === text ? value : JSON.parse(marked);
}

/** Like `JSON.stringify`, but writes each `ExactNumber` as bare digits. */
export function stringifyExact(value: unknown, indent?: number): string {
  const text = JSON.stringify(value, null, indent);
  return text && unmarkNumbers(text);
}

/** An audit export travels exactly as it was stored, marks included, because that is the text which was hashed. */
export function travelsAsStored(route: string): boolean {
  return route.endsWith("/audit/export");
}
