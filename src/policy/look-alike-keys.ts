import type { FieldError } from "../contract/errors.ts";
import { isJsonObject, type Json, type JsonObject } from "../contract/json.ts";
import { pathText } from "../contract/wording.ts";
import type { Rule } from "../definitions/rules.ts";
import { boundedCache } from "./bounded-cache.ts";
import { pathsRead } from "./cel-paths.ts";
import { declaredMembers } from "./declared-arguments.ts";

const MAX_ERRORS = 10;
const MAX_CACHED_EXPRESSIONS = 1000;
const cachedPaths = boundedCache<string[][]>(MAX_CACHED_EXPRESSIONS);

const fold = (key: string) => key.toUpperCase().toLowerCase();

export function argumentsReadBy(rules: readonly Rule[]): string[][] {
  const sources = rules.flatMap(({ when, count, per }) => [when, count, per]).filter((source) => source !== undefined);
  return sources.flatMap((source) => cachedPaths(source, () => pathsRead(source, "args")));
}

function schemaDeclaring(path: readonly string[]): JsonObject {
  return path.reduceRight<JsonObject>((inner, key) => ({ properties: { [key]: inner } }), {});
}

/**
 * Finds the undeclared keys that differ only in case from one in the schema or in `otherPaths`. Many servers read keys
 * without regard to case, so `Amount` could reach one as the `amount` that no rule saw.
 */
export function findLookAlikeKeys(parameters: JsonObject, args: JsonObject, otherPaths: string[][]): FieldError[] {
  const errors: FieldError[] = [];
  // All the rows of a list have the same schemas, which are therefore read once.
  const known = new Map<Json[], { members: Map<string, Json[]>; byFolded: Map<string, string> }>();
  const declaredIn = (schemas: Json[]) => {
    let declared = known.get(schemas);
    if (!declared) {
      const members = declaredMembers(parameters, schemas);
      declared = { members, byFolded: new Map([...members.keys()].map((key) => [fold(key), key])) };
      known.set(schemas, declared);
    }
    return declared;
  };
  const visit = (schemas: Json[], value: Json, path: (string | number)[]): void => {
    if (typeof value !== "object" || value === null) return;
    const { members, byFolded } = declaredIn(schemas);
    if (members.size === 0) return;
    if (Array.isArray(value)) for (const [index, item] of value.entries()) visit(schemas, item, [...path, index]);
    for (const [key, member] of Object.entries(isJsonObject(value) ? value : {})) {
      const own = members.get(key);
      const meant = own ? undefined : byFolded.get(fold(key));
      if (own) visit(own, member, [...path, key]);
      if (meant !== undefined && errors.length < MAX_ERRORS)
        errors.push({ path: pathText([...path, key]), message: `differs from ${meant} only in case: leave it out` });
    }
  };
  visit([parameters, ...otherPaths.map(schemaDeclaring)], args, []);
  return errors;
}
