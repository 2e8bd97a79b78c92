import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { createRedactor, PATTERN_WINDOW, type Redactor } from "../../src/policy/redaction.ts";

const SECRET = 'sk/"live" key+1';
const SSN = String.raw`\b\d{3}-\d{2}-\d{4}\b`;
const redactor = createRedactor([SECRET, "short"]);

function streamed(source: Redactor, chunks: string[]): string {
  const stream = source.stream();
  return chunks.map((chunk) => stream.push(chunk)).join("") + stream.end();
}

describe("text", () => {
  test.each([
    SECRET,
    JSON.stringify(SECRET).slice(1, -1),
    JSON.stringify(JSON.stringify(SECRET).slice(1, -1)).slice(1, -1),
    String.raw`sk\/\u0022live\u0022 key\u002b1`,
    encodeURIComponent(SECRET),
    "sk%2F%22live%22+key%2B1",
  ])("masks a secret written as %s", (form) => {
    expect(redactor.text(`a ${form} b`)).toBe("a [redacted] b");
  });

  test("ignores a short secret, and a pattern that matches nothing at all", () => {
    expect(redactor.with(["x*"]).text("a short note")).toBe("a short note");
  });

  test("masks overlapping matches whole, and masking again changes nothing", () => {
    const both = createRedactor(["abcdefgh12"], [String.raw`\d+`, "[a-z]{8}"]);
    expect(both.text("abcdefgh12345 ok")).toBe("[redacted] ok");
    expect(both.text("[redacted] ok")).toBe("[redacted] ok");
  });

  test("applies patterns to the values in JSON text, which stays JSON", () => {
    const masking = redactor.with([SSN, String.raw`^\d{16}$`, String.raw`(?i)\w+@EXAMPLE\.com`]);
    const text = JSON.stringify({ note: "ssn:\n123-45-6789", card: 4111111111111111, to: "x\nann@example.com", n: 1 });
    expect(JSON.parse(masking.text(text))).toEqual({
      note: "ssn:\n[redacted]",
      card: "[redacted]",
      to: "x\n[redacted]",
      n: 1,
    });
    expect(masking.text(String.raw`{"cut":"\n123-45-6789 and`)).toBe(String.raw`{"cut":"\n[redacted] and`);
  });
});

describe("json", () => {
  test("gives the same reference when nothing changed", () => {
    const value = { list: [{ text: "nothing to hide here at all" }], n: 1 };
    expect(redactor.json(value)).toBe(value);
  });

  test("masks values and keys in a copy, and loses no member", () => {
    const text = '{"__proto__":["123-45-6789"],"111-11-1111":1,"222-22-2222":2}';
    const value = JSON.parse(text);
    expect(JSON.stringify(redactor.with([SSN]).json(value))).toBe(
      '{"__proto__":["[redacted]"],"[redacted]":1,"[redacted] 2":2}',
    );
    expect(JSON.stringify(value)).toBe(text);
  });
});

test("with is cached", () => {
  expect(redactor.with([])).toBe(redactor);
  expect(redactor.with([SSN])).toBe(redactor.with([SSN]));
});

describe("stream", () => {
  test("holds back only what could start a secret", () => {
    const stream = redactor.stream();
    expect(stream.push("Hello, ")).toBe("Hello, ");
    expect(stream.push("a sk")).toBe("a ");
    expect(stream.push("y and sk")).toBe("sky and ");
    expect(stream.end()).toBe("sk");
  });

  test("with patterns, runs a fixed window behind", () => {
    expect(
      redactor
        .with([SSN])
        .stream()
        .push("x".repeat(PATTERN_WINDOW + 5)),
    ).toBe("xxxxx");
  });

  test("gives what text gives, however the chunks fall", () => {
    const piece = fc.constantFrom(
      SECRET,
      "sk/",
      " 123-45-6789 ",
      "pin: 4321 ",
      "😀",
      "word ".repeat(30),
      "9".repeat(300),
    );
    const property = fc.property(fc.array(piece), fc.integer({ min: 1, max: 40 }), (pieces, size) => {
      const text = pieces.join("");
      const chunks = text.match(new RegExp(`.{1,${size}}`, "gs")) ?? [];
      for (const source of [redactor, redactor.with([SSN, String.raw`(?<=pin: )\d+`, "9{20,}"])]) {
        expect(streamed(source, chunks)).toBe(source.text(text));
      }
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });

  test("does not hold an endless match for ever", () => {
    const stream = createRedactor([], ["9+"]).stream();
    const released = Array.from({ length: 40 }, () => stream.push("9".repeat(1000))).join("");
    expect(released).toMatch(/^(\[redacted\])+$/);
  });
});
