import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { call, outcome, toolOf } from "../support/toolbox.ts";

const calculate = async (expression: string) => call(await toolOf({ kind: "calculator" }), { expression });

/** The oracle: an expression with its value as a fraction, and how tightly it binds. It shares no code with the parser. */
type Term = { text: string; top: bigint; bottom: bigint; binds: number };
const within = (term: Term, binds: number) => (term.binds < binds ? `(${term.text})` : term.text);

function combine(a: Term, symbol: string, b: Term): Term {
  const binds = "+-−".includes(symbol) ? 1 : 2;
  const [left, right, bottom] = [a.top * b.bottom, b.top * a.bottom, a.bottom * b.bottom];
  const term = { text: `${within(a, binds)} ${symbol}${within(b, binds + 1)}`, binds, bottom };
  if (binds === 1) return { ...term, top: symbol === "+" ? left + right : left - right };
  if ("*×".includes(symbol)) return { ...term, top: a.top * b.top };
  // A bottom of zero stands for a division by zero anywhere within.
  if (bottom === 0n || right === 0n) return { ...term, top: 0n, bottom: 0n };
  return symbol === "%" ? { ...term, top: left % right } : { ...term, top: left, bottom: right };
}

function terms(depth: number): fc.Arbitrary<Term> {
  const number = fc.nat(99_999).map((n) => ({ text: String(n / 100), top: BigInt(n), bottom: 100n, binds: 5 }));
  if (depth === 0) return number;
  const inner = terms(depth - 1);
  return fc.oneof(
    number,
    { weight: 4, arbitrary: fc.tuple(inner, fc.constantFrom(..."+-−*×/÷%"), inner).map((parts) => combine(...parts)) },
    inner.map((a) => ({ ...a, text: `-${within(a, 3)}`, top: -a.top, binds: 3 })),
    fc
      .tuple(inner, fc.bigInt(1n, 3n))
      .map(([a, n]) => ({ text: `${within(a, 5)}^${n}`, top: a.top ** n, bottom: a.bottom ** n, binds: 4 })),
  );
}

describe("the calculator", () => {
  it.each([
    ["8113-423+7*755", "12975"],
    ["0.1+0.2", "0.3"],
    ["9007199254740993 × 10 − 1", "90071992547409929"],
    ["2**100", "1267650600228229401496703205376"],
    ["1 ÷ 3 * 3", "1"],
    ["2/3", "0.66666666666666666667"],
    ["-2^2", "-4"],
    ["2^3^2", "512"],
    ["2^-2", "0.25"],
    ["-7 % 3", "-1"],
    ["+.5e1 - -5.", "10"],
    ["-0", "0"],
    ["9^0.5", "3"],
    ["2^0.5 * 10^20", "1.4142135623731e20"],
    ["(1+1/1000000)^1000000", "2.71828046931938"],
  ])("gives %s as %s", async (expression, text) => {
    expect(await calculate(expression)).toEqual({ status: "succeeded", text });
  });

  it.each([
    ["", /the end where a number/],
    ["1,000", /"," at character 2/],
    ["50%", /remainder/],
    ["(1", /"\)"/],
    ["Math.PI", /"M" at character 1/],
    ["1/0", /divides by zero/],
    ["0^-1", /divides by zero/],
    ["(-8)^0.5", /negative/],
    ["9^9^9", /1000 digits/],
    ["0.1^99999", /1000 digits/],
    ["1e999999999", /1000 digits/],
    ["1^10^10", /exponent/],
    ["(".repeat(100), /nested/],
    ["1+".repeat(1001), /longer/],
  ])("refuses bad expression %#", async (expression, cause) => {
    expect(await calculate(expression)).toEqual(outcome("failed", cause));
  });

  it("agrees with an oracle to 20 decimals", async () => {
    const tool = await toolOf({ kind: "calculator" });
    const property = fc.asyncProperty(terms(4), async ({ text: expression, top, bottom }) => {
      const result = await call(tool, { expression });
      if (bottom === 0n) return void expect(result).toEqual(outcome("failed", /zero/));
      const [whole = "", fraction = ""] = result.text.split(".");
      const scale = 10n ** BigInt(fraction.length);
      expect(((BigInt(whole + fraction) * bottom - top * scale) * 10n ** 20n) / (bottom * scale)).toBe(0n);
    });
    await fc.assert(property, { seed: 2, numRuns: 2000 });
  });

  it("answers any text with a number or a reason of its own", async () => {
    const tool = await toolOf({ kind: "calculator" });
    const text = fc.string({ unit: fc.constantFrom(..."0123456789..eE+-*/^%() ×\0", "\ud83d"), maxLength: 10 });
    const property = fc.asyncProperty(text, async (expression) => {
      const { status, text } = await call(tool, { expression });
      expect(text).toMatch(status === "succeeded" ? /^-?\d+(\.\d+)?(e\d+)?$/ : /^The calculator cannot/);
    });
    await fc.assert(property, { seed: 3, numRuns: 5000 });
  });
});
