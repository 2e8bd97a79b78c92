import { walkFolder } from "../settings/walk-folder.ts";

export function findRegistryFiles(directory: string, onError: (path: string, cause: string) => void): string[] {
  return walkFolder(directory, /(?<!\.test)\.ya?ml$/i, onError);
}
