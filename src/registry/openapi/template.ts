const MAX_WORDS = 3;

/** A value for the registry in which each `${…}` is meant. All other text is escaped when the YAML is written. */
export class Template {
  readonly source: string;
  /** Each variable, and whether it has a default. */
  readonly variables: ReadonlyMap<string, boolean>;

  constructor(source: string, variables: Iterable<[string, boolean]> = []) {
    this.source = source;
    this.variables = new Map(variables);
  }
}

/** Text that the registry will read as it is. */
export function escaped(text: string): string {
  return text.split("${").join("$${");
}

/** `url` is the default. It may come from the file, so what could end or nest a reference is percent-encoded. */
export function variable(name: string, url?: string): Template {
  const fallback = url === undefined ? "" : `:-${url.replace(/[${}]/g, encodeURIComponent)}`;
  return new Template(`\${${name}${fallback}}`, [[name, url !== undefined]]);
}

/** Text that stands before a variable must not end in `$`, which would escape it. */
export function joined(...parts: (string | Template)[]): Template {
  return new Template(
    parts.map((part) => (typeof part === "string" ? escaped(part) : part.source)).join(""),
    parts.flatMap((part) => (typeof part === "string" ? [] : [...part.variables])),
  );
}

/** The first words of a name, as part of a variable's: `petstoreAuth` is `PETSTORE_AUTH`. */
export function upperSnake(text: string): string {
  const words = text.replace(/([a-z\d])([A-Z][a-z])/g, "$1 $2").match(/[A-Za-z\d]{1,32}/g) ?? [];
  return words.slice(0, MAX_WORDS).join("_").toUpperCase();
}
