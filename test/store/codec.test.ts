import { randomBytes } from "node:crypto";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { createCodec } from "../../src/store/codec.ts";
import { fromStored, toStored } from "../../src/store/stored-text.ts";

const old = { id: "old", key: randomBytes(32) };
const fresh = { id: "fresh", key: randomBytes(32) };
const LONG = "a long line é😀 ".repeat(1000);
const unreadable = (pattern: RegExp) =>
  expect.objectContaining({ code: "content_unreadable", message: expect.stringMatching(pattern) });

describe("the content codec", () => {
  test.each([[[]], [[old]]])("gives back what it sealed, and deflates long text", (keys) => {
    const codec = createCodec(keys);
    for (const text of ["", "a\0b", LONG]) expect(codec.open(codec.seal(text, "row"), "row")).toBe(text);
    expect(codec.seal(LONG, "row").length).toBeLessThan(LONG.length / 10);
  });

  test("leaves short text readable only without keys", () => {
    expect(createCodec([]).seal("a secret", "row").includes("a secret")).toBe(true);
    expect(createCodec([old]).seal("a secret", "row").includes("a secret")).toBe(false);
  });

  test("never seals the same text the same way", () => {
    const codec = createCodec([old]);
    expect(new Set(Array.from({ length: 1000 }, () => codec.seal("x", "row").toString("hex"))).size).toBe(1000);
  });

  test("reads under every key, and tells what needs sealing again", () => {
    const rotated = createCodec([fresh, old]);
    const sealed = [createCodec([]), createCodec([old]), rotated].map((codec) => codec.seal("text", "row"));
    expect(sealed.map((bytes) => rotated.open(bytes, "row"))).toEqual(["text", "text", "text"]);
    expect(sealed.map(rotated.isCurrent)).toEqual([false, false, true]);
    expect(sealed.map(createCodec([]).isCurrent)).toEqual([true, false, false]);
  });

  test("names a missing or wrong key, and refuses content from another row", () => {
    const sealed = createCodec([old]).seal("text", "row");
    expect(() => createCodec([fresh]).open(sealed, "row")).toThrow(unreadable(/"old".*ENCRYPTION_KEYS lacks/));
    expect(() => createCodec([{ ...fresh, id: "old" }]).open(sealed, "row")).toThrow(unreadable(/"old".*changed/));
    expect(() => createCodec([old]).open(sealed, "other row")).toThrow(unreadable(/damaged/));
  });

  test("refuses content with a byte damaged or its end cut off", () => {
    const codec = createCodec([old]);
    const sealed = codec.seal("some text", "row");
    for (const [at, byte] of sealed.entries()) {
      const damaged = Buffer.from(sealed).fill(byte ^ 7, at, at + 1);
      expect(() => codec.open(damaged, "row")).toThrow(unreadable(/./));
      expect(() => codec.open(sealed.subarray(0, at), "row")).toThrow(unreadable(/./));
    }
    expect(() => codec.open(createCodec([]).seal(LONG, "row").subarray(0, -1), "row")).toThrow(unreadable(/damaged/));
  });
});

describe("stored text", () => {
  test("leaves ordinary strings as they are", () => {
    expect(toStored("order-7 \\u0000 %00 é😀")).toBe("order-7 \\u0000 %00 é😀");
  });

  test("brings any string back through UTF-8 with no NUL", () => {
    const unit = fc.constantFrom("\0", "\x1a", "\ud83d", "\ude00", "0000", "001a", "d83d", "x");
    const property = fc.property(fc.string({ unit }), (text) => {
      expect(toStored(text)).not.toContain("\0");
      expect(fromStored(Buffer.from(toStored(text)).toString())).toBe(text);
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });
});
