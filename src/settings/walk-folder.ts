import { readdirSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileErrorOf } from "./environment.ts";

const MAX_ENTRIES = 100_000;
/** Dot names include a ConfigMap's `..data` copies and editors' lock files. Only root may read a volume's `lost+found`. */
const SKIPPED = /^(\.|(node_modules|lost\+found)$)/;

/** The files under a folder whose paths match, in a stable order, and each once however many links lead to it. */
export function walkFolder(folder: string, pattern: RegExp, onError: (path: string, cause: string) => void): string[] {
  const files: string[] = [];
  const seen = new Set<string>();
  const pending = [folder];
  for (const path of pending) {
    try {
      const realPath = realpathSync(path);
      const isFolder = statSync(realPath).isDirectory();
      if (seen.has(realPath) || !(isFolder || pattern.test(path))) continue;
      seen.add(realPath);
      if (!isFolder) files.push(path);
      else for (const name of readdirSync(path).sort()) if (!SKIPPED.test(name)) pending.push(join(path, name));
    } catch (error) {
      const isBrokenLink = ["ENOENT", "ELOOP"].includes((error as NodeJS.ErrnoException).code ?? "");
      if (pattern.test(path) || !isBrokenLink) onError(path, fileErrorOf(error));
    }
    if (pending.length > MAX_ENTRIES) {
      onError(folder, `holds over ${MAX_ENTRIES} files: name the registry's own folder instead`);
      return [];
    }
  }
  return files;
}
