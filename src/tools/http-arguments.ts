import { asText, isJsonObject, type Json, type JsonObject, stringifyJson } from "../contract/json.ts";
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

/** Rails and Laravel take a POST with `_method=DELETE` for a DELETE. */
const METHOD_OVERRIDE = "_method";

/** Puts each of a call's arguments in the URL's slots, the query or the body. */
export function placeArguments(tool: HttpTool, template: UrlTemplate, call: Call): { url: string; body?: string } {
  const values = { ...call.arguments, ...call.fixed };
  const at = (place: Place, from: JsonObject = values) =>
    Object.fromEntries(Object.entries(from).filter(([name]) => placeOf(tool, template, name) === place));
  const { parameters = {}, query = [], body_from: bodyFrom } = tool;
  const declared = declaredMembers(parameters, [parameters]);
  const body = bodyFrom ? Object.values(at("body"))[0] : at("body");
  const members = bodyFrom ? [...declaredMembers(parameters, declared.get(bodyFrom) ?? []).keys()] : [];
  // A server often reads the query and the body as one, so a name that is taken in either is taken in both.
  const taken = [
    ...[...declared.keys(), ...Object.keys(at("named")), ...members].filter((name) => name !== bodyFrom),
    ...query,
  ];
  const reserved = [...new URLSearchParams(template.query).keys(), ...Object.keys(call.fixed)];

  const undeclared = Object.keys(at("rest", call.arguments)).filter((name) => !declared.has(name));
  // A tool with none of these keys is guarded by `remainingQuery` alone, as it was in the last release.
  if (tool.body ?? bodyFrom ?? tool.query ?? tool.encoding)
    refuseStandIns(undeclared, [...taken, ...Object.keys(isJsonObject(body) ? body : {})]);
  if (bodyFrom && isJsonObject(body)) refuseOverrides(body, call.fixed);
  const others = [...taken, ...reserved];
  const named = fieldsIn(tool, at("named"), others, (value) => (isNested(value) ? "brackets" : "repeat"));
  const rest = remainingQuery(template, at("rest", call.arguments), {
    ...at("rest", call.fixed),
    ...at("slot", call.fixed),
  });
  const more = [joinFields(named), rest].filter(Boolean).join("&");
  const url = fillSlots(template, values) + (more && `${template.query ? "&" : "?"}${more}`);

  if (bodyOf(tool) === "none" || body === undefined) return { url };
  if (bodyOf(tool) === "json") return { url, body: stringifyJson(body) };
  const known = bodyFrom ? members : [...declared.keys(), ...Object.keys(call.fixed), ...template.slots];
  return { url, body: formOf(tool, body, known, others) };
}

function placeOf(tool: HttpTool, { slots }: UrlTemplate, name: string): Place {
  if (tool.query?.includes(name)) return "named";
  const fitsBody = tool.body_from ? name === tool.body_from : tool.slots_in_body !== false || !slots.has(name);
  if (fitsBody && bodyOf(tool) !== "none") return "body";
  if (slots.has(name)) return "slot";
  return Object.hasOwn(tool.encoding ?? {}, name) ? "named" : "rest";
}

function formOf(tool: HttpTool, body: Json, known: string[], others: string[]): string {
  if (!isJsonObject(body)) throw notSent(`${quote(String(tool.body_from))} is a form, so it must be an object`);
  const undeclared = Object.keys(body).filter((name) => !known.includes(name));
  refuseStandIns(undeclared, [...known, ...others]);
  return joinFields(fieldsIn(tool, body, [...known, ...others], () => "brackets"));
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
    if (/^$|[[\]]/.test(name))
      throw notSent(`the name ${quote(name)} cannot be empty or hold [ or ]. Give an object or a list instead`);
    if (parameterOf(name) === METHOD_OVERRIDE)
      throw notSent(`a server could read ${quote(name)} as the request's method. Leave it out`);
    const other = taken.get(parameterOf(name));
    if (other !== undefined) throw notSent(`a server could read ${quote(name)} as ${quote(other)}. Leave it out`);
    taken.set(parameterOf(name), name);
  }
}

/** With `body_from`, a fixed argument goes in the URL, so the body must not give the server another value for it. */
function refuseOverrides(body: JsonObject, fixed: JsonObject): void {
  for (const [name, value] of Object.entries(fixed)) {
    const differs = ([key, member]: [string, Json]) =>
      key.toLowerCase() === name.toLowerCase() && asText(member) !== asText(value);
    if (Object.entries(body).some(differs))
      throw notSent(`${quote(name)} is fixed by the registry, and the body gives it another value. Leave it out`);
  }
}
