import { EncodingError } from "../contract/decode-text.ts";
import { messageOf } from "../contract/errors.ts";
import { isJsonObject } from "../contract/json.ts";
import { unknownKeyMessage } from "../contract/schema-errors.ts";
import { pathText } from "../contract/wording.ts";
import { readTextFile } from "../settings/environment.ts";
import type { Place, RegistryError } from "./entry.ts";
import { parseYaml, type YamlSource } from "./yaml-source.ts";

const SECTIONS = ["models", "tools", "agents", "approvers", "budgets"] as const;
type Section = (typeof SECTIONS)[number];

/** A name in one of the sections, and what was written for it. */
export interface Declaration {
  section: Section;
  name: string;
  value: unknown;
  place: Place;
}

export function readDeclarations(file: string, errors: RegistryError[]): Declaration[] {
  try {
    const sources = parseYaml(readTextFile(file), (line, cause) => errors.push({ file, line, cause }));
    return sources.flatMap((source) => declarationsIn(file, source, errors));
  } catch (error) {
    if (error instanceof EncodingError)
      errors.push({ file, line: error.line, cause: `${error.message}: save it as UTF-8` });
    else errors.push({ file, cause: messageOf(error) });
    return [];
  }
}

function declarationsIn(file: string, source: YamlSource, errors: RegistryError[]): Declaration[] {
  const refuse = (path: string[], cause: string): [] => {
    errors.push({ file, line: source.lineOf(path), cause: `${pathText(path)} ${cause}`.trim() });
    return [];
  };
  if (source.value === null) return [];
  if (!isJsonObject(source.value)) return refuse([], "must hold the keys models, tools or agents");
  return Object.entries(source.value).flatMap(([key, members]) => {
    // As in Compose, `x-` keys are a place for anchors.
    if (key.startsWith("x-")) return [];
    const section = SECTIONS.find((known) => known === key);
    if (!section) return refuse([key], unknownKeyMessage(key, SECTIONS));
    if (members === null) return [];
    if (!isJsonObject(members))
      return refuse([key], 'must map each name to its definition: "name:", with no "-" before it');
    return Object.entries(members).map(([name, value]) => ({
      section,
      name,
      value,
      place: { file, source, path: [section, name] },
    }));
  });
}
