import type { z } from "zod";
import { type FieldError, Refusal } from "./errors.ts";
import { exactDigitsOf, isExactNumber } from "./exact-numbers.ts";
import { isJsonObject, isNestedDeeperThan, MAX_JSON_DEPTH } from "./json.ts";
import { parseField, readBody, shapeOf, tooDeep } from "./read-body.ts";
import { parseWith } from "./schema-errors.ts";
import { bareName, pathText } from "./wording.ts";

export type Path = readonly (string | number)[];
export type Fields = Record<string, unknown>;

/**
 * Turns the forms that people send into the clean one. What it cannot turn, it reports or leaves for the schema
 * to refuse. `undefined` means absent.
 */
export type FieldReader = (value: unknown, path: Path, errors: FieldError[]) => unknown;

const MAX_FIELDS = 100;
const MAX_ITEMS = 1000;
const MAX_REPORTED_ERRORS = 20;

const N8N_MISTAKES: [sign: RegExp, message: string][] = [
  [
    /\[object Object\]|^\[Object: /,
    "holds an object turned into text. In the n8n node, pick one property ({{ $json.item.id }}), " +
      "or for a whole object leave nothing, not even a space, around the {{ }}",
  ],
  [
    /\{\{[^{}]*\}\}|\{\{\s*\$/,
    'holds an unexpanded {{ }}. In the n8n node, switch the field from "Fixed" to "Expression"',
  ],
  [
    /^(undefined|null)$/,
    "holds a missing value turned into text. In the n8n node, check what the expression refers to",
  ],
];

/** The members of a request. */
export function fieldsOf(body: unknown): Fields {
  const fields = typeof body === "string" || body === undefined ? readBody(body ?? "") : body;
  if (!isJsonObject(fields)) {
    const hint = Array.isArray(fields) ? ", not a list: send one request for each item" : "";
    throw refusalOf([{ path: "", message: `The body must be a JSON object${hint}.` }]);
  }
  if (Object.keys(fields).length > MAX_FIELDS) {
    throw refusalOf([{ path: "", message: `The body has over ${MAX_FIELDS} fields. Send only the documented ones.` }]);
  }
  // Not every transport has passed its body through `readBody`.
  if (!shapeOf(fields) && isNestedDeeperThan(fields, MAX_JSON_DEPTH)) throw tooDeep();
  return fields;
}

/** The members that have a reader, each as read by it. */
export function readMembers(fields: Fields, readers: Record<string, FieldReader>, path: Path, errors: FieldError[]) {
  const members: Fields = {};
  for (const key in readers) {
    const value = fields[key] === undefined ? undefined : readers[key]?.(fields[key], [...path, key], errors);
    if (value !== undefined) members[key] = value;
  }
  return members;
}

/** Throws the readers' errors together with the schema's, one for each field. */
export function checked<Value>(schema: z.ZodType<Value>, fields: Fields, errors: FieldError[]): Value {
  const result = parseWith(schema, fields);
  if (!result.errors && errors.length === 0) return result.data;
  const reported = new Set(errors.map(({ path }) => path));
  const more = (result.errors ?? []).map(({ path, message }) => ({ path: pathText(path), message }));
  throw refusalOf([...errors, ...more.filter(({ path }) => !reported.has(path))]);
}

export function refusalOf(errors: FieldError[]): Refusal {
  return Refusal.ofFields("invalid_request", errors.slice(0, MAX_REPORTED_ERRORS));
}

export function report(errors: FieldError[], path: Path, message: string): undefined {
  errors.push({ path: pathText(path), message });
}

export function isBlank(value: unknown): boolean {
  return value === undefined || value === null || (typeof value === "string" && value.trim() === "");
}

export function n8nMistakeIn(text: string): string | undefined {
  return N8N_MISTAKES.find(([sign]) => sign.test(text))?.[1];
}

export const untouched: FieldReader = (value) => value;

export function optional(read: FieldReader): FieldReader {
  return (value, path, errors) => (isBlank(value) ? undefined : read(value, path, errors));
}

/** Ids are opaque, so nothing is trimmed. They go into headers and text columns, which cannot hold every character. */
export const id: FieldReader = (value, path, errors) => {
  if (typeof value === "number" || isExactNumber(value)) {
    if (Number.isSafeInteger(value)) return String(value);
    // A caller written in JavaScript has rounded it already, and two ids may have become one.
    return report(errors, path, "is a number that JSON cannot carry exactly: send it as a string");
  }
  if (typeof value !== "string") return value;
  if (value.trim() === "") return report(errors, path, "must not be empty");
  if (/[\p{Cc}\p{Cs}]/u.test(value)) {
    return report(errors, path, "must not hold a line break, another control character or half an emoji");
  }
  const mistake = n8nMistakeIn(value);
  return mistake ? report(errors, path, mistake) : value;
};

/** An id that is later read or erased by URL, where every client resolves these two away. */
export const addressableId: FieldReader = (value, path, errors) =>
  value === "." || value === ".."
    ? report(errors, path, "cannot be a URL's path segment: choose another")
    : id(value, path, errors);

/** An id that is looked up in the registry, where no name has a space at either end. */
export const name: FieldReader = (value, path, errors) =>
  id(typeof value === "string" ? value.trim() : value, path, errors);

/** A limit is a quantity, for which the nearest double serves. */
export const number: FieldReader = (value) => {
  const text = exactDigitsOf(value) ?? value;
  return typeof text === "string" && /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i.test(text.trim()) ? Number(text) : value;
};

export const boolean: FieldReader = (value) => {
  const word = typeof value === "string" ? value.trim().toLowerCase() : undefined;
  return word === "true" || word === "false" ? word === "true" : value;
};

/** One of `values` in any case and with any separators, or under one of its `aliases`. */
export function choice(values: readonly string[], aliases: [alias: string, value: string][] = []): FieldReader {
  const spellings = new Map([...values.map((value) => [bareName(value), value] as const), ...aliases]);
  return (value, path, errors) => {
    if ((typeof value !== "string" && typeof value !== "number") || values.includes(value as string)) return value;
    const text = String(value);
    const mistake = n8nMistakeIn(text);
    if (mistake) return report(errors, path, mistake);
    // Punctuation is dropped from words only: -1 and .1 are not 1.
    return spellings.get(/[a-z]/i.test(text) ? bareName(text) : text.trim()) ?? value;
  };
}

/** An object or a list, as itself or as JSON text. */
export const structure: FieldReader = (value, path, errors) => {
  if (typeof value !== "string") return value;
  const parsed = parseField(value);
  if (parsed !== undefined) return parsed ?? undefined;
  return report(errors, path, n8nMistakeIn(value.trim()) ?? "is text that is not valid JSON");
};

/** An object with known members. Any others stay, for the schema to name. */
export function object(readers: Record<string, FieldReader>): FieldReader {
  return (value, path, errors) => {
    const fields = structure(value, path, errors);
    if (!isJsonObject(fields)) return fields;
    const unknown = Object.keys(fields).filter((key) => !Object.hasOwn(readers, key));
    const strays = Object.fromEntries(unknown.slice(0, MAX_REPORTED_ERRORS).map((key) => [key, null]));
    return { ...strays, ...readMembers(fields, readers, path, errors) };
  };
}

/** A list, where one object stands for a list of it. */
export function list(readItem: FieldReader): FieldReader {
  return (value, path, errors) => {
    const given = structure(value, path, errors);
    const items = isJsonObject(given) ? [given] : given;
    if (!Array.isArray(items)) return items;
    if (items.length > MAX_ITEMS) return report(errors, path, `must have at most ${MAX_ITEMS} items`);
    return items.map((item, index) => readItem(item, [...path, index], errors));
  };
}

const listOfNames = list(name);

/** Names as a list, as JSON text, or with commas or line breaks between them. */
export const names: FieldReader = (value, path, errors) => {
  if (typeof value !== "string" || /^\s*[[{]/.test(value)) {
    return listOfNames(Array.isArray(value) ? value.filter((item) => item !== "") : value, path, errors);
  }
  if (/["']/.test(value)) return report(errors, path, 'must be a JSON list, ["a","b"], or names without quotes: a, b');
  const items = value.split(/[,\n]/).filter((item) => !isBlank(item));
  return listOfNames(items, path, errors);
};
