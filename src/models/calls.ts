import { isJsonObject, isNestedDeeperThan, type Json, MAX_JSON_DEPTH, parseJson } from "../contract/json.ts";
import type { RequestedCall } from "./models.ts";

const MAX_NAME_CHARS = 128;
/** Arguments are stored inside events and approvals, which must themselves stay within the limit. */
const MAX_ARGUMENT_DEPTH = MAX_JSON_DEPTH / 2;

/** A call as the server sent it. */
export type RawCall = { name: string; arguments: Json };

/** Nothing is repaired: `{"amount":12` may have been on its way to 12000. */
export function readCall({ name, arguments: given }: RawCall, isReplyWhole: boolean): RequestedCall {
  const invalid = (error: string) => ({ name: shortened(name), arguments: null, fault: error });
  if (!isReplyWhole)
    return invalid("Your reply was cut off, so none of its calls was run. Send fewer or shorter calls.");
  if (name === "") return invalid("The call names no tool.");
  if (name.length > MAX_NAME_CHARS) return invalid("The name of the tool is too long.");
  const value = typeof given === "string" ? parseArguments(given) : given;
  if (value === undefined) return invalid("The arguments are not whole, valid JSON. Send one JSON object.");
  if (value === null) return { name, arguments: {} };
  if (!isJsonObject(value)) return invalid("The arguments must be a JSON object.");
  if (isNestedDeeperThan(value, MAX_ARGUMENT_DEPTH)) {
    return invalid(`The arguments are nested more than ${MAX_ARGUMENT_DEPTH} deep.`);
  }
  return { name, arguments: value };
}

function shortened(name: string): string {
  return name.length > MAX_NAME_CHARS ? `${name.slice(0, MAX_NAME_CHARS - 1)}…` : name;
}

function parseArguments(text: string): Json | undefined {
  return text.trim() === "" ? null : parseJson(text);
}
