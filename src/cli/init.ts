import { constants, copyFileSync, lstatSync, mkdirSync, readdirSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { ConfigurationError } from "../contract/errors.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import type { Terminal } from "./terminal.ts";

const PACKAGE = fileURLToPath(new URL("../..", import.meta.url));

/** Where each file goes, and where in the package it comes from. */
const FILES = {
  "graphs/models.yaml": "graphs/models.yaml",
  "graphs/account-cleaner.yaml": "templates/account-cleaner.yaml",
  "graphs/account-cleaner.test.yaml": "templates/account-cleaner.test.yaml",
  "graphs/accounts.ts": "templates/accounts.ts",
  ".env": "templates/env",
  ".gitignore": "templates/gitignore",
};

const nextSteps = (command: string, where: string) => `
Next${where}:
  ${command} test             runs the cases, and needs no model
  ${command} doctor           once .env names a model server
  ${command} serve --watch    with the console at http://127.0.0.1:8765/console/
  ${command} invoke account-cleaner "Remove the stale accounts." --tools list_accounts,delete_accounts`;

const exists = (path: string) => lstatSync(path, { throwIfNoEntry: false }) !== undefined;

export function init(terminal: Terminal, folder: string): ExitCode {
  const { cwd } = terminal.host;
  const root = resolve(cwd, folder);
  const graphs = join(root, "graphs");
  // Even under other file names, a second `default` model would break the registry that is there.
  if (exists(graphs) && readdirSync(graphs).some((name) => !name.startsWith(".")))
    throw new ConfigurationError(`${graphs} is not empty, so nothing was written. Give init another folder.`);
  mkdirSync(graphs, { recursive: true });
  const result = { written: [] as string[], kept: [] as string[] };
  for (const [name, source] of Object.entries(FILES)) {
    const path = join(root, name);
    const outcome = exists(path) ? "kept" : "written";
    if (outcome === "written") copyFileSync(join(PACKAGE, source), path, constants.COPYFILE_EXCL);
    result[outcome].push(relative(cwd, path));
    terminal.say(`${outcome.padEnd(8)}${relative(cwd, path)}`);
  }
  terminal.say(nextSteps(terminal.command, root === cwd ? "" : `, in ${folder}`));
  terminal.data(result);
  return EXIT.ok;
}
