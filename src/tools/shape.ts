import { isJsonObject, type JsonObject } from "../contract/json.ts";
import type { ToolDefinition } from "../definitions/tool.ts";
import type { ToolShape } from "./tool.ts";

export const ANY_OBJECT: JsonObject = { type: "object", properties: {} };

/** The registry's description and parameters where it gives them, else the tool's own, less the fixed arguments. */
export function shapeOf(definition: ToolDefinition, own: ToolShape): ToolShape {
  const parameters = { ...(definition.parameters ?? own.parameters) };
  const isOpen = (name: unknown) => typeof name !== "string" || !Object.hasOwn(definition.fixed_args, name);
  if (isJsonObject(parameters.properties)) {
    parameters.properties = Object.fromEntries(Object.entries(parameters.properties).filter(([name]) => isOpen(name)));
  }
  if (Array.isArray(parameters.required)) parameters.required = parameters.required.filter(isOpen);
  return { description: definition.description ?? own.description, parameters };
}

/** The parameters of a tool that takes one piece of text. */
export function textParameter(name: string, description: string): JsonObject {
  return { type: "object", properties: { [name]: { type: "string", description } }, required: [name] };
}
