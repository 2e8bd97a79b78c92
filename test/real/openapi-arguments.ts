import { type Loose, resolved } from "./openapi-judge.ts";

const MAX_OPTIONAL_DEPTH = 4;
const TEXTS = ["plain", "a b&c=d", "é/ü?#", "50%+1", "x[0]"];
const FORMATS: Record<string, string> = {
  "date-time": "2026-03-01T10:00:00+01:00",
  date: "2026-03-01",
  uri: "https://example.com/a?b=c&d=e",
  email: "ann+1@example.com",
  uuid: "123e4567-e89b-42d3-a456-426614174000",
  byte: "YWI=",
};
/** Tried in turn against a `pattern`. */
const PATTERNED = [
  "abc",
  "1",
  "1.2.3",
  "+15551234567",
  "a".repeat(40),
  `sha256:${"a".repeat(64)}`,
  "https://example.com",
];

/** A generator of numbers from 0 to 1 that gives the same ones for the same seed. */
export function seeded(seed: number): () => number {
  let state = seed;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}

/** Arguments as a model might write them from a tool's schema alone. Some do not fit it, so the caller checks. */
export function argumentsFor(root: Loose, random: () => number): Loose {
  const pick = <Item>(items: Item[]) => items[Math.floor(random() * items.length)];

  function textFor({ format, pattern, minLength = 0, maxLength }: Loose): string {
    if (FORMATS[format]) return FORMATS[format];
    if (!pattern) return `${pick(TEXTS)}${Math.floor(random() * 1000)}`.padEnd(minLength, "x").slice(0, maxLength);
    // Twilio's ids are two letters and 32 hex digits.
    const id = `${/[A-Z]{2}/.exec(pattern)?.[0]}${"0".repeat(32)}`;
    return [id, ...PATTERNED].find((text) => new RegExp(pattern).test(text)) ?? "";
  }

  function valueFor(written: Loose, depth: number): Loose {
    const { oneOf, anyOf, allOf, ...own } = resolved(root, written);
    const branches = [...(allOf ?? []), ...[oneOf, anyOf].flatMap((list) => (list ? [pick<Loose>(list)] : []))];
    if (branches.length > 0) {
      const parts = [own, ...branches.map((branch) => resolved(root, branch))];
      const properties = Object.assign({}, ...parts.map((part) => part.properties));
      const required = parts.flatMap((part) => part.required ?? []);
      return valueFor(Object.assign({}, ...parts, { properties, required }), depth);
    }
    if (own.enum) return pick(own.enum);
    const { properties = {}, required = [], items = {}, minItems = 1, maxItems = 2, minimum = 1, maximum = 900 } = own;
    const type =
      [own.type].flat()[0] ?? (Object.keys(properties).length > 0 ? "object" : own.items ? "array" : "string");
    if (type === "null") return null;
    if (type === "boolean") return random() < 0.5;
    if (type === "integer" || type === "number") return Math.min(maximum, minimum + Math.floor(random() * 900));
    if (type === "array")
      return Array.from({ length: Math.max(minItems, Math.min(maxItems, 2)) }, () => valueFor(items, depth + 1));
    if (type !== "object") return textFor(own);
    const optional = Object.keys(properties).filter(() => depth < MAX_OPTIONAL_DEPTH && random() < 0.5);
    const names = [...new Set<string>([...required, ...optional])];
    if (names.length === 0 && depth > 0) names.push(Object.keys(properties)[0] ?? "key");
    const schemaOf = (name: string) => properties[name] ?? { ...own.additionalProperties };
    return Object.fromEntries(names.map((name) => [name, valueFor(schemaOf(name), depth + 1)]));
  }

  return valueFor(root, 0);
}
