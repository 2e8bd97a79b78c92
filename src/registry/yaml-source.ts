// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the messages show the registry's own syntax
import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  LineCounter,
  type Pair,
  parseAllDocuments,
  type Scalar,
  visit,
  type YAMLError,
} from "yaml";
import { messageOf } from "../contract/errors.ts";
import { numberFrom } from "../contract/exact-numbers.ts";
import { quote } from "../contract/wording.ts";

export type Path = readonly PropertyKey[];

/** One YAML document as plain data, with the way back from a value to where it was written. */
export interface YamlSource {
  value: unknown;
  /** The line of the nearest thing on the path that was written. */
  lineOf(path: Path): number;
  scalarAt(path: Path): Scalar | undefined;
}

/** The library's measure of how far aliases multiply a document. */
const MAX_ALIAS_COUNT = 10_000;

/** The registry's keys whose values are any JSON. */
export const FREE_FORM_KEYS: readonly PropertyKey[] = ["parameters", "filter", "input_schema", "output_schema"];
const REGISTRY_SECTIONS: readonly PropertyKey[] = ["models", "tools", "agents"];

/** The documents that could be read. Each of the others is reported. */
export function parseYaml(text: string, onError: (line: number, cause: string) => void): YamlSource[] {
  const lineCounter = new LineCounter();
  const lineAt = (offset: number) => lineCounter.linePos(offset).line;
  const lineOfNode = (node: unknown) => lineAt((isNode(node) && node.range?.[0]) || 0);
  // Pretty errors quote the source, which may hold a secret. Duplicates are found below, with both lines.
  const options = { lineCounter, merge: true, prettyErrors: false, uniqueKeys: false, logLevel: "error" } as const;
  return [...parseAllDocuments(text, options)].flatMap((document) => {
    // The errors after the first mostly follow from it.
    const [error] = [...document.errors, ...document.warnings.filter(({ code }) => code === "TAG_RESOLVE_FAILED")];
    if (error) {
      const line = lineAt(error.pos[0]);
      onError(line, `is not valid YAML: ${error.message}${hintFor(error, text.split("\n")[line - 1] ?? "")}`);
      return [];
    }
    try {
      if (!checkNodes(document, lineOfNode, onError)) return [];
      keepLongNumbers(document);
      const source: YamlSource = {
        value: document.toJS({ maxAliasCount: MAX_ALIAS_COUNT }),
        lineOf: (path) => lineOfNode(follow(document, path).written),
        scalarAt: (path) => [follow(document, path).node].find(isScalar),
      };
      return [source];
    } catch (thrown) {
      onError(lineOfNode(document.contents), `is not valid YAML: ${messageOf(thrown)}`);
      return [];
    }
  });
}

/** Keeps each number of JSON data exact. The registry's other keys hold quantities, or text that is read as written. */
function keepLongNumbers(document: Document): void {
  visit(document, {
    Scalar(role, scalar, ancestors) {
      if (role === "key" || typeof scalar.value !== "number") return;
      const keys = ancestors.filter(isPair).map(keyOf);
      if (REGISTRY_SECTIONS.includes(keys[0] ?? "") && !keys.some((key) => FREE_FORM_KEYS.includes(key))) return;
      const digits = jsonSpelling(scalar.source ?? "");
      if (digits && typeof numberFrom(digits) !== "number") scalar.value = numberFrom(digits);
    },
  });
}

/** YAML also allows `+1`, `007`, `.5`, `1.` and `0xff`. Undefined for `.inf` and `.nan`. */
function jsonSpelling(source: string): string | undefined {
  if (/^0(x[\da-fA-F]+|o[0-7]+)$/.test(source)) return String(BigInt(source));
  const match = /^(?:\+|(-))?0*(\d*)(?:\.(\d*))?([eE][+-]?\d+)?$/.exec(source);
  if (!match) return undefined;
  const [, sign = "", whole, fraction, exponent = ""] = match;
  return `${sign}${whole || "0"}${fraction ? `.${fraction}` : ""}${exponent}`;
}

function hintFor({ code }: YAMLError, line: string): string {
  if (code === "TAB_AS_INDENT") return ". Indent with spaces";
  if (line.startsWith("```")) return ". Take out the Markdown code fence";
  if (line.includes("\u00a0")) return ". The line holds a no-break space: type an ordinary one";
  if (/(?<!["'])\$\{/.test(line)) return '. Put a value with ${…} in quotes: "${NAME}"';
  if (code === "BLOCK_AS_IMPLICIT_KEY") return '. Check the indentation, and put text that holds ": " in quotes';
  return code === "TAG_RESOLVE_FAILED" ? ". Put text that starts with ! in quotes" : "";
}

/** Reports repeated keys and aliases that lead nowhere. False if the document cannot be turned into data. */
function checkNodes(
  document: Document,
  lineOf: (node: unknown) => number,
  onError: (line: number, cause: string) => void,
) {
  let isUsable = true;
  visit(document, {
    Map(_, map) {
      const lines = new Map<string, number>();
      for (const pair of map.items.filter((item) => !isMerge(item))) {
        const first = lines.get(keyOf(pair));
        if (first) onError(lineOf(pair.key), `${quote(keyOf(pair))} is defined twice: here and on line ${first}`);
        else lines.set(keyOf(pair), lineOf(pair.key));
      }
    },
    Alias(_, alias, ancestors) {
      const target = alias.resolve(document);
      if (target && !ancestors.includes(target)) return;
      isUsable = false;
      const cause = target ? "is inside its own anchor" : "has no anchor above it in this document";
      onError(lineOf(alias), `the alias ${quote(`*${alias.source}`)} ${cause}`);
    },
  });
  return isUsable;
}

/** The node at the end of the path if there is one, and the last key or item on the way there. */
function follow(document: Document, path: Path): { node: unknown; written: unknown } {
  let node: unknown = document.contents;
  let written = node;
  for (const step of path) {
    const pair = findPair(document, node, String(step));
    const item = isSeq(node) ? node.items[Number(step)] : undefined;
    written = pair?.key ?? item ?? written;
    node = resolved(document, pair?.value ?? item);
  }
  return { node, written };
}

function findPair(document: Document, node: unknown, key: string): Pair | undefined {
  if (!isMap(node)) return undefined;
  const own = node.items.findLast((pair) => keyOf(pair) === key);
  if (own) return own;
  for (const { value } of node.items.filter(isMerge)) {
    const merged = resolved(document, value);
    for (const source of isSeq(merged) ? merged.items : [merged]) {
      const inherited = findPair(document, resolved(document, source), key);
      if (inherited) return inherited;
    }
  }
  return undefined;
}

function resolved(document: Document, node: unknown): unknown {
  return isAlias(node) ? node.resolve(document) : node;
}

function isMerge({ key }: Pair): boolean {
  return isScalar(key) && key.source === "<<";
}

function keyOf({ key }: Pair): string {
  return String(isScalar(key) ? key.value : key);
}
