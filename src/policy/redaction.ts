import { type Json, type JsonObject, parseJson } from "../contract/json.ts";
import { boundedCache } from "./bounded-cache.ts";
import { type Search, searchFor } from "./pattern-search.ts";
import { findSpans, MASK, maskSpans } from "./redaction-spans.ts";
import { quickWork, TimeLimitExceeded, withTimeLimit } from "./time-limit.ts";

export interface RedactingStream {
  /** The text that can be released so far, which may be none. */
  push(chunk: string): string;
  /** What was still held back. */
  end(): string;
}

export interface Redactor {
  text(text: string): string;
  /** Masks a text whose rest was cut off, and drops its end, where the start of a match could not be recognised. */
  beginning(text: string): string;
  /** Masks strings and keys. Gives the same reference where nothing changed, and never changes its argument. */
  json<Value extends Json>(value: Value): Value;
  /** This redactor with more patterns. */
  with(patterns: readonly string[]): Redactor;
  stream(): RedactingStream;
}

/** A shorter secret is ignored: masking it would mangle ordinary words, and give it away by where the masks fall. */
export const MIN_SECRET_LENGTH = 8;
/** With patterns, a stream runs this many characters behind. A match that needs more to be recognised can slip out. */
export const PATTERN_WINDOW = 256;
/** A match still growing at this length is masked as it stands, and no longer held. */
const MAX_HELD_LENGTH = 16_384;
const MAX_SHORT_LENGTH = 24;
const MAX_CACHED_REDACTORS = 200;
/** Stands for the whole of a text that could not be searched. */
export const WITHHELD = `${MASK} (all of this text: a redact pattern took too long over it)`;

const STARTS_AS_JSON = /^\s*[[{"]/;
// A string that was cut off matches too, so that the quotes within it are not each tried as a start.
const JSON_STRING_OR_NUMBER = /"[^"\\]*(?:\\[\s\S][^"\\]*)*"?|-?\d[\d.eE+-]*/g;

/** Throws if a pattern is not a regular expression. */
export function createRedactor(secrets: readonly string[], patterns: readonly string[] = []): Redactor {
  const forms = [...new Set(secrets.filter((secret) => secret.length >= MIN_SECRET_LENGTH).flatMap(formsOf))];
  const searches = [
    // A list of literals is searched in linear time.
    ...(forms.length > 0 ? [searchFor(anyOf(forms), () => 0)] : []),
    ...patterns.map((pattern) => searchFor(compilePattern(pattern))),
  ];
  const hasPatterns = patterns.length > 0;
  const shortestMatch = hasPatterns ? 1 : Math.min(...forms.map((form) => form.length));
  const window = hasPatterns ? PATTERN_WINDOW : 0;
  const derived = boundedCache<Redactor>(MAX_CACHED_REDACTORS);

  const mask = (text: string): string => {
    const spans = findSpans(text, searches);
    return spans.length === 0 ? text : maskSpans(text, spans);
  };
  const maskText = (text: string): string => {
    if (text.length < shortestMatch) return text;
    return mask(hasPatterns ? maskWithinJson(text, mask) : text);
  };
  const maskBeginning = (text: string): string =>
    withoutEnd(mask(hasPatterns && STARTS_AS_JSON.test(text) ? maskValues(text, mask) : text), forms, window);
  const name = JSON.stringify(patterns);
  const inTime: typeof maskJson = hasPatterns ? (value, how) => maskInTime(name, value, how) : maskJson;
  const redactor: Redactor = {
    text: (text) => inTime(text, maskText) as string,
    beginning: (text) => inTime(text, maskBeginning) as string,
    json: (value) => (searches.length === 0 ? value : (inTime(value, maskText) as typeof value)),
    with: (more) =>
      more.length === 0
        ? redactor
        : derived(JSON.stringify(more), () => createRedactor(secrets, [...patterns, ...more])),
    stream: () => createStream(name, searches, forms, window),
  };
  return redactor;
}

/** JavaScript's syntax, and a leading `(?i)` as other languages have it. */
export function compilePattern(pattern: string): RegExp {
  const source = pattern.replace(/^\(\?i\)/, "");
  // Unicode mode refuses harmless escapes such as `\-`, so only the patterns that need it get it.
  const flags = `g${source === pattern ? "" : "i"}${/\\[pPu]\{/.test(source) ? "u" : ""}`;
  return new RegExp(source, flags);
}

function formsOf(secret: string): string[] {
  const formEncoded = new URLSearchParams({ s: secret }).toString().slice("s=".length);
  // The round trip through UTF-8 replaces a lone surrogate, on which `encodeURIComponent` throws.
  const urlEncoded = encodeURIComponent(Buffer.from(secret).toString());
  const lowerCased = urlEncoded.replace(/%[0-9A-F]{2}/g, (byte) => byte.toLowerCase());
  return [secret, JSON.stringify(secret).slice(1, -1), urlEncoded, lowerCased, formEncoded];
}

function anyOf(literals: string[]): RegExp {
  const longestFirst = literals.toSorted((a, b) => b.length - a.length);
  return new RegExp(longestFirst.map((literal) => literal.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|"), "g");
}

/** Masks each value of a JSON text by itself, so that anchored patterns apply and the text stays JSON. */
function maskWithinJson(text: string, mask: (text: string) => string): string {
  return STARTS_AS_JSON.test(text) && parseJson(text) !== undefined ? maskValues(text, mask) : text;
}

function maskValues(text: string, mask: (text: string) => string): string {
  return text.replace(JSON_STRING_OR_NUMBER, (token) => {
    const value = token.startsWith('"') ? parseJson(token) : token;
    if (typeof value !== "string") return token;
    const masked = mask(value);
    return masked === value ? token : JSON.stringify(masked);
  });
}

/** Masks every string of a value within the time limit. If that is met, the strings that may be to blame are withheld whole. */
function maskInTime(name: string, value: Json, mask: (text: string) => string): Json {
  const whole = unlessTooSlow(name, value, () => maskJson(value, mask));
  if (whole !== undefined) return whole;
  // Short strings get a try of their own, so that the value keeps its keys and codes.
  const short = new Map<string, string>();
  unlessTooSlow(`short strings ${name}`, value, () =>
    maskJson(value, (text) => {
      if (text.length <= MAX_SHORT_LENGTH) short.set(text, mask(text));
      return text;
    }),
  );
  const ifQuick = quickWork();
  return maskJson(value, (text) => short.get(text) ?? ifQuick(() => mask(text)) ?? WITHHELD);
}

function unlessTooSlow<Result extends Json>(name: string, subject: Json, work: () => Result): Result | undefined {
  try {
    return withTimeLimit(name, subject, work);
  } catch (error) {
    if (error instanceof TimeLimitExceeded) return undefined;
    throw error;
  }
}

function maskJson(value: Json, mask: (text: string) => string): Json {
  if (typeof value === "string") return mask(value);
  if (typeof value !== "object" || value === null) return value;
  if (!Array.isArray(value)) return maskObject(value, mask);
  const items = value.map((item) => maskJson(item, mask));
  return items.every((item, index) => item === value[index]) ? value : items;
}

function maskObject(object: JsonObject, mask: (text: string) => string): JsonObject {
  // On a very wide object, `Object.entries` takes twice as long.
  const entries = Object.keys(object).map((key): [string, Json] => [key, object[key] as Json]);
  let changed = false;
  let maskedKeys: Set<string> | undefined;
  for (const entry of entries) {
    const [key, member] = entry;
    entry[0] = mask(key);
    entry[1] = maskJson(member, mask);
    changed ||= entry[0] !== key || entry[1] !== member;
    if (entry[0] === key) continue;
    // Keys that mask alike are numbered, so that no member is lost.
    maskedKeys ??= new Set();
    if (maskedKeys.has(entry[0])) entry[0] += ` ${maskedKeys.size + 1}`;
    maskedKeys.add(entry[0]);
  }
  return changed ? Object.fromEntries(entries) : object;
}

function createStream(
  name: string,
  searches: readonly Search[],
  forms: readonly string[],
  window: number,
): RedactingStream {
  if (searches.length === 0) return { push: (chunk) => chunk, end: () => "" };
  // `buffer` starts with `released` characters that have gone out, kept for what a pattern looks behind at.
  let buffer = "";
  let released = 0;
  let hasGivenUp = false;
  const release = (holdBack: number): string => {
    let cut = Math.max(released, buffer.length - holdBack);
    if (hasGivenUp || cut === released) return "";
    const spans = unlessTooSlow(name, buffer, () => findSpans(buffer, searches));
    if (!spans) {
      hasGivenUp = true;
      return WITHHELD;
    }
    const straddling = spans.find(({ start, end }) => start < cut && cut < end);
    if (straddling) {
      cut = buffer.length - released > MAX_HELD_LENGTH ? straddling.end : Math.max(released, straddling.start);
    } else if (holdBack > 0 && (buffer.codePointAt(cut - 1) ?? 0) > 0xffff) cut -= 1;
    if (cut === released) return "";
    const text = maskSpans(buffer, spans, released, cut);
    released = Math.min(cut, window);
    buffer = buffer.slice(cut - released);
    return text;
  };
  return {
    push(chunk) {
      if (!hasGivenUp) buffer += chunk;
      return release(Math.max(window, ...forms.map((form) => unfinishedLength(buffer, form))));
    },
    end: () => release(0),
  };
}

/** Drops as much whatever the end holds, since a drop that depended on it would let a secret be guessed piece by piece. */
function withoutEnd(text: string, forms: readonly string[], window: number): string {
  const margin = Math.min(Math.max(window, ...forms.map((form) => form.length)), Math.ceil(text.length / 2));
  const kept = text.length - Math.max(margin, ...forms.map((form) => unfinishedLength(text, form)));
  return text.slice(0, (text.codePointAt(kept - 1) ?? 0) > 0xffff ? kept - 1 : kept);
}

/** How much of the end of `text` could be the start of `secret`. */
function unfinishedLength(text: string, secret: string): number {
  const first = secret.charAt(0);
  for (let at = text.indexOf(first, text.length - secret.length + 1); at !== -1; at = text.indexOf(first, at + 1)) {
    if (secret.startsWith(text.slice(at))) return text.length - at;
  }
  return 0;
}
