import { expect, test } from "vitest";
import { z } from "zod";
import { type Json, type JsonObject, parseJson } from "../../src/contract/json.ts";
import { compileSchema } from "../../src/policy/json-schema.ts";

const order: JsonObject = {
  type: "object",
  properties: {
    to: { type: "string", format: "email" },
    count: { type: "integer", default: 1 },
    ids: { type: "array", items: { type: "string" } },
    speed: { enum: ["slow", "fast"] },
  },
  required: ["to"],
  additionalProperties: false,
};

test("names each wrong field, and coerces nothing", () => {
  expect(compileSchema(order)({ count: "5", ids: ["a", 2], speed: "quick", extra: 1 })).toEqual([
    { path: "to", message: "is required" },
    { path: "extra", message: "is not a known property: leave it out" },
    { path: "count", message: "must be of type integer" },
    { path: "ids[1]", message: "must be of type string" },
    { path: "speed", message: 'must be one of ["slow","fast"]' },
  ]);
  expect(compileSchema(order)({ to: "nobody" })).toEqual([{ path: "to", message: 'must match format "email"' }]);
});

test("leaves a valid value as it is", () => {
  const value = { to: "a@example.com" };
  expect(compileSchema(order)(value)).toEqual([]);
  expect(value).toEqual({ to: "a@example.com" });
});

test("counts only a value's own properties", () => {
  expect(compileSchema({ required: ["constructor"] })({})).toHaveLength(1);
  expect(compileSchema(order)(JSON.parse('{"to":"a@example.com","__proto__":{}}'))).toHaveLength(1);
});

test.each<JsonObject>([
  { $schema: "http://json-schema.org/draft-07/schema#", items: [{ type: "string" }] },
  { $schema: "https://json-schema.org/draft/2020-12/schema", prefixItems: [{ type: "string" }] },
  { prefixItems: [{ type: "string" }] },
  { $async: true, items: { $ref: "#/$defs/text" }, $defs: { text: { type: "string" } } },
])("follows the dialect of %j", (schema) => {
  expect(compileSchema(schema)(["a"])).toEqual([]);
  expect(compileSchema(schema)([1])).toEqual([{ path: "[0]", message: "must be of type string" }]);
});

test("keeps apart two schemas with one $id, and compiles equal schemas once", () => {
  expect(compileSchema({ $id: "same", type: "string" })("a")).toEqual([]);
  expect(compileSchema({ $id: "same", type: "number" })("a")).toHaveLength(1);
  expect(compileSchema(structuredClone(order))).toBe(compileSchema(order));
});

test("refuses a wrong schema, and fetches no $ref", () => {
  expect(() => compileSchema({ properties: { a: { type: "strng" } } })).toThrow(/properties\.a\.type must be one of/);
  expect(() => compileSchema({ $ref: "http://127.0.0.1/schema.json" })).toThrow(/must point within the schema/);
  expect(() => compileSchema({ $schema: "other" })).toThrow(/draft-07/);
});

test("bounds the errors", () => {
  const validate = compileSchema({ items: { type: "string" } });
  expect(validate(Array(100).fill(1))).toHaveLength(10);
  expect(validate(Array(100_000).fill(1))).toHaveLength(1);
});

// Each row is a schema, the values that it takes and those that it refuses. They are text, so that no digit is lost.
test.each([
  ['{"multipleOf":0.01}', "[19.99,0.07,-4.35,0,1e21,12345678901234567.89]", "[19.999,1e-7,12345678901234567.891]"],
  ['{"multipleOf":2}', "[1873450921756430338]", "[1873450921756430337,1e-999999999]"],
  ['{"type":"integer","format":"int64"}', "[1873450921756430337,1e400]", '[1873450921756430337.5,1e-400,"1"]'],
  ['{"type":["object","string"]}', '[{"$exactNumber":"1873450921756430337"}]', "[1873450921756430337]"],
  ['{"maximum":9223372036854775807}', "[9223372036854775807,1]", "[9223372036854775808,1e19]"],
  ['{"items":{"exclusiveMinimum":0,"maximum":100}}', "[[1e-400,100]]", "[[100.00000000000000001],[0]]"],
  [
    '{"enum":[1873450921756430337,{"a":1e21}]}',
    '[1873450921756430337.0,{"a":1000000000000000000000}]',
    "[1873450921756430336]",
  ],
  [
    '{"propertyNames":{"const":"a/b"},"additionalProperties":{"$ref":"#/$defs/n"},"$defs":{"n":{"const":9007199254740993}}}',
    '[{"a/b":9007199254740993}]',
    '[{"a/b":9007199254740992},{"b":9007199254740993}]',
  ],
  [
    '{"uniqueItems":true}',
    '[[9007199254740993,9007199254740992,1,"1"]]',
    '[[{"a":1,"b":2},{"b":2,"a":1}],[1e400,10e399]]',
  ],
  ['{"maxLength":9223372036854775807,"minLength":1}', '["a"]', '[""]'],
  [String.raw`{"pattern":"^\\d{3}\\-\\d\\_\\@$"}`, '["123-4_@"]', '["1234_@"]'],
  [String.raw`{"pattern":"^[\\p{L}\\w-.]+\\-.$"}`, '["é.a-😀"]', '["{}-a"]'],
  [String.raw`{"pattern":"(?i)\\A(?P<x>a)[+\\-/]\\Z"}`, '["A-"]', '["Aa-Z","a,"]'],
  ['{"pattern":"^{a}]$"}', '["{a}]"]', '["a"]'],
  [
    '{"nullable":true,"allOf":[{"$ref":"#/components/schemas/id"}],"components":{"schemas":{"id":{"type":"string"}}}}',
    '[null,"a"]',
    "[1]",
  ],
  ['{"type":"string","nullable":true,"enum":["a"]}', '[null,"a"]', '["b"]'],
  ['{"nullable":false,"oneOf":[{"type":"string","x-nullable":true}]}', '[null,"a"]', "[1]"],
  [
    '{"properties":{"nullable":{"const":{"nullable":true}},"id":{"type":"string"}}}',
    '[{"nullable":{"nullable":true}}]',
    '[{"nullable":{}},{"id":1}]',
  ],
  [
    '{"$schema":"http://json-schema.org/draft-04/schema#","id":"x","minimum":0,"exclusiveMinimum":true,"maximum":1,"exclusiveMaximum":false}',
    "[0.5,1]",
    "[0,2]",
  ],
  [
    '{"properties":{"a":{"required":true},"b":{"required":false}},"required":null,"description":null}',
    '[{"a":1}]',
    '[{"b":1}]',
  ],
  [
    '{"$schema":"https://json-schema.org/draft/2020-12/schema","items":[{"type":"string"}],"additionalItems":false}',
    '[["a"]]',
    '[[1],["a","b"]]',
  ],
])("reads %s as its author meant", (schema, taken, refused) => {
  const validate = compileSchema(parseJson(schema) as JsonObject);
  const fitting = (values: string) => (parseJson(values) as Json[]).filter((value) => validate(value).length === 0);
  expect([fitting(taken), fitting(refused)]).toEqual([parseJson(taken), []]);
});

test.each(["draft-4", "draft-7", "draft-2020-12", "openapi-3.0"])("takes what zod writes for %s", (target) => {
  const shape = z.object({
    price: z.number().positive().multipleOf(0.01),
    to: z.email(),
    size: z.enum(["s"]).nullable(),
  });
  const validate = compileSchema(z.toJSONSchema(shape, { target }) as JsonObject);
  expect(validate({ price: 19.99, to: "a-b@example.com", size: null })).toEqual([]);
  expect(new Set(validate({ price: 0, to: "a", size: "m" }).map(({ path }) => path))).toEqual(
    new Set(["price", "to", "size"]),
  );
});

test("refuses a pattern whose meaning JavaScript would change", () => {
  expect(() => compileSchema({ pattern: String.raw`^\h+$` })).toThrow(/regular expression/);
});
