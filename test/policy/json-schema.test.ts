import { expect, test } from "vitest";
import type { JsonObject } from "../../src/contract/json.ts";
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

test("names each field at fault, and coerces nothing", () => {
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

test("refuses a schema at fault, and fetches no $ref", () => {
  expect(() => compileSchema({ properties: { a: { type: "strng" } } })).toThrow(/properties\.a\.type must be one of/);
  expect(() => compileSchema({ $ref: "http://127.0.0.1/schema.json" })).toThrow(/must point within the schema/);
  expect(() => compileSchema({ $schema: "other" })).toThrow(/draft-07/);
});

test("bounds the errors", () => {
  const validate = compileSchema({ items: { type: "string" } });
  expect(validate(Array(100).fill(1))).toHaveLength(10);
  expect(validate(Array(100_000).fill(1))).toHaveLength(1);
});
