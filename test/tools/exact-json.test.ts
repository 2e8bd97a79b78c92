import fc from "fast-check";
import { expect, test } from "vitest";
import { hasExactNumber, markNumbers } from "../../src/contract/exact-numbers.ts";
import { digestOf, isJsonObject, MAX_JSON_DEPTH, parseJson, stringifyJson } from "../../src/contract/json.ts";
import { lineRewriter } from "../../src/contract/rewrite-lines.ts";
import { parseYaml } from "../../src/registry/yaml-source.ts";

const ID = "1873450921756430337";

test("a long number survives plain copies, and has a digest of its own", () => {
  const text = `{"id":${ID},"list":[-0.10000000000000001,1e999,1000000000000000000000],"text":"${ID}"}`;
  const value = parseJson(text);
  expect(stringifyJson(structuredClone(JSON.parse(JSON.stringify(value))))).toBe(text);
  const digests = [ID, "1873450921756430336", `"${ID}"`, `{"$exactNumber":"${ID}"}`].map((one) =>
    digestOf(parseJson(one)),
  );
  expect(new Set(digests).size).toBe(4);
  expect(isJsonObject(parseJson(ID))).toBe(false);
});

test("a number that a double holds stays one", () => {
  const text = "[9007199254740991,0.30000000000000004,19.990000000000000000,6.02e23,1E-7]";
  expect(parseJson(text)).toEqual(JSON.parse(text));
});

test("no data passes for a long number, or is changed for looking like one", () => {
  const words = fc.constantFrom(
    "$exactNumber",
    "$$exactNumber",
    ID,
    `{"$exactNumber":"${ID}"}`,
    '"$$exactNumber":',
    "\\",
    "{",
  );
  const { json } = fc.letrec((tie) => ({
    json: fc.oneof(
      { maxDepth: 3 },
      words,
      fc.array(tie("json"), { maxLength: 2 }),
      fc.dictionary(words, tie("json"), { maxKeys: 2 }),
    ),
  }));
  const property = fc.property(json, fc.constantFrom(0, 2), (value, indent) => {
    const text = JSON.stringify(value, null, indent);
    expect([hasExactNumber(parseJson(text)), stringifyJson(parseJson(text), indent)]).toEqual([false, text]);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
  expect(hasExactNumber(parseJson(`{"\\u0024exact\\u004eumber" : "${ID}"}`))).toBe(false);
});

test("a long number is no level of nesting, and makes no bad JSON good", () => {
  expect(parseJson(`${"[".repeat(MAX_JSON_DEPTH)}${ID}${"]".repeat(MAX_JSON_DEPTH)}`)).toBeDefined();
  for (const text of [`0${ID}`, `[${ID}.]`, `{${ID}:1}`, `["${ID}`]) expect(parseJson(text)).toBeUndefined();
});

test("a stream is marked the same wherever it is cut", () => {
  const bytes = Buffer.from(`{"é":\r\n ${ID},\n"b":${ID}}`);
  for (let cut = 0; cut <= bytes.length; cut++) {
    const lines = lineRewriter(markNumbers);
    const text = lines.push(bytes.subarray(0, cut)) + lines.push(bytes.subarray(cut)) + lines.end();
    expect(JSON.parse(text)).toEqual(parseJson(bytes.toString()));
  }
});

test("YAML keeps the long numbers of JSON data, however they are spelt", () => {
  const yaml = `tools: { t: { parameters: { enum: [${ID}, +0${ID}, 0x20000000000001, .10000000000000001, 007, 1.50] } } }`;
  expect(stringifyJson(parseYaml(yaml, () => {})[0]?.value)).toBe(
    `{"tools":{"t":{"parameters":{"enum":[${ID},${ID},9007199254740993,0.10000000000000001,7,1.5]}}}}`,
  );
});
