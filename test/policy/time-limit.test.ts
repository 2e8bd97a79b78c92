import { Script } from "node:vm";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import type { Json } from "../../src/contract/json.ts";
import { compileCel } from "../../src/policy/cel.ts";
import { compileSchema } from "../../src/policy/json-schema.ts";
import { searchFor } from "../../src/policy/pattern-search.ts";
import { createRedactor, WITHHELD } from "../../src/policy/redaction.ts";
import { judgeRules, readRule, totalInRun } from "../../src/policy/rules.ts";

// No test here measures time. Without the limit, each slow case would outlast the test's own time-out.
const EMAIL = "[\\w.+-]+@[\\w-]+\\.[\\w.]+";
const NESTED = "^(a+)+$";
const TRAP = `${"a".repeat(60)}!`;
const TOO_SLOW = [{ path: "", message: expect.stringMatching(/^took too long/) }];

describe("redact patterns", () => {
  test.each([EMAIL, `\\b(${EMAIL})`, `(?i)(?<!x)${EMAIL}`])("%s masks just the address in 1 MB of hex", (pattern) => {
    const hex = "0a1b2c3d.9f".repeat(50_000);
    const masked = createRedactor([], [pattern]).text(`${hex} ann@example.com x@${hex.replaceAll(".", "")}`);
    expect(masked === `${hex} [redacted] x@${hex.replaceAll(".", "")}`).toBe(true);
  });

  test("that take too long withhold that text whole, and mask the rest of the value as usual", () => {
    const redactor = createRedactor([], [NESTED, "(?<=pin )\\d+", "(\\d)\\1{3}"]);
    expect(redactor.json({ note: TRAP, pins: ["pin 12", "7777", "aa"] })).toEqual({
      note: WITHHELD,
      pins: ["pin [redacted]", "[redacted]", "[redacted]"],
    });
    expect([redactor.text(TRAP), redactor.beginning(TRAP)]).toEqual([WITHHELD, WITHHELD]);
    const stream = redactor.stream();
    expect(stream.push(TRAP.repeat(9)) + stream.push("pin 12") + stream.end()).toBe(WITHHELD);
  });

  test("share one limit over many strings that are each quick enough", () => {
    const rows = Array.from({ length: 5000 }, (_, row) => `${"a".repeat(20)}${row}`);
    expect(createRedactor([], [NESTED]).json(rows).at(-1)).toBe(WITHHELD);
  });

  test("find in long runs exactly what the engine finds", () => {
    const part = (...choices: string[]) => fc.constantFrom(...choices);
    const pattern = fc.tuple(
      part("", "\\b", "^", "(?<!a)", "(?<=(b))", "(?=a)", "b?"),
      part(
        "a+",
        "[ab]*",
        "\\w+?",
        "(\\w+)",
        "(?:[a.]{2,})",
        "(a+|b)",
        "(a*)?",
        "(\\B\\S+)",
        ".{20,}",
        "a{1,20}",
        "😀+",
      ),
      part("", "@", "b", "\\b", "$", "(?!a)", "(?<=ba{17})", "\\1", "(b)?@", "|ab"),
    );
    const run = fc.tuple(part("a", "A", "b", "ab", "a.", "@", " ", "😀"), fc.constantFrom(1, 2, 17, 40));
    const text = fc
      .array(run, { minLength: 3 })
      .map((runs) => runs.map(([unit, times]) => unit.repeat(times)).join(""));
    const property = fc.property(pattern, part("g", "gi", "gu"), text, (parts, flags, start) => {
      fc.pre(flags !== "gu" || parts[2] !== "\\1");
      const [expression, subject] = [new RegExp(parts.join(""), flags), start.padEnd(300, " -")];
      const matches = [...subject.matchAll(expression)];
      const spans = matches.map(({ index, 0: { length } }) => ({ start: index, end: index + length }));
      expect(searchFor(expression).spans(subject)).toEqual(spans.filter(({ start, end }) => end > start));
      expect(searchFor(expression).test(subject)).toBe(matches.length > 0);
    });
    fc.assert(property, { seed: 17, numRuns: 1500 });
  });
});

describe("a schema", () => {
  const branch = (key: string) => ({ properties: { next: { $ref: "#" } }, allOf: [{ not: { required: [key] } }] });
  const deep = Array.from({ length: 50 }).reduce<Json>((next) => ({ next }), {});

  test.each<[string, object, Json]>([
    ["pattern", { pattern: NESTED }, TRAP],
    ["pattern under not", { not: { pattern: NESTED } }, TRAP],
    ["pattern with a choice", { pattern: "^(a|a){1,99}$" }, TRAP],
    ["pattern with a look-behind", { pattern: "(?<=b(a+)+)!" }, TRAP],
    ["patternProperties", { patternProperties: { [NESTED]: false } }, { [TRAP]: 1 }],
    ["format", { format: "url" }, `http://${"a:".repeat(200_000)} `],
    ["recursion", { oneOf: [branch("x"), branch("y")] }, deep],
  ])("refuses a value over which its %s takes too long", (_name, schema, value) => {
    expect(compileSchema({ ...schema })(value)).toEqual(TOO_SLOW);
  });

  test("still tells its patterns apart, back-references and all", () => {
    const check = compileSchema({ properties: { a: { pattern: "^(.)\\1$" }, b: { pattern: "(?<=x)y" } } });
    expect(check({ a: "qq", b: "xy" })).toEqual([]);
    expect(check({ a: "xy", b: "qq" }).map(({ path }) => path)).toEqual(["a", "b"]);
  });

  test("checks uniqueItems over 50,000 rows", () => {
    const rows = Array.from({ length: 50_000 }, (_, id) => ({ id, name: "row" }));
    const check = compileSchema({ uniqueItems: true });
    expect(check(rows)).toEqual([]);
    expect(check([...rows, { name: "row", id: 7 }])[0]?.message).toMatch(/7 and 50000 are identical/);
  });
});

describe("a rule", () => {
  const ids = Array.from({ length: 20_000 }, (_, id) => id);

  test.each([
    `args.text.matches('${NESTED}')`,
    "args.text.matches(args.pattern)",
    "args.ids.exists(a, args.ids.exists(b, a + b < 0.0))",
  ])("%s, if it takes too long, applies", (when) => {
    const reading = readRule({ when, deny: "No." }, { args: { text: TRAP, pattern: NESTED, ids } });
    expect(judgeRules([reading]).denial).toMatch(/could not be evaluated: it took over \d+ ms/);
    expect(compileCel(when)({ args: { text: "b", pattern: NESTED, ids: [1] } })).toBe(false);
  });

  test("is over its total if an earlier call can no longer be counted in time", () => {
    const rule = { when: `!args.text.matches('${NESTED}')`, count: "1", over: 5 };
    const counter = { ...rule, per: undefined, amount: 1 };
    expect(totalInRun(rule, counter, [{ args: { text: "b" } }])).toBe(2);
    expect(totalInRun(rule, counter, [{ args: { text: TRAP } }])).toBeGreaterThan(5);
  });

  test("may go once over a long list", () => {
    expect(compileCel("args.ids.all(id, id >= 0.0)")({ args: { ids } })).toBe(true);
  });
});

test("the usual short text needs no timer", () => {
  const timed = vi.spyOn(Script.prototype, "runInContext");
  onTestFinished(() => timed.mockRestore());
  const args = { to: "ann@example.com", order: "A-1234", note: "Please refund this order. ".repeat(10), items: [1, 2] };
  createRedactor([], [EMAIL, "\\b\\d{3}-\\d{2}-\\d{4}\\b", "(?<=token=)\\w+"]).json(
    Array(1000).fill(args.to).concat(args),
  );
  compileSchema({ properties: { to: { format: "email" }, order: { pattern: "^[A-Z]+-\\d+$" } } })(args);
  compileCel("args.to.matches('@example[.]com$')")({ args });
  compileCel("args.items.all(item, item > 0.0)")({ args });
  expect(timed).not.toHaveBeenCalled();
  createRedactor([], [EMAIL]).text("a".repeat(10_000));
  expect(timed).toHaveBeenCalled();
});

test("a value that has just met the limit is not tried again", () => {
  const check = compileSchema({ pattern: NESTED });
  expect(check(`${TRAP}?`)).toEqual(TOO_SLOW);
  const timed = vi.spyOn(Script.prototype, "runInContext");
  onTestFinished(() => timed.mockRestore());
  expect(check(`${TRAP}?`)).toEqual(TOO_SLOW);
  expect(timed).not.toHaveBeenCalled();
  expect(compileSchema({ pattern: "^(a+)+!" })(`${TRAP}?`)).toEqual([]);
});
