import { stringifyExact } from "../contract/exact-numbers.ts";

/** Controls, format and direction marks, odd spaces, and whatever else draws nothing. */
const UNSEEN = /(?![\n ])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

export const COMMAND_NAME = "synedrix-runtime";

/** All that a command knows of its process. */
export interface Host {
  env: Readonly<Record<string, string | undefined>>;
  cwd: string;
  stdin: AsyncIterable<Buffer>;
  stdout(text: string): void;
  stderr(text: string): void;
}

/** The escapes are JSON's, so JSON that has been through this still holds the same value. */
export function visible(text: string): string {
  const escaped = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(UNSEEN, (character) => character.split("").map(escaped).join(""));
}

/** Someone else's text, kept from passing for a line of ours. */
export function oneLine(text: unknown): string {
  return String(text).replaceAll("\n", "\\n");
}

export function indented(text: string, margin = "  "): string {
  return margin + text.replaceAll("\n", `\n${margin}`);
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** The only way to print, so that no text from a model or a tool reaches a terminal as a command. */
export class Terminal {
  readonly host: Host;
  readonly isJson: boolean;

  constructor(host: Host, isJson: boolean) {
    this.host = host;
    this.isJson = isJson;
  }

  /** The command as a hint should spell it. Whoever came through npx may not have it on their PATH. */
  get command(): string {
    return this.host.env.npm_command === "exec" ? `npx ${COMMAND_NAME}` : COMMAND_NAME;
  }

  /** A result for people. With `--json` it is left out. */
  say(text: string): void {
    if (!this.isJson) this.host.stdout(`${visible(text)}\n`);
  }

  /** Progress and advice, on standard error. With `--json` it is left out. */
  note(text: string): void {
    if (!this.isJson) this.warn(text);
  }

  /** On standard error, with `--json` too. */
  warn(text: string): void {
    this.host.stderr(`${visible(text)}\n`);
  }

  /** The result for programs, printed only with `--json`. */
  data(value: unknown): void {
    if (this.isJson) this.host.stdout(`${visible(stringifyExact(value, 2))}\n`);
  }

  /** A value in its stored form, as an audit export must be, with or without `--json`. */
  json(value: unknown): void {
    this.host.stdout(`${visible(JSON.stringify(value, null, 2))}\n`);
  }
}
