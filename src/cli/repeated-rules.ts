import { canonicalJson } from "../contract/json.ts";
import type { Registry } from "../definitions/registry.ts";

/** A repeated rule changes no verdict, but it is usually a block that was pasted twice. */
export function repeatedRuleWarnings({ tools }: Registry): string[] {
  return [...tools].flatMap(([name, { rules = [] }]) => {
    const texts = rules.map((rule) => canonicalJson(rule));
    return texts.flatMap((text, index) => {
      const first = texts.indexOf(text);
      return first < index
        ? `tool ${name}: rules[${index}] is the same as rules[${first}], and adds nothing. Remove it.`
        : [];
    });
  });
}
