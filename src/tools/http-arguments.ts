import { isJsonObject, type Json, type JsonObject, stringifyJson } from "../contract/json.ts";
import { quote } from "../contract/wording.ts";
import { bodyOf, type Encoding, type ToolOfKind } from "../definitions/tool.ts";
import { declaredMembers } from "../policy/declared-arguments.ts";
import { type Field, fieldsOf, isNested, joinFields, notSent } from "./http-fields.ts";
import type { ToolRequest } from "./tool.ts";
import { fillSlots, parameterOf, remainingQuery, type UrlTemplate } from "./url-template.ts";

type HttpTool = ToolOfKind<"http">;
type Call = Pick<ToolRequest, "arguments" | "fixed">;
/** `named` is the query too, for an argument that `query` or `encoding` names. `rest` is what no key gives a place. */
type Place = "body" | "named" | "slot" | "rest";

/** Puts each of a call's arguments in the URL's slots, the query or the body. */
export function placeArguments(tool: HttpTool, template: UrlTemplate, call: Call): { url: string; body?: string } {
  const values = { ...call.arguments, ...call.fixed };
  const at = (place: Place, from: JsonObject = values) =>
    Object.fromEntries(Object.entries(from).filter(([name]) => placeOf(tool, template, name) === place));
  const { parameters = {}, query = [] } = tool;
  const declared = declaredMembers(parameters, [parameters]);
  const reserved = [...new URLSearchParams(template.query).keys(), ...Object.keys(call.fixed), ...query];

  // Where no key names an argument for the query, `remainingQuery` alone guards the names, as it always has.
  const placed = [...query, ...Object.keys(at("named"))];
  const undeclared = Object.keys(at("rest", call.arguments)).filter((name) => !declared.has(name));
  if (placed.length > 0) refuseStandIns(undeclared, placed);
  const named = fieldsIn(tool, at("named"), reserved, (value) => (isNested(value) ? "brackets" : "repeat"));
  const rest = remainingQuery(template, at("rest", call.arguments), {
    ...at("rest", call.fixed),
    ...at("slot", call.fixed),
  });
  const more = [joinFields(named), rest].filter(Boolean).join("&");
  const url = fillSlots(template, values) + (more && `${template.query ? "&" : "?"}${more}`);

  const body = tool.body_from ? Object.values(at("body"))[0] : at("body");
  if (bodyOf(tool) === "none" || body === undefined) return { url };
  if (bodyOf(tool) === "json") return { url, body: stringifyJson(body) };
  const known = tool.body_from
    ? [...declaredMembers(parameters, declared.get(tool.body_from) ?? []).keys()]
    : [...declared.keys(), ...Object.keys(call.fixed), ...template.slots];
  return { url, body: formOf(tool, body, known, reserved) };
}

function placeOf(tool: HttpTool, { slots }: UrlTemplate, name: string): Place {
  if (tool.query?.includes(name)) return "named";
  const fitsBody = tool.body_from ? name === tool.body_from : tool.slots_in_body !== false || !slots.has(name);
  if (fitsBody && bodyOf(tool) !== "none") return "body";
  if (slots.has(name)) return "slot";
  return Object.hasOwn(tool.encoding ?? {}, name) ? "named" : "rest";
}

/** `reserved` counts in a form as well, because a server often reads the query and the form as one. */
function formOf(tool: HttpTool, body: Json, known: string[], reserved: string[]): string {
  if (!isJsonObject(body)) throw notSent(`${quote(String(tool.body_from))} is a form, so it must be an object`);
  const undeclared = Object.keys(body).filter((name) => !known.includes(name));
  const bracketed = undeclared.find((name) => /^$|[[\]]/.test(name));
  if (bracketed !== undefined)
    throw notSent(`the name ${quote(bracketed)} cannot be empty or hold [ or ]. Give an object or a list instead`);
  refuseStandIns(undeclared, [...known, ...reserved]);
  return joinFields(fieldsIn(tool, body, [...known, ...reserved], () => "brackets"));
}

/** `others` may have a name such as `filter[team]`, which the members of an argument `filter` must not set. */
function fieldsIn(tool: HttpTool, values: JsonObject, others: string[], usual: (value: Json) => Encoding): Field[] {
  const encodings = new Map(Object.entries(tool.encoding ?? {}));
  return Object.entries(values).flatMap(([name, value]) => {
    const fields = fieldsOf(name, value, encodings.get(name) ?? usual(value));
    const within = others.filter((other) => other.startsWith(`${name}[`));
    const taken = within.find((other) => fields.some(([field]) => field.toLowerCase().startsWith(other.toLowerCase())));
    if (taken) throw notSent(`${quote(name)} would set ${quote(taken)}, which is a parameter of its own`);
    return fields;
  });
}

/** Rules judge an argument by its name, so an undeclared one must not reach a server under that of another. */
function refuseStandIns(undeclared: string[], others: string[]): void {
  const taken = new Map(others.map((name) => [parameterOf(name), name]));
  for (const name of undeclared) {
    const other = taken.get(parameterOf(name));
    if (other !== undefined) throw notSent(`a server could read ${quote(name)} as ${quote(other)}. Leave it out`);
    taken.set(parameterOf(name), name);
  }
}
