import type {
  Item,
  ListNamespacesOperation,
  MatchCondition,
  SearchItem,
  SearchOperation,
} from "@langchain/langgraph-checkpoint";
import { canonicalJson, isJsonObject } from "../contract/json.ts";

const DEFAULT_LIMIT = 10;
const MAX_QUERY_WORDS = 64;
/** Scripts written without spaces are matched a character at a time. */
const WORD =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|(?:(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}])[\p{L}\p{M}\p{N}])+/gu;

const isEqual = (a: unknown, b: unknown) => canonicalJson(a) === canonicalJson(b);
const isAmong = (value: unknown, list: unknown) => Array.isArray(list) && list.some((item) => isEqual(value, item));

const OPERATORS = new Map<string, (value: unknown, operand: unknown) => boolean>([
  ["$eq", isEqual],
  ["$ne", (value, operand) => !isEqual(value, operand)],
  ["$gt", (value, operand) => compare(value, operand) > 0],
  ["$gte", (value, operand) => compare(value, operand) >= 0],
  ["$lt", (value, operand) => compare(value, operand) < 0],
  ["$lte", (value, operand) => compare(value, operand) <= 0],
  ["$in", isAmong],
  ["$nin", (value, operand) => !isAmong(value, operand)],
]);

/**
 * Keeps the order of the items, except that with a `query` those sharing more of its words come first. It stops reading
 * once no later item could get in.
 */
export async function searchItems<Found extends SearchItem>(
  pages: AsyncIterable<Found[]>,
  { filter, query, offset = 0, limit = DEFAULT_LIMIT }: SearchOperation,
): Promise<Found[]> {
  const conditions = Object.entries(filter ?? {});
  let best: Found[] = [];
  for await (const page of pages) {
    const matching = page.filter(({ value }) =>
      conditions.every(([field, wanted]) => satisfies(Object.hasOwn(value, field) ? value[field] : undefined, wanted)),
    );
    best = best.concat(query ? scored(matching, query) : matching);
    best = best.sort((a, b) => (b.score ?? 1) - (a.score ?? 1)).slice(0, offset + limit);
    if (best.length === offset + limit && (best.at(-1)?.score ?? 1) === 1) break;
  }
  return best.slice(offset);
}

export function namespacesOf(all: string[][], operation: ListNamespacesOperation): string[][] {
  const { matchConditions = [], maxDepth, offset, limit } = operation;
  const namespaces = all
    .filter((namespace) => matchConditions.every((condition) => matchesPath(namespace, condition)))
    .map((namespace) => JSON.stringify(namespace.slice(0, maxDepth)));
  return [...new Set(namespaces)]
    .map((text): string[] => JSON.parse(text))
    .sort((a, b) => compare(a.join("\0"), b.join("\0")))
    .slice(offset, offset + limit);
}

function matchesPath(namespace: string[], { matchType, path }: MatchCondition): boolean {
  const start = matchType === "prefix" ? 0 : namespace.length - path.length;
  return path.length <= namespace.length && path.every((label, at) => label === "*" || label === namespace[start + at]);
}

function satisfies(value: unknown, wanted: unknown): boolean {
  const tests = isJsonObject(wanted) ? Object.entries(wanted) : [];
  if (!tests.some(([name]) => name.startsWith("$"))) return isEqual(value, wanted);
  return tests.every(([name, operand]) => {
    const operator = OPERATORS.get(name);
    if (!operator) throw new Error(`A memory filter has an unknown operator. Use ${[...OPERATORS.keys()].join(", ")}.`);
    return operator(value, operand);
  });
}

/** Gives NaN, which fails every comparison, unless both are numbers or both are strings. */
function compare(a: unknown, b: unknown): number {
  if (typeof a === "string" && typeof b === "string") return Number(a > b) - Number(a < b);
  return typeof a === "number" && typeof b === "number" ? a - b : Number.NaN;
}

/** The score is the share of the query's words that an item has. As in a vector search, a poor match is still listed. */
function scored<Found extends Item>(items: Found[], query: string): Found[] {
  const wanted = [...wordsOf(query)].slice(0, MAX_QUERY_WORDS);
  return items.map((item) => {
    const words = wordsOf(`${item.key} ${textOf(item.value)}`);
    return { ...item, score: wanted.filter((word) => words.has(word)).length / (wanted.length || 1) };
  });
}

function wordsOf(text: string): Set<string> {
  return new Set(text.normalize("NFKC").toLowerCase().match(WORD));
}

function textOf(value: unknown): string {
  return typeof value === "object"
    ? Object.values(value ?? {})
        .map(textOf)
        .join(" ")
    : String(value);
}
