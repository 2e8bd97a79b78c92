import { z } from "zod";
import { isJsonObject } from "./json.ts";
import { didYouMean, nearest } from "./wording.ts";

export interface SchemaError {
  path: PropertyKey[];
  message: string;
  /** The type that was wanted, where another was given. */
  expected?: string;
  isUnknownKey?: boolean;
}

const MAX_UNKNOWN_KEYS = 20;

const TYPE_NAMES: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "an object",
  record: "an object",
};

/** Parses with a zod schema, and words what is wrong for the person who typed it. No message repeats a value. */
export function parseWith<Value>(
  schema: z.ZodType<Value>,
  value: unknown,
): { data: Value; errors?: undefined } | { errors: SchemaError[] } {
  const result = schema.safeParse(value, { error: wordIssue });
  return result.success ? { data: result.data } : { errors: result.error.issues.flatMap(errorsOf) };
}

export function unknownKeyMessage(key: string, known: readonly string[]): string {
  return `is not a known key${didYouMean(key, known) || ` (known: ${known.join(", ")})`}`;
}

function wordIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return "is required";
  switch (issue.code) {
    case "invalid_type":
      return `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
    case "invalid_value":
      return mustBeOneOf(issue.values, issue.input);
    case "invalid_union": {
      const { options, discriminator, input } = issue;
      if (!Array.isArray(options) || !isJsonObject(input)) return undefined;
      return mustBeOneOf(options, input[String(discriminator)]);
    }
    case "too_small":
      if (issue.origin === "string" || issue.origin === "array") return "must not be empty";
      return `must be ${issue.inclusive ? "at least" : "over"} ${issue.minimum}`;
    case "too_big":
      if (issue.origin === "string") return `must be at most ${issue.maximum} characters long`;
      return issue.origin === "array" ? `must have at most ${issue.maximum} items` : `must be at most ${issue.maximum}`;
    case "unrecognized_keys":
      // Only here is the schema at hand, so its keys ride in the message to `errorsOf`.
      return issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape).join() : "";
    default:
      return undefined;
  }
}

function mustBeOneOf(values: readonly unknown[], given: unknown): string {
  const names = values.map(String);
  const hint = typeof given === "string" ? didYouMean(given, names) : "";
  return `must be ${names.length > 1 ? "one of " : ""}${names.join(", ")}${hint}`;
}

function errorsOf(issue: z.core.$ZodIssue): SchemaError[] {
  const { path, message } = issue;
  if (issue.code === "unrecognized_keys") {
    const keys = issue.keys.slice(0, MAX_UNKNOWN_KEYS);
    return keys.map((key) => ({
      path: [...path, key],
      message: unknownKeyMessage(key, message.split(",")),
      isUnknownKey: true,
    }));
  }
  if (issue.code === "invalid_union" && issue.errors.length > 0) {
    const [likeliest = []] = issue.errors.toSorted((a, b) => unlikeliness(a) - unlikeliness(b));
    return likeliest.flatMap(errorsOf).map((error) => ({ ...error, path: [...path, ...error.path] }));
  }
  return [{ path, message, expected: issue.code === "invalid_type" ? issue.expected : undefined }];
}

/** How far a value is from one form of a union: being of another type altogether counts most, then foreign keys. */
function unlikeliness(issues: z.core.$ZodIssue[]): number {
  const weights = issues.map((issue) => {
    if (issue.code !== "unrecognized_keys") return issue.path.length === 0 ? 1000 : 1;
    const keys = issue.keys.slice(0, MAX_UNKNOWN_KEYS);
    return keys.length + 10 * keys.filter((key) => !nearest(key, issue.message.split(","))).length;
  });
  return weights.reduce((sum, weight) => sum + weight, 0);
}
