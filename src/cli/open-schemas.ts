import { isJsonObject, type Json } from "../contract/json.ts";
import type { Registry } from "../definitions/registry.ts";
import { argumentsReadBy } from "../policy/look-alike-keys.ts";
import { rulesOfGate } from "../policy/rules.ts";

/** Whether an object on the way to the argument takes undeclared keys. One that is built from other schemas is passed. */
function isOpenAlong(schema: Json | undefined, [key, ...rest]: string[]): boolean {
  if (key === undefined) return false;
  if (!isJsonObject(schema)) return true;
  const { properties, additionalProperties, unevaluatedProperties, $ref, allOf, anyOf, oneOf } = schema;
  if ($ref || allOf || anyOf || oneOf) return false;
  if (additionalProperties !== false && unevaluatedProperties !== false) return true;
  return isJsonObject(properties) && Object.hasOwn(properties, key) && isOpenAlong(properties[key], rest);
}

/** A tool that brings its own schema, as a module or an MCP server does, is judged only if the registry replaces it. */
export function openSchemaWarnings({ tools }: Registry): string[] {
  return [...tools].flatMap(([name, tool]) => {
    if (!tool.parameters && tool.kind !== "http") return [];
    const paths = argumentsReadBy(rulesOfGate(tool)).filter(([first = ""]) => !Object.hasOwn(tool.fixed_args, first));
    const open = paths.find((path) => isOpenAlong(tool.parameters, path));
    if (!open) return [];
    const cause = `a rule reads args.${open.join(".")}, but the schema is open, so a call can carry arguments that no rule sees`;
    return `tool ${name}: ${cause}. Declare them all in parameters, with additionalProperties: false.`;
  });
}
