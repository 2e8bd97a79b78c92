import { statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { messageOf } from "../contract/errors.ts";
import type { JsonObject } from "../contract/json.ts";
import { didYouMean, quote } from "../contract/wording.ts";
import { celError } from "../policy/cel.ts";
import { compileSchema } from "../policy/json-schema.ts";
import { fileErrorOf } from "../settings/environment.ts";
import { isHttpUrl } from "../settings/values.ts";
import type { Entry } from "./entry.ts";
import type { Path } from "./yaml-source.ts";

/** What the OpenAI format allows a function to be called. */
export const FUNCTION_NAME = /^[A-Za-z0-9_-]{1,64}$/;

const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;
const HEADER_VALUE = /^[\t -~\u0080-\u00ff]*$/;

/** Empty is allowed: it means unavailable. The message never repeats the URL. */
export function checkUrl(entry: Entry, path: Path, url: string): void {
  if (url !== "" && !isHttpUrl(url))
    entry.report(path, "must be a URL that starts with http:// or https:// and has no spaces");
}

export function checkHeaders(entry: Entry, headers: Record<string, string>): void {
  for (const [name, value] of Object.entries(headers)) {
    if (!HEADER_NAME.test(name)) entry.report(["headers", name], "is not a valid header name");
    checkHeaderValue(entry, ["headers", name], value);
  }
}

export function checkHeaderValue(entry: Entry, path: Path, value: string): void {
  if (!HEADER_VALUE.test(value))
    entry.report(path, "holds a line break or another character that a header cannot carry");
}

export function checkCel(entry: Entry, path: Path, source: string, variables: string[], types?: string[]): void {
  const error = celError(source, variables, types);
  if (!error) return;
  const unknown = /^Unknown variable: (\w+)/.exec(error)?.[1];
  const hint = unknown
    ? didYouMean(unknown, variables) ||
      ` (it can read ${variables.join(", ")}; text needs quotes within the expression)`
    : "";
  entry.report(path, `is not valid CEL: ${error}${hint}`);
}

export function checkSchema(entry: Entry, key: string, schema: JsonObject | undefined): void {
  try {
    if (schema) compileSchema(schema);
  } catch (error) {
    entry.report([key], `is not a valid JSON Schema: ${messageOf(error)}`);
  }
}

export function checkReference(entry: Entry, path: Path, kind: string, name: string, known: ReadonlySet<string>): void {
  if (!known.has(name))
    entry.report(path, `names the ${kind} ${quote(name)}, which is not defined${didYouMean(name, known)}`);
}

/** The absolute path of a file named relative to the entry's own, or undefined with the error reported. */
export function locateFile(entry: Entry, key: string, written: string): string | undefined {
  const path = resolve(dirname(entry.file), written.replaceAll("\\", "/"));
  try {
    if (statSync(path).isFile()) return path;
    entry.report([key], `names ${quote(written)}, which is not a file`);
  } catch (error) {
    entry.report(
      [key],
      `names ${quote(written)}, which ${fileErrorOf(error)} (a path starts from this YAML file's folder)`,
    );
  }
  return undefined;
}
