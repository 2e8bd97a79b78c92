import { expect, test } from "vitest";
import { withPrefixedSecrets } from "../../src/policy/prefixed-secrets.ts";
import { createRedactor } from "../../src/policy/redaction.ts";

const redactor = withPrefixedSecrets(createRedactor(["a-known-secret"]), "sxcb_");
const TEXT = `see /sxcb_${"0f".repeat(32)}, a-known-secret and sxcb_0f0`;
const MASKED = "see /[redacted], [redacted] and [redacted]";

test("a prefixed secret is masked, whole or cut short, in text, in JSON and beside more patterns", () => {
  expect(redactor.text(TEXT)).toBe(MASKED);
  expect(redactor.json({ [TEXT]: [TEXT, 1] })).toEqual({ [MASKED]: [MASKED, 1] });
  expect(redactor.with(["see"]).text(TEXT)).toBe(MASKED.replace("see", "[redacted]"));
  const plain = { text: "sxcb" };
  expect(redactor.json(plain)).toBe(plain);
});

test("a stream masks it however the text is split", () => {
  for (let size = 1; size <= TEXT.length; size += 1) {
    const stream = redactor.stream();
    const chunks = TEXT.match(new RegExp(`.{1,${size}}`, "g")) ?? [];
    expect(chunks.map((chunk) => stream.push(chunk)).join("") + stream.end()).toBe(MASKED);
  }
});
