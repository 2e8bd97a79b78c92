import { hash } from "node:crypto";
import { z } from "zod";
import { isExactNumber, parseExact, stringifyExact } from "./exact-numbers.ts";

/** A number that a double would change is held as an `ExactNumber`, which `isJsonObject` does not count as an object. */
export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

/** The deepest nesting taken from a caller, a model or a tool. */
export const MAX_JSON_DEPTH = 64;

// These pass a parsed value through untouched: a copying schema would drop a `__proto__` key.
export const jsonSchema = z.unknown() as z.ZodType<Json>;
export const jsonObjectSchema = z
  .unknown()
  .refine(isJsonObject, "must be a JSON object")
  .meta({ type: "object", additionalProperties: true }) as z.ZodType<JsonObject>;

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !isExactNumber(value);
}

/** Whether a value is a string, a number or a boolean. */
export function isScalar(value: Json): boolean {
  return typeof value !== "object" || isExactNumber(value);
}

export function isNestedDeeperThan(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  if (depth === 0) return !isExactNumber(value);
  return Object.values(value).some((child) => isNestedDeeperThan(child, depth - 1));
}

/** The value that `text` holds, with every number exact, or undefined if it is not JSON or is nested too deep. */
export function parseJson(text: string): Json | undefined {
  try {
    const value = parseExact(text) as Json;
    return isNestedDeeperThan(value, MAX_JSON_DEPTH) ? undefined : value;
  } catch {
    return undefined;
  }
}

/** The JSON text of a value that goes to a model, a tool or a caller. It is the reverse of `parseJson`. */
export function stringifyJson(value: unknown, indent?: number): string {
  return stringifyExact(value, indent);
}

/** JSON with sorted keys, so that equal values are equal text. */
export function canonicalJson(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(canonicalJson).join(",")}]`;
  if (!isJsonObject(value) || typeof value.toJSON === "function") return JSON.stringify(value) ?? "null";
  const keys = Object.keys(value).filter((key) => value[key] !== undefined);
  const members = keys.sort().map((key) => `${JSON.stringify(key)}:${canonicalJson(value[key])}`);
  return `{${members.join(",")}}`;
}

export function digestOf(value: unknown): string {
  return `sha256:${hash("sha256", canonicalJson(value))}`;
}

/** A string as it is, anything else as JSON: the form in which a model reads a value. */
export function asText(value: Json): string {
  return typeof value === "string" ? value : stringifyJson(value);
}
