import type { z } from "zod";
import { messageOf } from "../contract/errors.ts";
import { isJsonObject, MAX_JSON_DEPTH } from "../contract/json.ts";
import { parseWith, type SchemaError } from "../contract/schema-errors.ts";
import { pathText } from "../contract/wording.ts";
import { governanceKeys } from "../definitions/rules.ts";
import type { Environment } from "../settings/environment.ts";
import { type Expansion, expand } from "./expand.ts";
import type { Path, YamlSource } from "./yaml-source.ts";
import { FREE_FORM_KEYS } from "./yaml-source.ts";

export interface RegistryError {
  /** Absolute. */
  file: string;
  line?: number;
  cause: string;
}

export interface Place {
  file: string;
  source: YamlSource;
  path: Path;
}

const URL_KEYS: readonly PropertyKey[] = ["url", "base_url", "token_url"];
const SAFEGUARD_KEYS = new Set<PropertyKey>([
  ...Object.keys(governanceKeys),
  "callback",
  "input_trust",
  "ungoverned_calls",
]);
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?$/;

/** One binding, tool or agent as it was written. Paths given to its methods start from it. */
export class Entry {
  readonly #place: Place;
  readonly #errors: RegistryError[];
  readonly #expansions = new Map<string, Expansion & { path: Path }>();
  readonly #invalidPaths = new Set<string>();

  constructor(place: Place, errors: RegistryError[]) {
    this.#place = place;
    this.#errors = errors;
  }

  get file(): string {
    return this.#place.file;
  }

  /** Each scalar that held a reference to the environment. */
  get expansions(): (Expansion & { path: Path })[] {
    return [...this.#expansions.values()];
  }

  usesEnvironment(path: Path): boolean {
    return Boolean(this.#expansions.get(pathText(path))?.used.size);
  }

  /** Only the first error at a path is kept: any others follow from it. */
  report(path: Path, message: string): void {
    const fullPath = [...this.#place.path, ...path];
    const subject = pathText(fullPath);
    if (this.#invalidPaths.has(subject)) return;
    this.#invalidPaths.add(subject);
    this.#errors.push({ file: this.file, line: this.#place.source.lineOf(fullPath), cause: `${subject} ${message}` });
  }

  /** Undefined, with the errors reported, if it does not fit the schema. */
  read<Value>(schema: z.ZodType<Value>, written: unknown, environment: Environment): Value | undefined {
    const value = this.#prepare(written, [], environment);
    let result = parseWith(schema, value);
    if (result.errors) {
      for (const error of result.errors) this.#mend(value, error);
      result = parseWith(schema, value);
    }
    // A key that is indented too little is read as the name of another definition.
    const hint = isJsonObject(written)
      ? ""
      : ". Check the indentation: a definition's keys go further in than its name";
    for (const { path, message } of result.errors ?? []) this.report(path, message + hint);
    return result.errors || this.#invalidPaths.size > 0 ? undefined : result.data;
  }

  /** A copy with references filled in. */
  #prepare(value: unknown, path: Path, environment: Environment): unknown {
    if (path.length > MAX_JSON_DEPTH) return this.report(path.slice(0, 1), `is nested over ${MAX_JSON_DEPTH} deep`);
    if (typeof value === "string") return value.includes("${") ? this.#expand(value, path, environment) : value;
    if (Array.isArray(value)) return value.map((item, index) => this.#prepare(item, [...path, index], environment));
    if (typeof value === "number" && !Number.isFinite(value)) return this.report(path, "must be a finite number");
    if (!isJsonObject(value)) return value;
    const members = Object.entries(value).map(
      ([key, member]) => [key, this.#prepare(member, [...path, key], environment)] as const,
    );
    return Object.fromEntries(members.filter(([, member]) => member !== undefined));
  }

  #expand(source: string, path: Path, environment: Environment): unknown {
    try {
      const expansion = expand(source, environment);
      this.#expansions.set(pathText(path), { ...expansion, path });
      if (expansion.startsEmpty && expansion.text.startsWith("/") && isUrl(path)) return "";
      if (!isFreeForm(path)) return expansion.text;
      // Quotes keep a value as text, as in YAML itself. A model's `parameters` are typed regardless, since `{ }` needs them.
      const isTyped = this.#scalarAt(path)?.type === "PLAIN" || this.#place.path[0] === "models";
      if (!isTyped) return expansion.text;
      return expansion.text === "" && typeof path.at(-1) === "string" ? undefined : typed(expansion.text);
    } catch (error) {
      this.report(path, messageOf(error));
      return source;
    }
  }

  /** Takes a blank value as absent, and gives a scalar the type that the schema asks for where it has one meaning. */
  #mend(root: unknown, { path, expected, message, isUnknownKey }: SchemaError): void {
    const parent = path.slice(0, -1).reduce(memberOf, root);
    const key = path.at(-1);
    if (isUnknownKey || key === undefined || typeof parent !== "object" || parent === null) return;
    const value = memberOf(parent, key);
    const isEmptyReference = value === "" && this.#expansions.has(pathText(path));
    if (value === null || (isEmptyReference && (expected || message === "must not be empty"))) {
      if (Array.isArray(parent) || !mayBeBlank(this.#place.path[0], path)) return;
      Reflect.deleteProperty(parent, key);
    } else if (typeof value === "string" && (expected === "number" || expected === "boolean")) {
      Reflect.set(parent, key, typed(value.trim().toLowerCase()));
    } else if (expected === "string" && (typeof value === "number" || typeof value === "boolean")) {
      // The text is taken as written, so that 1.10 and 007 keep their digits.
      Reflect.set(parent, key, this.#scalarAt(path)?.source ?? String(value));
    }
  }

  #scalarAt(path: Path) {
    return this.#place.source.scalarAt([...this.#place.path, ...path]);
  }
}

/** Taken as absent, these would drop a gate, a fixed argument or a credential without a word. */
function mayBeBlank(section: PropertyKey | undefined, path: Path): boolean {
  const [key = "", member] = path;
  if (section === "approvers" || section === "budgets") return false;
  if (key === "approval") return member === "window_ms";
  if (SAFEGUARD_KEYS.has(key)) return key === "rules" && path[2] === "reason";
  if (key === "auth") return path.length === 3;
  return member === undefined || !(key === "fixed_args" || key === "headers" || key === "env");
}

function isUrl(path: Path): boolean {
  return URL_KEYS.includes(path[path[0] === "auth" ? 2 : 0] ?? "");
}

function isFreeForm([key = ""]: Path): boolean {
  return FREE_FORM_KEYS.includes(key);
}

function memberOf(parent: unknown, key: PropertyKey): unknown {
  return typeof parent === "object" && parent !== null && Object.hasOwn(parent, key)
    ? Reflect.get(parent, key)
    : undefined;
}

function typed(text: string): string | number | boolean {
  if (text === "true" || text === "false") return text === "true";
  return NUMBER.test(text) && Math.abs(Number(text)) <= Number.MAX_SAFE_INTEGER ? Number(text) : text;
}
