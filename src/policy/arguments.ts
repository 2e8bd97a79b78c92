import { messageOf } from "../contract/errors.ts";
import { isJsonObject, type Json, type JsonObject } from "../contract/json.ts";
import { pathText } from "../contract/wording.ts";
import { compileSchema } from "./json-schema.ts";

export interface ArgumentError {
  path: string;
  message: string;
}

/** Many servers read keys without regard to case, so `Amount` could reach one as the `amount` that no rule saw. */
function lookAlikeKeys(
  schema: Json | undefined,
  value: Json,
  path: (string | number)[],
  fixed: string[] = [],
): ArgumentError[] {
  if (!isJsonObject(schema)) return [];
  if (Array.isArray(value)) return value.flatMap((item, index) => lookAlikeKeys(schema.items, item, [...path, index]));
  if (!isJsonObject(value)) return [];
  const properties = isJsonObject(schema.properties) ? schema.properties : {};
  const fold = (key: string) => key.toUpperCase().toLowerCase();
  const declared = new Map([...Object.keys(properties), ...fixed].map((key) => [fold(key), key]));
  return Object.entries(value).flatMap(([key, member]) => {
    if (Object.hasOwn(properties, key)) return lookAlikeKeys(properties[key], member, [...path, key]);
    const meant = declared.get(fold(key));
    return meant === undefined
      ? []
      : [{ path: pathText([...path, key]), message: `differs from ${meant} only in case: leave it out` }];
  });
}

/** What is wrong with a call's arguments, whether a model or a reviewer wrote them. */
export function checkArguments(parameters: JsonObject, args: JsonObject, fixedNames: string[]): ArgumentError[] {
  const fixed = fixedNames.filter((name) => Object.hasOwn(args, name));
  if (fixed.length > 0) return fixed.map((path) => ({ path, message: "is fixed by the registry" }));
  try {
    const errors = compileSchema(parameters)(args);
    return errors.length > 0 ? errors : lookAlikeKeys(parameters, args, [], fixedNames).slice(0, 10);
  } catch (error) {
    return [{ path: "", message: `the schema cannot be checked: ${messageOf(error)}` }];
  }
}
