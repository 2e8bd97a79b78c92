import { createReadStream } from "node:fs";
import { resolve } from "node:path";
import { didYouMean, quote } from "../contract/wording.ts";
import { openDocument } from "../registry/openapi/document.ts";
import { importOperations } from "../registry/openapi/import.ts";
import { type Listed, listOperations } from "../registry/openapi/operations.ts";
import { MAX_FILE_BYTES } from "../settings/environment.ts";
import { readText } from "./arguments.ts";
import { EXIT, type ExitCode, UsageError } from "./exit.ts";
import { counted, oneLine, type Terminal } from "./terminal.ts";

const MAX_SPEC_BYTES = 128 * 1024 * 1024;

interface Options {
  operation?: string[];
  tag?: string[];
  prefix?: string;
  header?: string[];
}

export async function importOpenApi(terminal: Terminal, file: string, options: Options): Promise<ExitCode> {
  const { cwd, stdin } = terminal.host;
  if (/^https?:\/\//i.test(file)) throw new UsageError("Nothing is fetched. Download the file, and give its path.");
  const [prefix, headers] = [prefixIn(options.prefix), (options.header ?? []).map(headerIn)];
  const name = file === "-" ? "standard input" : file;
  const text = await readText(name, file === "-" ? stdin : createReadStream(resolve(cwd, file)), MAX_SPEC_BYTES);
  const document = await openDocument(name, text);
  const { operations, leftOut } = listOperations(document);
  const isWhole = !options.operation && !options.tag;
  const imported = importOperations(document, isWhole ? operations : chosen(operations, options), {
    prefix,
    headers,
    leftOut: isWhole ? leftOut : [],
  });

  const { yaml, tools, left_out, variables } = imported;
  if (tools.length > 0) terminal.say(yaml.trimEnd());
  terminal.data(imported);
  for (const { operation, cause } of left_out) terminal.note(oneLine(`Left out ${operation}: ${cause}.`));
  terminal.note(`Imported ${counted(tools.length, "tool")}, and left out ${left_out.length}.`);
  const noted = tools.filter(({ notes }) => notes.length > 0).length;
  if (noted > 0) terminal.note(`Read the comments above ${counted(noted, "tool")}.`);
  const unset = variables.flatMap(({ name, has_default }) => (has_default ? [] : [name]));
  if (unset.length > 0) terminal.note(`Set ${unset.join(", ")}.`);
  if (Buffer.byteLength(yaml) > MAX_FILE_BYTES)
    terminal.warn(
      `A registry file may have ${MAX_FILE_BYTES} bytes, and this has more. Split it with --tag or --operation.`,
    );
  return tools.length > 0 ? EXIT.ok : EXIT.failed;
}

/** The operations that any of the options names. Each value must name some, or a slip would pass unseen. */
function chosen(operations: Listed[], { operation = [], tag = [] }: Options): Listed[] {
  const matching = (option: string, values: string[], namesOf: (one: Listed) => string[]) =>
    values.flatMap((value) => {
      const found = operations.filter((one) => namesOf(one).includes(value));
      if (found.length > 0) return found;
      const hint = didYouMean(value, new Set(operations.flatMap(namesOf)));
      throw new UsageError(`${option} ${quote(value)} names no operation of the file${hint}.`);
    });
  const picked = new Set([
    ...matching("--operation", operation, ({ id, name, label }) => [id ?? name, name, label]),
    ...matching("--tag", tag, ({ tags }) => tags),
  ]);
  return operations.filter((one) => picked.has(one));
}

function prefixIn(text: string | undefined): string | undefined {
  if (text === undefined || /^[A-Za-z]\w*$/.test(text)) return text?.replace(/_+$/, "");
  throw new UsageError("--prefix starts variables' names: use a letter, and then letters, digits and _.");
}

function headerIn(text: string): [string, string] {
  const [, name, value] = /^\s*([\w-]+)\s*:\s*(\S.*?)\s*$/.exec(text) ?? [];
  if (name && value && !/^(bearer|basic|token)$/i.test(value)) return [name, value];
  // biome-ignore lint/suspicious/noTemplateCurlyInString: the message shows the registry's own syntax
  throw new UsageError("--header takes a name and a value, in single quotes: 'Authorization: Bearer ${API_TOKEN}'.");
}
