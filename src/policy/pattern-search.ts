import type { AST } from "@eslint-community/regexpp";
import { isOneCharacter, syntaxOfPattern, worstCaseOf } from "./pattern-cost.ts";
import { charge } from "./time-limit.ts";

/** From `start` up to, but not including, `end`. */
export type Span = { start: number; end: number };

/** A regular expression whose searches are charged to the time limit that they run under. */
export interface Search {
  test(text: string): boolean;
  /** Every match but the empty ones. */
  spans(text: string): Span[];
}

/** In a shorter text, or over a shorter run, skipping costs more than it saves. */
const MIN_TEXT_FOR_SKIPPING = 256;
const MIN_RUN_SKIPPED = 16;

export function searchFor(expression: RegExp, worstCase = worstCaseOf(expression)): Search {
  const plain = new RegExp(expression, `${expression.flags.replace("g", "")}g`);
  const skipping = withSkipping(plain);
  const scan = (text: string, limit: number): Span[] => {
    const chosen = (text.length >= MIN_TEXT_FOR_SKIPPING && skipping) || plain;
    charge(worstCase(text.length), text.length);
    const found: Span[] = [];
    if (text.search(chosen) === -1) return found;
    for (const match of text.matchAll(chosen)) {
      if (chosen === skipping && match.at(-1) !== undefined) continue;
      if (found.push({ start: match.index, end: match.index + match[0].length }) === limit) break;
    }
    return found;
  };
  return {
    test(text) {
      if (skipping && text.length >= MIN_TEXT_FOR_SKIPPING) return scan(text, 1).length > 0;
      charge(worstCase(text.length), text.length);
      return text.search(plain) !== -1;
    },
    spans: (text) => scan(text, Number.POSITIVE_INFINITY).filter(({ start, end }) => end > start),
  };
}

/**
 * A pattern that starts with a repeat, as `\w+@` does, and fails at one character of a run, fails at all the later ones
 * too. The engine would try each, in quadratic time, so this adds a last alternative, and group, that consumes the run.
 */
function withSkipping(expression: RegExp): RegExp | undefined {
  // A back-reference may make a match depend on where it starts, and `\1` may be an octal escape until there is a group.
  if (/\\[1-9k]/.test(expression.source)) return undefined;
  const pattern = syntaxOfPattern(expression);
  const run = pattern && leadingRun(pattern);
  return run === undefined ? undefined : new RegExp(`${expression.source}|${run}`, expression.flags);
}

function leadingRun({ alternatives }: { alternatives: AST.Alternative[] }): string | undefined {
  let assertions = "";
  for (const element of alternatives.length === 1 ? (alternatives[0]?.elements ?? []) : []) {
    if (element.type === "Assertion" && !/.\(/s.test(element.raw)) assertions += element.raw;
    else if (element.type === "Quantifier" && element.max === Number.POSITIVE_INFINITY)
      return isOneCharacter(element.element) ? `${assertions}(${element.element.raw}{${MIN_RUN_SKIPPED},})` : undefined;
    else {
      const isGroup = element.type === "CapturingGroup" || (element.type === "Group" && !element.modifiers);
      const inner = isGroup ? leadingRun(element) : undefined;
      return inner && assertions + inner;
    }
  }
  return undefined;
}
