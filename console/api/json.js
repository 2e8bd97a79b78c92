/** @import { Json, JsonObject } from "../types.d.ts" */

/** TypeScript's library does not yet describe these two, and older browsers lack them. */
const { rawJSON, isRawJSON } =
  /** @type {{ rawJSON?: (text: string) => Json, isRawJSON?: (value: unknown) => boolean }} */ (
    /** @type {unknown} */ (JSON)
  );

/** A double holds any number of up to 15 digits that is not extremely large or small. */
const LONG = /[\d.]{16}|e[+-]?\d{3}/i;

/** @param {number} value */
const isUnsafe = (value) => Math.abs(value) > Number.MAX_SAFE_INTEGER;

/**
 * Keeps a number that a double cannot hold as its source text, which `JSON.stringify` writes back digit for digit.
 * @param {string} text
 */
export function parseJson(text) {
  /** @param {string} _key @param {unknown} value @param {{ source?: string }} [context] */
  const keepDigits = (_key, value, { source } = {}) => {
    if (typeof value !== "number" || !rawJSON || !source) return value;
    return isUnsafe(value) || (LONG.test(source) && source !== String(value)) ? rawJSON(source) : value;
  };
  return JSON.parse(text, keepDigits);
}

/** @param {unknown} value @returns {value is JsonObject} */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !isRawJSON?.(value);
}

/** @param {unknown} value */
export const isNumber = (value) => typeof value === "number" || Boolean(isRawJSON?.(value));

/**
 * Whether the value holds a number that `parseJson` may have rounded, which it does only in an older browser.
 * @param {unknown} value
 * @returns {boolean}
 */
export function holdsRounded(value) {
  if (Array.isArray(value) || isObject(value)) return Object.values(value).some(holdsRounded);
  return typeof value === "number" && (isUnsafe(value) || (!rawJSON && LONG.test(String(value))));
}

/** @param {unknown} value */
function canonical(value) {
  return JSON.stringify(value ?? null, (_key, member) =>
    isObject(member) ? Object.fromEntries(Object.entries(member).sort(([a], [b]) => (a < b ? -1 : 1))) : member,
  );
}

/**
 * The order of an object's keys does not count.
 * @param {unknown} left
 * @param {unknown} right
 */
export const isSameJson = (left, right) => canonical(left) === canonical(right);
