import { ConfigurationError, messageOf } from "../contract/errors.ts";
import { type Environment, readVariable, withDotEnv } from "./environment.ts";
import type { Parser } from "./values.ts";

/** Reads variables one by one and gathers their errors, so that an operator sees them all at once. */
export class Variables {
  /** With `.env` applied, and `NAME_FILE` for each name read so far. */
  readonly environment: Record<string, string | undefined>;
  /** The names that have been read, set or not. */
  readonly known = new Set<string>();
  readonly #lines: ReadonlyMap<string, number>;
  readonly #cwd: string;
  readonly #errors: string[] = [];

  constructor(real: Environment, cwd: string) {
    const { environment, lines } = withDotEnv(real, cwd);
    this.environment = environment;
    this.#lines = lines;
    this.#cwd = cwd;
  }

  /** Undefined if it is unset or wrong. */
  read<Value>(name: string, parse: Parser<Value>): Value | undefined {
    this.known.add(name);
    const text = this.#attempt(`${name}_FILE`, () => readVariable(this.environment, name, this.#cwd))?.trim();
    if (text === undefined) return undefined;
    this.environment[name] = text;
    delete this.environment[`${name}_FILE`];
    return this.#attempt(name, () => parse(text));
  }

  /** Whether the operator gave it at all, even wrongly. */
  isSet(name: string): boolean {
    return Boolean(this.environment[name] ?? this.environment[`${name}_FILE`]);
  }

  isInDotEnv(name: string): boolean {
    return this.#lines.has(name);
  }

  /** A sentence about a variable, with its line if it came from `.env`. */
  describe(name: string, message: string): string {
    const line = this.#lines.get(name) ?? this.#lines.get(`${name}_FILE`);
    return `${line ? `.env:${line}: ` : ""}${name} ${message}`;
  }

  report(name: string, message: string): void {
    this.#errors.push(this.describe(name, message));
  }

  throwErrors(): void {
    if (this.#errors.length > 0) throw new ConfigurationError(this.#errors.join("\n"));
  }

  #attempt<Value>(name: string, work: () => Value): Value | undefined {
    try {
      return work();
    } catch (error) {
      this.report(name, messageOf(error));
      return undefined;
    }
  }
}
