import { ConfigurationError } from "../contract/errors.ts";
import { nearest } from "../contract/wording.ts";
import { readTextFile, withoutFileSuffix } from "./environment.ts";
import type { Misspelling, Settings } from "./settings.ts";
import type { Variables } from "./variables.ts";
import { walkFolder } from "./walk-folder.ts";

/** A short name is allowed no slip but case and punctuation, or `POST` would be taken for `PORT`. */
const slipsAllowed = (length: number) => (length < 7 ? 0 : length < 14 ? 1 : 2);

/** Variables that nothing reads, and that are a slip away from a setting that is unset. Call it after every read. */
export function findMisspellings(variables: Variables, graphsDir: string): Misspelling[] {
  const unset = [...variables.known].filter((name) => !variables.isSet(name));
  const suspects = Object.keys(variables.environment).flatMap((written) => {
    const name = withoutFileSuffix(written);
    const meant = variables.known.has(name) ? undefined : nearest(name, unset, slipsAllowed);
    return meant ? [{ written, name, meant }] : [];
  });
  const referenced = suspects.length > 0 ? namesReferencedIn(graphsDir) : new Set();
  return suspects
    .filter(({ name, written }) => !referenced.has(name) && !referenced.has(written))
    .map(({ written, meant }) => ({
      isInDotEnv: variables.isInDotEnv(written),
      message: variables.describe(written, `is not a setting, so it has no effect. Did you mean ${meant}?`),
    }));
}

/** For `validate` and `doctor`. The real environment also holds other programs' variables, so only `.env` can fail. */
export function refuseMisspellings({ misspellings }: Pick<Settings, "misspellings">): void {
  const lines = misspellings.flatMap(({ isInDotEnv, message }) => (isInDotEnv ? [message] : []));
  if (lines.length > 0) throw new ConfigurationError(lines.join("\n"));
}

/** A file that cannot be read is passed over, because loading the registry reports it. */
function namesReferencedIn(graphsDir: string): Set<string> {
  const names = walkFolder(graphsDir, /\.ya?ml$/i, () => {}).flatMap((file) => {
    try {
      return readTextFile(file).match(/(?<=\$\{)\w+/g) ?? [];
    } catch {
      return [];
    }
  });
  return new Set(names);
}
