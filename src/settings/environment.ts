import { readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { parse } from "dotenv";
import { decodeText, EncodingError, lineOf } from "../contract/decode-text.ts";
import { ConfigurationError, messageOf } from "../contract/errors.ts";

export type Environment = Readonly<Record<string, string | undefined>>;

export const MAX_FILE_BYTES = 4 * 1024 * 1024;

const FILE_ERRORS: Record<string, string> = {
  ENOENT: "does not exist",
  ENOTDIR: "does not exist",
  EACCES: "may not be read by this user",
  ELOOP: "is a link that leads back to itself",
};

/** A file's text, with `\n` for line ends. Errors read on from the file's name. */
export function readTextFile(path: string): string {
  try {
    const stats = statSync(path);
    if (stats.isDirectory()) throw new Error("is a folder, not a file");
    if (stats.size > MAX_FILE_BYTES) throw new Error(`is over ${MAX_FILE_BYTES} bytes`);
    const text = decodeText(readFileSync(path)).replace(/\r\n?/g, "\n");
    // UTF-16 with no byte-order mark passes for UTF-8, and every setting in it would be ignored in silence.
    if (text.includes("\0")) throw new EncodingError(lineOf(text, "\0"));
    return text;
  } catch (error) {
    if (error instanceof EncodingError) throw error;
    throw new Error(fileErrorOf(error), { cause: error });
  }
}

export function fileErrorOf(error: unknown): string {
  return FILE_ERRORS[(error as NodeJS.ErrnoException).code ?? ""] ?? messageOf(error);
}

/** `NAME`, or else what the file at `NAME_FILE` holds. Empty is unset. Errors read on from `NAME_FILE`. */
export function readVariable(environment: Environment, name: string, cwd = process.cwd()): string | undefined {
  const value = Object.hasOwn(environment, name) ? environment[name] : undefined;
  const file = environment[`${name}_FILE`];
  if (!file) return value || undefined;
  if (value) throw new Error(`is set, and so is ${name}: keep only one of them`);
  try {
    return readTextFile(resolve(cwd, file.trim())).trim() || undefined;
  } catch (error) {
    // The path is left out, in case the secret itself was put there by mistake.
    throw new Error(`names a path that ${messageOf(error)}`, { cause: error });
  }
}

/** The real environment over `.env`, less empty values, and the line of each variable that `.env` supplied. */
export function withDotEnv(real: Environment, cwd: string) {
  const text = readDotEnv(resolve(cwd, ".env"));
  const environment = Object.fromEntries(Object.entries(real).filter(([, value]) => value?.trim()));
  const overridden = new Set(Object.keys(environment).map(withoutFileSuffix));
  const lines = new Map<string, number>();
  const namesByLine = text.split("\n").map((line) => /^\s*(?:export\s+)?([\w.-]+)\s*[=:]/.exec(line)?.[1]);
  for (const [name, value] of Object.entries(parse(text))) {
    if (!value.trim() || overridden.has(withoutFileSuffix(name))) continue;
    environment[name] = value;
    lines.set(name, namesByLine.lastIndexOf(name) + 1);
  }
  return { environment, lines };
}

export function withoutFileSuffix(name: string): string {
  return name.replace(/_FILE$/, "");
}

function readDotEnv(path: string): string {
  // A folder of this name is a Python environment, or Docker's stand-in for a file that was not there to mount.
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? true) return "";
  try {
    return readTextFile(path);
  } catch (error) {
    if (!(error instanceof EncodingError)) throw new ConfigurationError(`.env ${messageOf(error)}`);
    throw new ConfigurationError(`.env:${error.line}: ${error.message}. Save the file as UTF-8.`);
  }
}
