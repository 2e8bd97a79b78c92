import { readdirSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { ConfigurationError } from "../contract/errors.ts";

const MAX_ENTRIES = 100_000;

/** The files under a folder whose names match. Like the registry, it follows links and skips dot names and packages. */
export function findFiles(folder: string, pattern: RegExp): string[] {
  const files: string[] = [];
  const seen = new Set<string>();
  const pending = [folder];
  for (const path of pending) {
    if (pending.length > MAX_ENTRIES) throw new ConfigurationError(`${folder} holds over ${MAX_ENTRIES} files.`);
    if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) {
      if (pattern.test(path)) files.push(path);
    } else if (!seen.has(realpathSync(path))) {
      seen.add(realpathSync(path));
      const names = readdirSync(path).filter((name) => !/^(\.|(node_modules|lost\+found)$)/.test(name));
      for (const name of names.sort()) pending.push(join(path, name));
    }
  }
  return files;
}
