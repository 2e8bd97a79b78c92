import { readdirSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileErrorOf } from "../settings/environment.ts";

const MAX_ENTRIES = 100_000;

/** The registry's files in a stable order, each once however many links lead to it. */
export function findRegistryFiles(directory: string, onError: (path: string, cause: string) => void): string[] {
  const files: string[] = [];
  const seen = new Set<string>();
  const pending = [directory];
  for (const path of pending) {
    try {
      const realPath = realpathSync(path);
      const isFolder = statSync(realPath).isDirectory();
      if (seen.has(realPath) || !(isFolder || isRegistryFile(path))) continue;
      seen.add(realPath);
      if (!isFolder) files.push(path);
      // Skipping dot names also skips the `..data` copies in a Kubernetes ConfigMap, and editors' lock files.
      else
        for (const name of readdirSync(path).sort())
          if (!/^\.|^node_modules$/.test(name)) pending.push(join(path, name));
    } catch (error) {
      const isBrokenLink = ["ENOENT", "ELOOP"].includes((error as NodeJS.ErrnoException).code ?? "");
      // Only root may read `lost+found`, which a mounted volume brings with it.
      if (isRegistryFile(path) || !(isBrokenLink || path.endsWith("lost+found"))) onError(path, fileErrorOf(error));
    }
    if (pending.length > MAX_ENTRIES) {
      onError(directory, `holds over ${MAX_ENTRIES} files: point GRAPHS_DIR at the registry's own folder`);
      return [];
    }
  }
  return files;
}

function isRegistryFile(path: string): boolean {
  return /(?<!\.test)\.ya?ml$/i.test(path);
}
