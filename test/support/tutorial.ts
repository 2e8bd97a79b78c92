import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { freePort } from "./server-process.ts";

const PATIENCE = { timeout: 60_000, interval: 20 };
const PLACEHOLDER = /<([a-z]+-id)>/g;
const ROUTINE_LOG = /^\{"level":"info".*\n/gm;

const difference = (shown: string, output: string) =>
  `The tutorial shows:\n${shown}\nBut what came back is:\n${output}`;

/**
 * A fenced block. The words after its language say what a reader does with it:
 *
 * - `write=FILE`, `append=FILE`: saves it.
 * - `sh`: types it. It ends with the code `exit=N` or 0, unless it says `interrupt` or has a `terminal=NAME` to itself.
 * - `text`: sees it, as the output of the command before, or in `terminal=NAME`.
 */
export interface Snippet {
  language: string;
  options: Record<string, string | undefined>;
  text: string;
  /** The prose since the block before. */
  lead: string;
}

export function readTutorial(): Snippet[] {
  const page = readFileSync(new URL("../../docs/tutorial.md", import.meta.url), "utf8");
  return [...page.matchAll(/(.*?)^```(\w*)([^\n]*)\n(.*?)^```$/gms)].map(([, lead, language, words, text]) => ({
    language,
    options: Object.fromEntries(words.split(" ").map((word) => [...word.split("="), ""].slice(0, 2))),
    text,
    lead,
  }));
}

/** A line that is only `…` stands for any lines, and within a line it stands for any text. */
export function patternOf(shown: string): string {
  const named = new Set<string>();
  const group = (_: string, placeholder: string) => {
    const name = placeholder.replace("-", "_");
    if (named.has(name)) return `\\k<${name}>`;
    named.add(name);
    return `(?<${name}>[0-9a-f-]{36})`;
  };
  const literal = (line: string) => line.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return shown
    .split("\n")
    .slice(0, -1)
    .map((line) =>
      line === "…" ? "(?:.*\\n)*?" : `${literal(line).replaceAll("…", ".*").replace(PLACEHOLDER, group)}\\n`,
    )
    .join("");
}

/** Follows the tutorial in `folder` as a reader would, but on free ports. `replacements` changes other text. */
export async function startReader(folder: string, env: NodeJS.ProcessEnv, replacements: Record<string, string> = {}) {
  const ports = { 8765: String(await freePort()), 8900: String(await freePort()) };
  const changes = { ...ports, ...replacements };
  const localised = (text: string) =>
    text.replace(new RegExp(Object.keys(changes).join("|"), "g"), (found) => changes[found]);
  const values: Record<string, string> = {};
  const terminals: Record<string, ReturnType<typeof type>> = {};
  /** The shell variables that the reader has set. */
  let assignments = "";

  function type(command: string) {
    const script = `exec 2>&1\n${assignments}${command.replace(PLACEHOLDER, (_, name) => values[name.replace("-", "_")])}`;
    assignments += command.match(/^\w+=\S+\n/gm)?.join("") ?? "";
    const shell = spawn("sh", ["-ec", script], {
      cwd: folder,
      env: { ...env, PORT: ports[8765] },
      detached: true,
      stdio: ["ignore", "pipe", "inherit"],
    });
    let isOver = false;
    const exited = once(shell, "close").then(([code]) => {
      isOver = true;
      return code;
    });
    const signal = async (name: NodeJS.Signals) => {
      if (!isOver && shell.exitCode === null) process.kill(-Number(shell.pid), name);
      await exited;
    };
    const terminal = { unread: "", exited, signal };
    shell.stdout.setEncoding("utf8").on("data", (text) => {
      terminal.unread += text;
    });
    onTestFinished(() => signal("SIGKILL"));
    return terminal;
  }

  /** Waits until a terminal that is still running has printed `shown` next. */
  const read = (terminal: { unread: string }, shown: string) =>
    vi.waitFor(() => {
      const match = new RegExp(`^${patternOf(shown)}`).exec(terminal.unread);
      if (!match) throw new Error(difference(shown, terminal.unread));
      terminal.unread = terminal.unread.slice(match[0].length);
    }, PATIENCE);

  /** A wrong output does not end the test, so that one run lists them all. */
  async function run({ options, text }: Snippet, shown: string) {
    const terminal = type(text);
    if ("interrupt" in options) {
      await read(terminal, shown);
      return terminal.signal("SIGINT");
    }
    const code = await terminal.exited;
    const output = terminal.unread;
    expect(code, `${text}${output}`).toBe(Number(options.exit ?? 0));
    if ("install" in options) return;
    expect.soft(new RegExp(`^${patternOf(shown)}$`).test(output), difference(shown, output)).toBe(true);
    for (const line of shown.split("\n"))
      Object.assign(values, new RegExp(patternOf(`${line}\n`)).exec(output)?.groups);
  }

  return {
    serviceUrl: `http://127.0.0.1:${ports[8765]}`,
    async follow(snippets: Snippet[]) {
      const left = snippets.map((snippet) => ({ ...snippet, text: localised(snippet.text) }));
      for (let snippet = left.shift(); snippet; snippet = left.shift()) {
        const { language, options, text, lead } = snippet;
        const file = options.write ?? options.append;
        if (file) {
          expect(lead, "The prose names the file.").toContain(`\`${file}\``);
          (options.write ? writeFileSync : appendFileSync)(join(folder, file), text);
        } else if (language === "text" && options.terminal) {
          await read(terminals[options.terminal], text);
        } else if (language === "sh" && options.terminal) {
          terminals[options.terminal] = type(text);
        } else if (language === "sh") {
          const isOutput = left[0]?.language === "text" && !left[0].options.terminal;
          await run(snippet, isOutput ? (left.shift()?.text ?? "") : "");
        } else throw new Error(`Nothing says what a reader does with this block:\n${text}`);
      }
      for (const [name, { unread }] of Object.entries(terminals))
        expect(unread.replace(ROUTINE_LOG, ""), `Not shown, in ${name}`).toBe("");
    },
  };
}

/** The snippets that need no n8n, and those from the first that does. */
export function splitAtN8n(snippets: Snippet[]): [Snippet[], Snippet[]] {
  const at = snippets.findIndex(({ options }) => "n8n" in options);
  return [snippets.slice(0, at), snippets.slice(at)];
}
