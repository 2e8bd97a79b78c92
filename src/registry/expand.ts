// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the messages show the registry's own syntax
import { messageOf } from "../contract/errors.ts";
import { type Environment, readVariable } from "../settings/environment.ts";

export interface Expansion {
  text: string;
  /** The variables whose values went into it. */
  used: Map<string, string>;
  /** Whether it opens with a reference that came out empty, as `${BASE:-}/path` can. */
  startsEmpty: boolean;
}

const MAX_NESTING = 8;
const SYNTAX = "write ${NAME}, ${NAME:-default} or ${NAME:+text}, or $${ for a literal ${";

/** Fills in the references in one scalar. What a variable holds is never read again as a reference. Throws on a bad reference. */
export function expand(source: string, environment: Environment, depth = 0): Expansion {
  if (depth > MAX_NESTING) throw new Error(`nests references more than ${MAX_NESTING} deep`);
  const expansion: Expansion = { text: "", used: new Map(), startsEmpty: false };
  let at = 0;
  for (let start = source.indexOf("${"); start !== -1; start = source.indexOf("${", at)) {
    if (source[start - 1] === "$") {
      expansion.text += `${source.slice(at, start)}{`;
      at = start + 2;
      continue;
    }
    const end = closingBrace(source, start + 1);
    const { text, used } = resolveReference(source.slice(start + 2, end), environment, depth);
    expansion.text += source.slice(at, start) + text;
    expansion.startsEmpty ||= start === 0 && text === "";
    for (const [name, value] of used) expansion.used.set(name, value);
    at = end + 1;
  }
  expansion.text += source.slice(at);
  return expansion;
}

function closingBrace(source: string, opening: number): number {
  for (let at = opening, open = 0; at < source.length; at++) {
    if (source[at] === "{") open++;
    else if (source[at] === "}" && --open === 0) return at;
  }
  throw new Error(`has a \${ that is never closed: ${SYNTAX}`);
}

function resolveReference(reference: string, environment: Environment, depth: number): Omit<Expansion, "startsEmpty"> {
  const [, name, operator, operand = ""] = /^([A-Za-z_]\w*)(?:(:[-+])(.*))?$/s.exec(reference) ?? [];
  if (!name) throw new Error(`has a \${…} that cannot be read: ${SYNTAX}`);
  const value = lookUp(environment, name);
  if (operator === ":+") return expand(value === undefined ? "" : operand, environment, depth + 1);
  if (value !== undefined) return { text: value, used: new Map([[name, value]]) };
  if (operator) return expand(operand, environment, depth + 1);
  throw new Error(
    `needs ${name}, which is not set: set it, write \${${name}:-} to allow that, or $\${ for a literal \${`,
  );
}

function lookUp(environment: Environment, name: string): string | undefined {
  try {
    return readVariable(environment, name)?.trim() || undefined;
  } catch (error) {
    throw new Error(`needs ${name}, but ${name}_FILE ${messageOf(error)}`, { cause: error });
  }
}
