import { asText, isJsonObject, type Json, stringifyJson } from "../contract/json.ts";
import { quote } from "../contract/wording.ts";
import type { Encoding } from "../definitions/tool.ts";
import { ToolError } from "./outcome.ts";
import { encode } from "./url-template.ts";

/** One `name=value` of a query or a form. The name is as a server will read it, and the value is percent-encoded. */
export type Field = [name: string, encodedValue: string];

const SEPARATORS = {
  comma: { character: ",", written: "," },
  space: { character: " ", written: "%20" },
  pipe: { character: "|", written: "%7C" },
};
const PLAIN_DIGITS = { useGrouping: false, maximumSignificantDigits: 21 };

export function notSent(cause: string): ToolError {
  return new ToolError("failed", `Nothing was sent: ${cause}.`);
}

export function joinFields(fields: Field[]): string {
  return fields.map(([name, value]) => `${encode(name)}=${value}`).join("&");
}

/** Whether a value is an object, or a list that holds objects or lists. */
export function isNested(value: Json): boolean {
  return Array.isArray(value) ? value.some(isContainer) : isJsonObject(value);
}

/** A null is left out. An empty value would not do for it: some APIs take that as an order to erase. */
export function fieldsOf(name: string, value: Json, encoding: Encoding): Field[] {
  if (value === null) return [];
  if (encoding === "json") return [[name, encode(stringifyJson(value))]];
  if (encoding === "brackets") return inBrackets(name, value);
  if (encoding === "repeat" || !isContainer(value)) return [value].flat().map((item) => [name, encode(textOf(item))]);
  const { character, written } = SEPARATORS[encoding];
  if (!Array.isArray(value) || isNested(value)) throw notSent(`${quote(name)} must be a list of plain values`);
  const items = value.map(textOf);
  // Servers decode before they split, so the separator cannot be escaped.
  if (items.some((item) => item.includes(character)))
    throw notSent(`an item of ${quote(name)} holds "${character}", and would be read as two`);
  return items.length === 0 ? [] : [[name, items.map(encode).join(written)]];
}

/** The form that Stripe, Rails, PHP and Express read: `a[b]=1`, `a[]=1`, and `a[0][b]=1` for a list of objects. */
function inBrackets(name: string, value: Json): Field[] {
  if (Array.isArray(value)) {
    // Some APIs declare the name with its brackets.
    const base = name.replace(/\[\]$/, "");
    const isIndexed = isNested(value);
    return value.flatMap((item, index) => inBrackets(`${base}[${isIndexed ? index : ""}]`, item));
  }
  if (!isJsonObject(value)) return [[name, encode(textOf(value))]];
  return Object.entries(value).flatMap(([key, member]) => {
    if (/^$|[[\]]/.test(key)) throw notSent(`the key ${quote(key)} in ${quote(name)} cannot be empty or hold [ or ]`);
    return fieldsOf(`${name}[${key}]`, member, "brackets");
  });
}

function isContainer(value: Json): boolean {
  return Array.isArray(value) || isJsonObject(value);
}

/** JavaScript would write 0.0000001 as 1e-7, which few readers of forms take. A null in a list keeps its place. */
function textOf(value: Json): string {
  if (value === null) return "";
  const text = asText(value);
  return typeof value === "number" && text.includes("e") ? value.toLocaleString("en-US", PLAIN_DIGITS) : text;
}
