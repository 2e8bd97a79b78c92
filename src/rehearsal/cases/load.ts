import { dirname, relative, resolve } from "node:path";
import { EncodingError } from "../../contract/decode-text.ts";
import { ConfigurationError, messageOf } from "../../contract/errors.ts";
import { isJsonObject, isNestedDeeperThan, MAX_JSON_DEPTH } from "../../contract/json.ts";
import { parseWith } from "../../contract/schema-errors.ts";
import { didYouMean, pathText, quote } from "../../contract/wording.ts";
import type { Registry } from "../../definitions/registry.ts";
import { type Path, parseYaml, type YamlSource } from "../../registry/yaml-source.ts";
import { readTextFile } from "../../settings/environment.ts";
import { findFiles } from "../find-files.ts";
import { type Case, caseFileSchema } from "./format.ts";

const MAX_REPORTED_ERRORS = 50;

export interface LocatedCase extends Case {
  /** `file:line` of a part of the case. */
  at(...path: Path): string;
}

export function findCaseFiles(folder: string): string[] {
  return findFiles(folder, /\.test\.ya?ml$/i);
}

function unknownNames(testCase: Case, { agents, tools }: Registry): { path: Path; message: string }[] {
  const check = (path: Path, what: string, name: string, known: ReadonlyMap<string, unknown>) =>
    known.has(name) ? [] : [{ path, message: `there is no ${what} ${quote(name)}${didYouMean(name, known.keys())}` }];
  const callable = new Map<string, unknown>([...tools, ["remember", true], ["recall", true]]);
  return [
    ...check(["agent_id"], "agent", testCase.agent_id, agents),
    ...testCase.active_tool_set.flatMap((tool, index) => check(["active_tool_set", index], "tool", tool, callable)),
    ...Object.keys(testCase.model_replies).flatMap((id) => check(["model_replies", id], "agent", id, agents)),
    ...Object.keys(testCase.tool_replies).flatMap((tool) => check(["tool_replies", tool], "tool", tool, tools)),
    ...Object.keys(testCase.policy_replies).flatMap((tool) => check(["policy_replies", tool], "tool", tool, callable)),
  ];
}

function casesIn(source: YamlSource, file: string, registry: Registry, errors: string[]): LocatedCase[] {
  const at = (...path: Path) => `${file}:${source.lineOf(path)}`;
  const report = (path: Path, message: string) => errors.push(`${at(...path)}: ${pathText(path)}: ${message}`);
  if (!isJsonObject(source.value) || isNestedDeeperThan(source.value, MAX_JSON_DEPTH)) {
    errors.push(`${at()}: must be a map with the key cases, nested at most ${MAX_JSON_DEPTH} deep`);
    return [];
  }
  // As in the registry, `x-` keys are a place for anchors.
  const members = Object.entries(source.value).filter(([key]) => !key.startsWith("x-"));
  const parsed = parseWith(caseFileSchema, Object.fromEntries(members));
  for (const { path, message } of parsed.errors ?? []) report(path, message);
  return (parsed.errors ? [] : parsed.data.cases).map((testCase, index) => {
    for (const { path, message } of unknownNames(testCase, registry)) report(["cases", index, ...path], message);
    return { ...testCase, at: (...path) => at("cases", index, ...path) };
  });
}

function readCaseFile(path: string, file: string, registry: Registry, errors: string[]): LocatedCase[] {
  let text: string;
  try {
    text = readTextFile(path);
  } catch (error) {
    errors.push(`${file}${error instanceof EncodingError ? `:${error.line}` : ""}: ${messageOf(error)}`);
    return [];
  }
  const errorsBefore = errors.length;
  const sources = parseYaml(text, (line, cause) => errors.push(`${file}:${line}: ${cause}`));
  const cases = sources.flatMap((source) => (source.value === null ? [] : casesIn(source, file, registry, errors)));
  if (cases.length === 0 && errors.length === errorsBefore) errors.push(`${file}: holds no cases`);
  return cases;
}

/** Throws one `ConfigurationError` with a line, `file:line: cause`, for each error. */
export function loadCases(paths: string[], registry: Registry, cwd: string): LocatedCase[] {
  const errors: string[] = [];
  const cases = paths.flatMap((path) => {
    const file = relative(cwd, path);
    const found = readCaseFile(path, file.startsWith("..") ? path : file, registry, errors);
    return found.map((one) => ({ ...one, attachments: one.attachments?.map((name) => resolve(dirname(path), name)) }));
  });
  if (errors.length > 0) throw new ConfigurationError(errors.slice(0, MAX_REPORTED_ERRORS).join("\n"));
  return cases;
}
