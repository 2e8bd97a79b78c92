import { Ajv, type ErrorObject, type Options, type ValidateFunction } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import { type FieldError, messageOf } from "../contract/errors.ts";
import { hasExactNumber } from "../contract/exact-numbers.ts";
import { isJsonObject, isNestedDeeperThan, type Json, type JsonObject } from "../contract/json.ts";
import { clip, pathText } from "../contract/wording.ts";
import { boundedCache } from "./bounded-cache.ts";
import { type Originals, useExactKeywords, withStandIns } from "./exact-keywords.ts";
import { searchFor } from "./pattern-search.ts";
import { type Draft, draftOf, patternOf, standardized } from "./schema-dialects.ts";
import { charge, TimeLimitExceeded, withTimeLimit } from "./time-limit.ts";

/** Gives what is wrong with a value: nothing, if it fits. */
export type Validator = (value: Json) => FieldError[];

const MAX_CACHED_SCHEMAS = 500;
const MAX_ERRORS = 10;
const MAX_MESSAGE_LENGTH = 300;
/** Gathering every error costs memory for each one, so a value with more parts than this gets only its first. */
const MAX_PARTS_FULLY_REPORTED = 5000;
/** Where a schema refers to itself under `anyOf` or the like, each level of a value can multiply the work. */
const MAX_UNTIMED_DEPTH = 4;
const REFERENCE = /"\$(ref|dynamicRef|recursiveRef)":/;
const TOO_SLOW = "took too long to check against its schema: shorten it, or simplify the schema's patterns";

const OPTIONS: Options = { strict: false, strictNumbers: true, ownProperties: true, logger: false };

type Dialect = typeof Ajv | typeof Ajv2019 | typeof Ajv2020;

const DIALECTS: Record<Draft, Dialect> = { "07": Ajv, "2019-09": Ajv2019, "2020-12": Ajv2020 };
/** Ajv wants `code` only to write a validator out as source, which is never done here. */
const regExp = Object.assign(
  // Ajv tells patterns apart by their `toString`.
  (pattern: string) => ({ test: searchFor(patternOf(pattern)).test, toString: () => pattern }),
  { code: "patternOf" },
);

const byIdentity = new WeakMap<JsonObject, Validator>();
const byText = boundedCache<Validator>(MAX_CACHED_SCHEMAS);
/** Compiling a meta-schema is slow, so each dialect does it once. */
const schemaCheckers = new Map<Dialect, Ajv>();

/** Throws if the schema itself is wrong. The schema must not be changed afterwards. */
export function compileSchema(schema: JsonObject): Validator {
  let validator = byIdentity.get(schema);
  if (!validator) {
    validator = byText(JSON.stringify(schema), () => createValidator(schema));
    byIdentity.set(schema, validator);
  }
  return validator;
}

function createValidator(schema: JsonObject): Validator {
  const draft = draftOf(schema);
  const dialect = DIALECTS[draft];
  const body = standardized(schema, draft);
  assertWellFormed(dialect, withStandIns(body) as JsonObject);
  const check = compile(dialect, body, false);
  let checkAll: ValidateFunction | undefined;
  const text = JSON.stringify(body);
  const mayRecurse = REFERENCE.test(text);
  const names = { first: `first error in ${text}`, all: `all errors in ${text}` };
  return (value) => {
    const isLong = hasExactNumber(value);
    const data = isLong ? withStandIns(value) : value;
    const originals: Originals = isLong ? { at: (pointer) => follow(pointer, value).value } : {};
    const errorsFrom = (validate: ValidateFunction): FieldError[] | undefined => {
      try {
        const fits = withTimeLimit(validate === check ? names.first : names.all, value, () => {
          if (mayRecurse && isNestedDeeperThan(value, MAX_UNTIMED_DEPTH)) charge(Number.POSITIVE_INFINITY);
          return validate.call(originals, data);
        });
        return fits ? [] : describeAll(validate.errors, value);
      } catch (error) {
        if (error instanceof TimeLimitExceeded) return undefined;
        throw error;
      }
    };
    const first = errorsFrom(check);
    if (!first) return [{ path: "", message: TOO_SLOW }];
    if (first.length === 0 || countParts(value) > MAX_PARTS_FULLY_REPORTED) return first;
    checkAll ??= compile(dialect, body, true);
    return errorsFrom(checkAll) ?? first;
  };
}

function assertWellFormed(dialect: Dialect, schema: JsonObject): void {
  const checker = schemaCheckers.get(dialect) ?? new dialect(OPTIONS);
  schemaCheckers.set(dialect, checker);
  if (checker.validateSchema(schema)) return;
  const [first] = describeAll(checker.errors, schema);
  throw new Error(`${first?.path} ${first?.message}`.trim());
}

/** An instance for each schema: they share no `$id`, and one that leaves the cache is freed. */
function compile(dialect: Dialect, schema: JsonObject, allErrors: boolean): ValidateFunction {
  const ajv = new dialect({
    ...OPTIONS,
    allErrors,
    meta: false,
    validateSchema: false,
    passContext: true,
    code: { regExp },
  });
  useExactKeywords(ajv);
  formats.default(ajv);
  chargeForFormats(ajv);
  try {
    return ajv.compile(schema);
  } catch (error) {
    const hint = error instanceof Ajv.MissingRefError ? ": a $ref must point within the schema" : "";
    throw new Error(messageOf(error) + hint, { cause: error });
  }
}

/** Some formats backtrack, and `url` the most. Those for dates and numbers are objects, and do not. */
function chargeForFormats(ajv: Ajv): void {
  for (const [name, format] of Object.entries(ajv.formats)) {
    if (!(format instanceof RegExp) && typeof format !== "function") continue;
    ajv.addFormat(name, (text: string) => {
      charge(text.length ** (name === "url" ? 3 : 2), text.length);
      return format instanceof RegExp ? format.test(text) : format(text);
    });
  }
}

function countParts(value: Json): number {
  if (typeof value !== "object" || value === null) return 1;
  return Object.values(value).reduce<number>((sum, part) => sum + countParts(part), 1);
}

function describeAll(errors: ErrorObject[] | null | undefined, value: Json): FieldError[] {
  // An "if" error only repeats that the errors before it were found.
  const causes = (errors ?? []).filter(({ keyword }) => keyword !== "if");
  return causes.slice(0, MAX_ERRORS).map((error) => {
    const { params } = error;
    const member: string | undefined =
      params.missingProperty ?? params.additionalProperty ?? params.unevaluatedProperty;
    const path = follow(error.instancePath, value).steps.concat(member ?? []);
    return { path: pathText(path), message: clip(describe(error), MAX_MESSAGE_LENGTH) };
  });
}

function describe({ keyword, params, message }: ErrorObject): string {
  switch (keyword) {
    case "required":
      return "is required";
    case "additionalProperties":
    case "unevaluatedProperties":
      return "is not a known property: leave it out";
    case "enum":
      return params.allowedValues ? `must be one of ${JSON.stringify(params.allowedValues)}` : String(message);
    case "type":
      return `must be of type ${[params.type].flat().join(" or ")}`;
    default:
      return message ?? `does not meet "${keyword}"`;
  }
}

/** The value at a JSON Pointer, and the steps to it. Only the value tells an index from a key. */
function follow(pointer: string, root: Json): { steps: (string | number)[]; value: Json | undefined } {
  let value: Json | undefined = root;
  const tokens = pointer.split("/").slice(1);
  const steps = tokens.map((token) => {
    const key = token.replaceAll("~1", "/").replaceAll("~0", "~");
    const parent = value;
    value = Array.isArray(parent) ? parent[Number(key)] : isJsonObject(parent) ? parent[key] : undefined;
    return Array.isArray(parent) ? Number(key) : key;
  });
  return { steps, value };
}
