import type { Search, Span } from "./pattern-search.ts";

export const MASK = "[redacted]";

/** JSON within JSON is common (a call's arguments, an MCP result); deeper nesting is not. */
const MAX_ESCAPE_LEVELS = 2;
const JSON_ESCAPE = /\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])/g;

/** Where any of the searches match, in order and with overlaps joined, looking through JSON's escapes. */
export function findSpans(text: string, searches: readonly Search[]): Span[] {
  const spans = findThroughEscapes(text, searches, MAX_ESCAPE_LEVELS);
  if (spans.length === 0) return spans;
  // An earlier mask counts as one piece, so that masking twice changes nothing.
  for (let at = text.indexOf(MASK); at !== -1; at = text.indexOf(MASK, at + 1)) {
    spans.push({ start: at, end: at + MASK.length });
  }
  const joined: Span[] = [];
  for (const span of spans.sort((a, b) => a.start - b.start)) {
    const last = joined.at(-1);
    if (last && span.start < last.end) last.end = Math.max(last.end, span.end);
    else joined.push(span);
  }
  return joined;
}

/** The part of `text` between `from` and `to`, with the spans in it masked. */
export function maskSpans(text: string, spans: readonly Span[], from = 0, to = text.length): string {
  let masked = "";
  let at = from;
  for (const { start, end } of spans) {
    if (end <= from || start >= to) continue;
    masked += text.slice(at, Math.max(at, start)) + MASK;
    at = end;
  }
  return masked + text.slice(at, to);
}

function findThroughEscapes(text: string, searches: readonly Search[], levels: number): Span[] {
  let spans: Span[] = [];
  for (const search of searches) {
    const found = search.spans(text);
    if (found.length > 0) spans = spans.concat(found);
  }
  if (levels === 0 || !text.includes("\\")) return spans;
  const unescaped = text.replace(JSON_ESCAPE, unescapeOne);
  if (unescaped.length === text.length) return spans;
  const inner = findThroughEscapes(unescaped, searches, levels - 1);
  if (inner.length === 0) return spans;
  const offsets = escapedOffsets(text, unescaped.length);
  return spans.concat(inner.map(({ start, end }) => ({ start: offsets[start] ?? 0, end: offsets[end] ?? 0 })));
}

function unescapeOne(sequence: string): string {
  return JSON.parse(`"${sequence}"`);
}

/** For each position in the unescaped text, its end included, the same position in `text`. */
function escapedOffsets(text: string, unescapedLength: number): Uint32Array {
  const offsets = new Uint32Array(unescapedLength + 1);
  const lengths = new Map([...text.matchAll(JSON_ESCAPE)].map((match) => [match.index, match[0].length]));
  for (let position = 0, at = 0; position <= unescapedLength; position++) {
    offsets[position] = at;
    at += lengths.get(at) ?? 1;
  }
  return offsets;
}
