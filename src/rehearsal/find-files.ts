import { ConfigurationError } from "../contract/errors.ts";
import { walkFolder } from "../settings/walk-folder.ts";

/** The files under a folder whose paths match. Throws at the first that cannot be read. */
export function findFiles(folder: string, pattern: RegExp): string[] {
  return walkFolder(folder, pattern, (path, cause) => {
    throw new ConfigurationError(`${path} ${cause}.`);
  });
}
