import { ConfigurationError } from "../contract/errors.ts";
import { asText, isScalar, type Json, type JsonObject } from "../contract/json.ts";
import { ToolError } from "./outcome.ts";

const SLOT = /\{([^{}]+)\}/g;
const URL_PARTS = /^(https?:\/\/[^/\\?#]+)([^?#]*)(?:\?([^#]*))?/i;
/** A dot segment counts between encoded slashes too, which some proxies decode before they route. */
const DOT_SEGMENT = /(^|[/\\])\.\.?($|[/\\])/;

export interface UrlTemplate {
  origin: string;
  path: string;
  query: string;
  slots: ReadonlySet<string>;
  /** The query parameters that are the registry's to set, as `parameterOf` spells them. */
  reserved: ReadonlySet<string>;
}

export function parseUrlTemplate(url: string): UrlTemplate {
  const [, origin = "", path = "", query = ""] = URL_PARTS.exec(url.trim()) ?? [];
  const names = [...new URLSearchParams(query).keys()];
  if ([origin, ...names].some((part) => part.includes("{"))) {
    throw new ConfigurationError("its url may have {slots} only in the path and in the values of the query");
  }
  if (!URL.canParse(origin)) throw new ConfigurationError("its url must be an http:// or https:// address");
  const slots = new Set([...`${path}?${query}`.matchAll(SLOT)].map((match) => match[1] ?? ""));
  return { origin, path, query, slots, reserved: new Set(names.map(parameterOf)) };
}

export function fillSlots({ origin, path, query }: UrlTemplate, values: JsonObject): string {
  const filledPath = path.replace(SLOT, (_, name: string) => encode(pathValue(name, slotValue(name, values))));
  const filledQuery = query.replace(SLOT, (_, name: string) => encode(slotValue(name, values)));
  return origin + filledPath + (query && `?${filledQuery}`);
}

/** The arguments that fill no slot, as a query. The URL's own parameters win over `fixed`, and both over `chosen`. */
export function remainingQuery(template: UrlTemplate, chosen: JsonObject, fixed: JsonObject): string {
  const fixedParameters = new Set(Object.keys(fixed).map(parameterOf));
  const open = Object.entries(chosen).filter(([name]) => !fixedParameters.has(parameterOf(name)));
  return [...open, ...Object.entries(fixed)]
    .filter(([name, value]) => value !== null && !template.slots.has(name) && !template.reserved.has(parameterOf(name)))
    .flatMap(([name, value]) => [value].flat().map((item: Json) => `${encode(name)}=${encode(asText(item))}`))
    .join("&");
}

/** Some servers read `Team`, `team[]`, `[team]` and `team` as one parameter, and `a.b` as `a_b`. */
export function parameterOf(name: string): string {
  const [base = ""] = name.replace(/^[\s[]+/, "").split(/[[\]\0]/);
  return base.trim().toLowerCase().replace(/[. ]/g, "_");
}

function slotValue(name: string, values: JsonObject): string {
  const value = Object.hasOwn(values, name) ? values[name] : undefined;
  if (value === undefined || !isScalar(value)) {
    throw new ToolError("failed", `Nothing was sent: the argument "${name}" must be a string, a number or a boolean.`);
  }
  return asText(value);
}

function pathValue(name: string, value: string): string {
  if (/^[\s/\\]*$/.test(value) || DOT_SEGMENT.test(value)) {
    throw new ToolError("failed", `Nothing was sent: "${name}" goes in a path, so it cannot be empty, "." or "..".`);
  }
  return value;
}

/** The round trip through UTF-8 replaces a lone surrogate, on which `encodeURIComponent` throws. */
export function encode(text: string): string {
  return encodeURIComponent(Buffer.from(text).toString());
}
