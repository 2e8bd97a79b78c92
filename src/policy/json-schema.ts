import { Ajv, type ErrorObject, type Options, type ValidateFunction } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import { type FieldError, messageOf } from "../contract/errors.ts";
import { hasExactNumber } from "../contract/exact-numbers.ts";
import { isJsonObject, type Json, type JsonObject } from "../contract/json.ts";
import { clip, pathText } from "../contract/wording.ts";
import { boundedCache } from "./bounded-cache.ts";
import { type Originals, useExactKeywords, withStandIns } from "./exact-keywords.ts";
import { type Draft, draftOf, patternOf, standardized } from "./schema-dialects.ts";

/** Gives what is wrong with a value: nothing, if it fits. */
export type Validator = (value: Json) => FieldError[];

const MAX_CACHED_SCHEMAS = 500;
const MAX_ERRORS = 10;
const MAX_MESSAGE_LENGTH = 300;
/** Gathering every error costs memory for each one, so a value with more parts than this gets only its first. */
const MAX_PARTS_FULLY_REPORTED = 5000;

const OPTIONS: Options = { strict: false, strictNumbers: true, ownProperties: true, logger: false };

type Dialect = typeof Ajv | typeof Ajv2019 | typeof Ajv2020;

const DIALECTS: Record<Draft, Dialect> = { "07": Ajv, "2019-09": Ajv2019, "2020-12": Ajv2020 };
/** Ajv wants `code` only to write a validator out as source, which is never done here. */
const regExp = Object.assign((pattern: string) => patternOf(pattern), { code: "patternOf" });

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
  return (value) => {
    const isLong = hasExactNumber(value);
    const data = isLong ? withStandIns(value) : value;
    const originals: Originals = isLong ? { at: (pointer) => follow(pointer, value).value } : {};
    if (check.call(originals, data)) return [];
    if (countParts(value) > MAX_PARTS_FULLY_REPORTED) return describeAll(check.errors, value);
    checkAll ??= compile(dialect, body, true);
    checkAll.call(originals, data);
    return describeAll(checkAll.errors, value);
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
  try {
    return ajv.compile(schema);
  } catch (error) {
    const hint = error instanceof Ajv.MissingRefError ? ": a $ref must point within the schema" : "";
    throw new Error(messageOf(error) + hint, { cause: error });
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
