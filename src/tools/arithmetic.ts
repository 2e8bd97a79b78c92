import {
  add,
  arithmeticError,
  divide,
  fromDecimal,
  multiply,
  negate,
  power,
  type Rational,
  remainder,
  toDecimal,
} from "./rational.ts";

const MAX_EXPRESSION_LENGTH = 2000;
const MAX_DEPTH = 64;

const TOKEN = /(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|\*\*|\S/gu;
const NUMBER = /^\.?\d/;
const SPELLINGS = new Map([
  ["×", "*"],
  ["·", "*"],
  ["÷", "/"],
  ["−", "-"],
  ["**", "^"],
]);

type Operators = ReadonlyMap<string, (left: Rational, right: Rational) => Rational>;
const SUMS: Operators = new Map([
  ["+", add],
  ["-", (left, right) => add(left, negate(right))],
]);
const PRODUCTS: Operators = new Map([
  ["*", multiply],
  ["/", divide],
  ["%", remainder],
]);

/** The value of the expression in decimal. Throws a `ToolError` that says what is wrong with it. */
export function calculate(expression: string): string {
  if (expression.length > MAX_EXPRESSION_LENGTH) {
    throw arithmeticError(`it is longer than ${MAX_EXPRESSION_LENGTH} characters, so do it in parts`);
  }
  return toDecimal(new Parser(expression).whole());
}

class Parser {
  readonly #tokens: RegExpMatchArray[];
  #position = 0;

  constructor(expression: string) {
    this.#tokens = [...expression.matchAll(TOKEN)];
  }

  whole(): Rational {
    const value = this.#sum(0);
    if (this.#next !== "") throw this.#expected("an operator");
    return value;
  }

  get #next(): string {
    const text = this.#tokens[this.#position]?.[0] ?? "";
    return SPELLINGS.get(text) ?? text;
  }

  #take(symbol: string): boolean {
    const found = this.#next === symbol;
    if (found) this.#position++;
    return found;
  }

  #sum(depth: number): Rational {
    return this.#chain(SUMS, () => this.#chain(PRODUCTS, () => this.#signed(depth)));
  }

  #chain(operators: Operators, operand: () => Rational): Rational {
    let value = operand();
    for (let apply = operators.get(this.#next); apply; apply = operators.get(this.#next)) {
      this.#position++;
      value = apply(value, operand());
    }
    return value;
  }

  /** A power binds tighter than the sign before it, and groups to the right: -2^2 is -4, and 2^3^2 is 512. */
  #signed(depth: number): Rational {
    if (depth > MAX_DEPTH) throw arithmeticError(`it is nested more than ${MAX_DEPTH} deep`);
    if (this.#take("-")) return negate(this.#signed(depth + 1));
    if (this.#take("+")) return this.#signed(depth + 1);
    const base = this.#atom(depth);
    return this.#take("^") ? power(base, this.#signed(depth + 1)) : base;
  }

  #atom(depth: number): Rational {
    if (this.#take("(")) {
      const value = this.#sum(depth + 1);
      if (!this.#take(")")) throw this.#expected('an operator or ")"');
      return value;
    }
    const text = this.#next;
    if (!NUMBER.test(text)) throw this.#expected("a number");
    this.#position++;
    return fromDecimal(text);
  }

  #expected(what: string): Error {
    const token = this.#tokens[this.#position];
    const found = token ? `${JSON.stringify(token[0])} at character ${(token.index ?? 0) + 1}` : "the end";
    return arithmeticError(
      `it has ${found} where ${what} should be. ` +
        "Use only numbers without separators, parentheses and + - * / ^ % (remainder)",
    );
  }
}
