/** @import { Json, JsonObject } from "../types.d.ts" */

/** TypeScript's library does not yet describe these two, and older browsers lack them. */
const { rawJSON, isRawJSON } =
  /** @type {{ rawJSON?: (text: string) => Json, isRawJSON?: (value: unknown) => boolean }} */ (
    /** @type {unknown} */ (JSON)
  );

/** @param {unknown} value */
const isUnsafe = (value) => typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;

/**
 * Keeps a number that a double cannot hold as its source text, which `JSON.stringify` writes back digit for digit.
 * @param {string} text
 */
export function parseJson(text) {
  /** @param {string} _key @param {unknown} value @param {{ source?: string }} [context] */
  const keepDigits = (_key, value, context) =>
    isUnsafe(value) && Number.isFinite(value) && rawJSON && context?.source ? rawJSON(context.source) : value;
  return JSON.parse(text, keepDigits);
}

/** @param {unknown} value @returns {value is JsonObject} */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !isRawJSON?.(value);
}

/** @param {unknown} value */
export const isNumber = (value) => typeof value === "number" || Boolean(isRawJSON?.(value));

/**
 * Whether the value holds a number that `parseJson` could not keep exactly.
 * @param {unknown} value
 * @returns {boolean}
 */
export function holdsRounded(value) {
  return Array.isArray(value) || isObject(value) ? Object.values(value).some(holdsRounded) : isUnsafe(value);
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
