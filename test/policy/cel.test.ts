import { describe, expect, test } from "vitest";
import { parseJson, stringifyJson } from "../../src/contract/json.ts";
import { celError, compileCel } from "../../src/policy/cel.ts";

const args = { amount: 100, n: 3, ids: ["a", "b"], index: 1 };

describe("compileCel", () => {
  test.each([
    ["args.amount + 1", 101],
    ["1 - args.amount", -99],
    ["size(args.ids) * 1.5", 3],
    ["args.n / 2", 1.5],
    ["args.n % 2 == 1", true],
    ["args.amount % args.n", 1],
    ["iteration >= 3", true],
    ["args.n == 3", true],
    ["args.n != 3", false],
    ["args.n + 1 == 4", true],
    ["args.n * 1.0 == 3", true],
    ["size(args.ids) != 2.0", false],
    ["args.n in [1, 3]", true],
    ["args.ids[args.index]", "b"],
    ["args.?missing.orValue(0)", 0],
    ['{"count": size(args.ids), "mixed": [1, "a", null]}', { count: 2, mixed: [1, "a", null] }],
  ])("%s", (source, expected) => {
    expect(compileCel(source)({ args, iteration: 3 })).toEqual(expected);
  });

  test("reads keys that JavaScript treats specially as plain data", () => {
    const text = '{"constructor":{"name":"x"},"__proto__":{"n":2},"list":[{"constructor":1}]}';
    const variables = { args: JSON.parse(text) };
    expect(compileCel("args['__proto__'].n + args.list[0].constructor")(variables)).toBe(3);
    expect(JSON.stringify(compileCel("args")(variables))).toBe(text);
    expect(compileCel("has(args.constructor) || has(args.toString)")({ args: {} })).toBe(false);
  });

  test("throws a syntax error when compiling, and compiles a source once", () => {
    expect(() => compileCel("args.amount >")).toThrow();
    expect(compileCel("1 + 1")).toBe(compileCel("1 + 1"));
  });

  test.each([
    ["args.missing > 1", /^No such key: missing$/],
    ["args.ids > 1", /no such overload/],
    ["args.n / 0", /division by zero/],
    ["args.n / 0.0", /JSON/],
  ])("%s throws when evaluated", (source, message) => {
    const program = compileCel(source);
    expect(() => program({ args })).toThrow(message);
  });
});

test("celError finds what is wrong without data", () => {
  expect(celError("args.amount > 1", ["args"], ["bool"])).toBeUndefined();
  expect(celError("arg.amount > 1", ["args"])).toMatch(/Unknown variable: arg/);
  expect(celError("sise(args.ids)", ["args"])).toMatch(/sise/);
  expect(celError("size(args.ids)", ["args"], ["bool"])).toBe("it gives int, not bool");
});

describe("a number that a double cannot hold", () => {
  const long = parseJson(
    '{"id":1873450921756430337,"ids":[9007199254740993],"sum":1000.00000000000000001,"n":3,"huge":1e99999}',
  );
  const evaluate = (source: string) => stringifyJson(compileCel(source)({ args: long }));

  test.each([
    ["args.id == 1873450921756430337", "true"],
    ["args.id == 1873450921756430336", "false"],
    ["args.id in [1873450921756430336, 1873450921756430338]", "false"],
    ["args.id > 1873450921756430336 && args.id > 0.5", "true"],
    ["args.ids.exists(id, id == 9007199254740993)", "true"],
    ["args.ids[0] == 9007199254740992.0", "false"],
    ["args.id + 1", "1873450921756430338"],
    ["string(args.id) + ' ' + string(args.sum)", '"1873450921756430337 1000.00000000000000001"'],
    ["args.sum > 1000 && 1000.0 < args.sum && args.sum != 1000 && args.huge > args.sum", "true"],
    ["[args.id, args.sum]", "[1873450921756430337,1000.00000000000000001]"],
    ["args.n / 2", "1.5"],
  ])("is judged exactly by %s", (source, expected) => {
    expect(evaluate(source)).toBe(expected);
  });

  test.each([
    "args.id * 1.0 > 5",
    "args.id * 1000 > 5",
    "args.id / 1000 > 1873450921756430",
    "double(args.ids[0]) > 9007199254740992",
    "type(args.id) == double && args.id > 5",
    "args.id == 1873450921756430337.0",
    "args.sum + 1 > 1001",
    "args.sum < 1000.00000000000000002",
  ])("makes %s fail, so that its rule fires", (source) => {
    expect(() => evaluate(source)).toThrow(/too many digits|no such overload|overflow/);
  });
});
