import { messageOf } from "../contract/errors.ts";
import type { JsonObject } from "../contract/json.ts";
import type { Rule } from "../definitions/rules.ts";
import { compileSchema } from "./json-schema.ts";
import { argumentsReadBy, findLookAlikeKeys } from "./look-alike-keys.ts";

export interface ArgumentError {
  path: string;
  message: string;
}

/** What is wrong with a call's arguments, whether a model or a reviewer wrote them. */
export function checkArguments(
  parameters: JsonObject,
  args: JsonObject,
  fixedNames: string[],
  rules: readonly Rule[] = [],
): ArgumentError[] {
  const fixed = fixedNames.filter((name) => Object.hasOwn(args, name));
  if (fixed.length > 0) return fixed.map((path) => ({ path, message: "is fixed by the registry" }));
  try {
    const errors = compileSchema(parameters)(args);
    if (errors.length > 0) return errors;
    return findLookAlikeKeys(parameters, args, [...fixedNames.map((name) => [name]), ...argumentsReadBy(rules)]);
  } catch (error) {
    return [{ path: "", message: `the schema cannot be checked: ${messageOf(error)}` }];
  }
}
