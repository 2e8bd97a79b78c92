import { type AST, parseRegExpLiteral } from "@eslint-community/regexpp";

/** The most steps in which a part of a pattern can be tried at one place, and the most ways in which it can match there. */
type Cost = { steps: number; ways: number };
type Search = { length: number; flags: string };

/** Gives undefined for syntax that this Node knows and the parser does not. */
export function syntaxOfPattern(expression: RegExp): AST.Pattern | undefined {
  try {
    return parseRegExpLiteral(expression).pattern;
  } catch {
    return undefined;
  }
}

export function isOneCharacter({ type }: AST.Element): boolean {
  return type === "Character" || type === "CharacterClass" || type === "CharacterSet";
}

/** Gives a bound on the steps of a backtracking search through a text of some length. It may be far too high, but never low. */
export function worstCaseOf(expression: RegExp): (length: number) => number {
  const pattern = syntaxOfPattern(expression);
  if (!pattern) return () => Number.POSITIVE_INFINITY;
  const isAnchored = pattern.alternatives.every(({ elements: [first] }) => first?.raw === "^");
  const flags = expression.flags.replace("g", "");
  const byPowerOfTwo: number[] = [];
  return (length) => {
    const power = 32 - Math.clz32(length);
    byPowerOfTwo[power] ??= ofAlternatives(pattern, { length: 2 ** power, flags }).steps;
    return byPowerOfTwo[power] * (isAnchored ? 1 : length + 1);
  };
}

function ofAlternatives({ alternatives }: { alternatives: AST.Alternative[] }, search: Search): Cost {
  const total = { steps: 0, ways: 0 };
  for (const { elements } of alternatives) {
    let ways = 1;
    for (const [index, element] of elements.entries()) {
      const cost = ofElement(element, search);
      const endsOnce = endsOnlyAt(element, elements[index + 1], search.flags);
      total.steps += ways * cost.steps * (endsOnce ? 2 : 1);
      if (!endsOnce) ways *= cost.ways;
    }
    total.ways += ways;
  }
  return { steps: total.steps + 1, ways: total.ways };
}

/** In `\w+@`, the repeat can be followed by the `@` at only one of its lengths. */
function endsOnlyAt(element: AST.Element, next: AST.Element | undefined, flags: string): boolean {
  if (element.type !== "Quantifier" || !isOneCharacter(element.element) || next?.type !== "Character") return false;
  return !new RegExp(element.element.raw, flags).test(String.fromCodePoint(next.value));
}

function ofElement(element: AST.Element, search: Search): Cost {
  const unknown = { steps: Number.POSITIVE_INFINITY, ways: 1 };
  switch (element.type) {
    case "Group":
      return element.modifiers ? unknown : ofAlternatives(element, search);
    case "CapturingGroup":
      return ofAlternatives(element, search);
    case "Backreference":
      return { steps: search.length, ways: 1 };
    case "Assertion":
      if (element.kind === "lookahead") return { steps: ofAlternatives(element, search).steps, ways: 1 };
      if (element.kind !== "lookbehind") return { steps: 1, ways: 1 };
      // A look-behind runs backwards, where the reckoning here holds only if nothing in it repeats or is a group.
      return /[*+{(]|.\?/.test(element.raw.slice("(?<=".length)) ? unknown : { steps: element.raw.length, ways: 1 };
    case "Quantifier": {
      const once = ofElement(element.element, search);
      const most = Math.min(element.max, element.min + search.length);
      const paths = once.ways ** most;
      return { steps: paths * (most + 1) * once.steps, ways: paths * (most - element.min + 1) };
    }
    default:
      return { steps: 1, ways: 1 };
  }
}
