import { toolSchema } from "../../definitions/tool.ts";
import { checkTool } from "../check-tools.ts";
import { Entry, type RegistryError } from "../entry.ts";
import { parseYaml } from "../yaml-source.ts";
import { Connections } from "./connection.ts";
import { type OpenApiDocument, Unsupported } from "./document.ts";
import { type Source, toolFor } from "./operation.ts";
import type { LeftOut, Listed } from "./operations.ts";
import { Template, upperSnake } from "./template.ts";
import { comment, toolYaml } from "./write.ts";

const TOOLS_KEY = "tools:\n";
/** Every variable is set to this while a tool is checked. It does for a URL and for a secret alike. */
const PLACEHOLDER = "https://example.invalid";

export interface ImportOptions {
  /** What the variables' names start with. */
  prefix?: string;
  /** Headers for every tool, as the registry takes them, so they may read variables. */
  headers: [name: string, value: string][];
  /** What is known to be left out already, for the comment at the top. */
  leftOut: LeftOut[];
}

export interface Imported {
  yaml: string;
  tools: { name: string; operation: string; operation_id: string | null; notes: string[] }[];
  left_out: LeftOut[];
  variables: { name: string; has_default: boolean }[];
}

/** Writes a registry file with an `http` tool for each operation that can have one. */
export function importOperations(document: OpenApiDocument, operations: Listed[], options: ImportOptions): Imported {
  const { title = "", version = "" } = document.root.info ?? {};
  // With no start of its own, a file could name a variable that holds someone else's secret, such as OPENAI_API_KEY.
  const { prefix = ["OPENAPI", upperSnake(title.toLowerCase().replace(/['’]s\b/g, ""))].filter(Boolean).join("_") } =
    options;
  const headers = new Map(options.headers.map(([name, value]) => [name.toLowerCase(), ownValue(value)]));
  const source: Source = { document, connections: new Connections(document, prefix), headers };
  const [tools, leftOut]: [Imported["tools"], LeftOut[]] = [[], [...options.leftOut]];
  const blocks: string[] = [];
  const variables = new Map<string, boolean>();
  for (const operation of operations) {
    const { name, label, id = null } = operation;
    try {
      const { definition, notes } = toolFor(source, operation);
      const written = toolYaml(name, definition);
      assertLoads(name, written.text, written.variables.keys());
      for (const [variable, hasDefault] of written.variables) variables.set(variable, hasDefault);
      const comments = [label, ...notes].map((line) => `  ${comment(line)}\n`);
      blocks.push(comments.join("") + written.text.slice(TOOLS_KEY.length));
      tools.push({ name, operation: label, operation_id: id, notes });
    } catch (error) {
      if (!(error instanceof Unsupported)) throw error;
      leftOut.push({ operation: id ? `${label} (${id})` : label, cause: error.message });
    }
  }
  const section = (heading: string, lines: string[]) =>
    lines.length > 0 ? ["", heading, ...lines.map((line) => `- ${line}`)] : [];
  const top = [
    `Imported from the OpenAPI file of ${`${title} ${version}`.trim() || "an API with no title"}.`,
    "Review each tool before use: its URL, its effect, and the descriptions that a model will read.",
    ...section(
      "Variables:",
      [...variables].map(([name, hasDefault]) => (hasDefault ? `${name} (optional)` : name)),
    ),
    ...section(
      "Left out:",
      leftOut.map(({ operation, cause }) => `${operation}: ${cause}.`),
    ),
  ];
  return {
    yaml: `${top.map(comment).join("\n")}\n\n${TOOLS_KEY}${blocks.join("\n")}`,
    tools,
    left_out: leftOut,
    variables: [...variables].map(([name, has_default]) => ({ name, has_default })),
  };
}

function ownValue(source: string): Template {
  const references = [...source.matchAll(/(?<!\$)\$\{(\w+)(:?)/g)];
  return new Template(
    source,
    references.map(([, name = "", operator]) => [name, operator !== ""]),
  );
}

/** Reads a tool back as start-up will, so that one bad schema does not keep the whole file from loading. */
function assertLoads(name: string, text: string, variables: Iterable<string>): void {
  const errors: RegistryError[] = [];
  const [source] = parseYaml(text, (_line, cause) => errors.push({ file: "", cause }));
  if (source) {
    const entry = new Entry({ file: "", source, path: ["tools", name] }, errors);
    const environment = Object.fromEntries([...variables].map((variable) => [variable, PLACEHOLDER]));
    const { tools } = source.value as { tools: Record<string, unknown> };
    const tool = entry.read(toolSchema, tools[name], environment);
    if (tool) checkTool(entry, name, tool);
  }
  if (errors[0]) throw new Unsupported(`its tool would not load: ${errors[0].cause}`);
}
