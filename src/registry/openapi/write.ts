import { Document, Scalar, type ScalarTag, visit } from "yaml";
import { exactDigitsOf, isExactNumber } from "../../contract/exact-numbers.ts";
import { escaped, Template } from "./template.ts";

/** Text with anything else is put in double quotes, the one style of YAML in which a character can be escaped. */
const PLAIN_TEXT = /^[ -~\n]*$/;

const EXACT_NUMBER: ScalarTag = {
  tag: "tag:yaml.org,2002:float",
  default: true,
  identify: isExactNumber,
  resolve: String,
  stringify: ({ value }) => exactDigitsOf(value) ?? "",
};

/** One tool as a registry file of its own, and the variables that it reads. */
export function toolYaml(name: string, definition: object) {
  const variables = new Map<string, boolean>();
  const toSource = (_key: unknown, value: unknown) => {
    if (!(value instanceof Template)) return typeof value === "string" ? escaped(value) : value;
    for (const [variable, hasDefault] of value.variables) variables.set(variable, hasDefault);
    return value.source;
  };
  const document = new Document({ tools: { [name]: definition } }, toSource, {
    aliasDuplicateObjects: false,
    customTags: (tags) => [EXACT_NUMBER, ...tags],
  });
  visit(document, {
    Scalar(role, scalar) {
      const { value } = scalar;
      if (typeof value !== "string") return;
      // The registry reads a plain `<<` as a merge, and a block that starts or ends in white space is easily changed.
      const needsQuotes = !PLAIN_TEXT.test(value) || value === "<<" || value !== value.trim() || / \n/.test(value);
      if (needsQuotes || (role === "key" && value.includes("\n"))) scalar.type = Scalar.QUOTE_DOUBLE;
    },
    Seq(_role, list) {
      list.flow = list.items.every((item) => item instanceof Scalar && !String(item.value).includes("\n"));
    },
  });
  const text = document.toString({
    lineWidth: 0,
    blockQuote: "literal",
    doubleQuotedAsJSON: true,
    flowCollectionPadding: false,
  });
  return { text, variables };
}

/** One line of comment. Whatever any reader of YAML could take for the end of a line becomes a space. */
export function comment(text: string): string {
  return `# ${text.replace(/[\p{Cc}\p{Z}]+/gu, " ")}`.trimEnd();
}
