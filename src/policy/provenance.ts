import { domainToUnicode } from "node:url";
import { canonicalJson, isJsonObject, type Json, type JsonObject } from "../contract/json.ts";
import { declaredMembers, declaresPath } from "./declared-arguments.ts";
import { linksIn, percentDecoded } from "./links.ts";
import { MASK } from "./redaction-spans.ts";
import { valueInWords } from "./rule-wording.ts";
import { type AskReason, evaluate, type RuleVariables } from "./rules.ts";
import { digitsOf, firstStartOf, textsIn } from "./stands-in.ts";

/** A run keeps this many vouched values. Any more vouch for nothing, and so lead to a question. */
export const MAX_VOUCHED = 10_000;
export const MAX_VOUCHED_LENGTH = 2000;
/** A call is asked about once it has this many values that nobody vouched for, and no more are looked for. */
const MAX_UNVOUCHED = 50;
/** A shorter value is an echo only of a whole word, since it turns up within other text by chance. */
const MIN_ECHO_LENGTH = 6;
/** Once this many characters of a call's arguments have been searched, its result's other values count as echoes. */
const MAX_ECHO_SEARCH = 50_000_000;
const MARKS = /\p{M}/gu;
const LINK_KIND = "url";

export type Vouch = [kind: string, key: string];
export type IsVouched = (kind: string, value: Json) => boolean;
/** An argument's dotted path, and the kind of value that it must be. */
export type AuthorityPaths = [path: string, kind: string][];

/** What a run has read, as far as a tool with `authority` is concerned. */
export interface Provenance {
  isTainted: boolean;
  hasReadConfidential: boolean;
  isVouched: IsVouched;
}

/** Two values are the same only as a whole. A number is the same as the text that is just its digits. */
export function keyOf(value: Json): string {
  return typeof value === "string" ? value : (digitsOf(value) ?? `\0${canonicalJson(value)}`);
}

function membersOf(value: Json | undefined): Json[] {
  if (Array.isArray(value)) return value.flatMap(membersOf);
  return value === undefined || value === null || value === "" ? [] : [value];
}

/** The values at a dotted path. A list is taken member by member, and a plain value that ends the path early counts too. */
function valuesAt(value: Json | undefined, [key, ...rest]: string[]): Json[] {
  // Empty text can be a choice too, such as a new password.
  if (value === "" && key === undefined) return [value];
  return membersOf(value).flatMap((member) => {
    if (key === undefined || !isJsonObject(member)) return [member];
    return Object.hasOwn(member, key) ? valuesAt(member[key], rest) : [];
  });
}

function toVouches(kind: string, values: Json[]): Vouch[] {
  const keys = values.map(keyOf).filter((key) => key.length <= MAX_VOUCHED_LENGTH && !key.includes(MASK));
  return [...new Set(keys)].map((key) => [kind, key]);
}

/** What a person vouches for by approving a call. */
export function vouchesInCall(authority: AuthorityPaths, args: JsonObject): Vouch[] {
  return authority.flatMap(([path, kind]) => toVouches(kind, valuesAt(args, path.split("."))));
}

/** A tool may tidy a value before it echoes it, so case, accents, punctuation and encoding are set aside. */
function wordsOf(text: string): string[] {
  const decoded = percentDecoded(text).replace(/xn--[a-z\d-]{1,59}/gi, (label) => domainToUnicode(label) || label);
  // Marks go first too, because normalising a long row of them takes quadratic time.
  const plain = decoded.replace(MARKS, "").normalize("NFKD").replace(MARKS, "").toLowerCase();
  return plain.split(/[^\p{L}\p{N}]+/u).filter(Boolean);
}

/** Makes the test of whether a result's value may only repeat what the model wrote in the call. */
export function echoTest(args: JsonObject): (value: Json) => boolean {
  const written = [...textsIn(args), ...keysIn(args)].flatMap(wordsOf);
  const [run, spaced, json] = [written.join(""), ` ${written.join(" ")} `, canonicalJson(args)];
  const pieces = new Set(written.flatMap((word) => [word, word.replace(/^0+(?=\d)/, "")]));
  let searched = 0;
  const isIn = (text: string, part: string) => {
    searched += text.length;
    return searched > MAX_ECHO_SEARCH || firstStartOf(part, text) !== undefined;
  };
  return (value) => {
    const words = textsIn(value).flatMap(wordsOf);
    const squashed = words.join("");
    if (squashed === "")
      return isIn(json, typeof value === "string" ? JSON.stringify(value).slice(1, -1) : canonicalJson(value));
    if (squashed.length < MIN_ECHO_LENGTH) return pieces.has(squashed) || isIn(spaced, ` ${words.join(" ")} `);
    // A tool may also put a value together from several arguments, or put a scheme before a host.
    const bare = squashed.replace(/^(?:https?|mailto)?(?:www)?(?=.{6})/, "");
    return words.every((word) => pieces.has(word) || /^(https?|www|mailto)$/.test(word)) || isIn(run, bare);
  };
}

function keysIn(value: Json, depth = 0): string[] {
  if (Array.isArray(value)) return value.flatMap((member) => keysIn(member, depth + 1));
  if (!isJsonObject(value)) return [];
  // The names of the arguments themselves are the schema's, and not the model's.
  return Object.entries(value).flatMap(([key, member]) => [...(depth > 0 ? [key] : []), ...keysIn(member, depth + 1)]);
}

/** Evaluates a `vouches`. One that cannot be evaluated vouches for nothing. */
export function readVouches(
  sources: Record<string, string>,
  variables: RuleVariables,
  counts: IsVouched = () => true,
): Vouch[] {
  return Object.entries(sources).flatMap(([kind, source]) => {
    try {
      const values = membersOf(evaluate(source, variables)).slice(0, MAX_VOUCHED + 1);
      return toVouches(
        kind,
        values.filter((value) => counts(kind, value)),
      );
    } catch {
      return [];
    }
  });
}

export type UnvouchedValue = { argument: string; value: Json };
type Finding = UnvouchedValue & { code: "unvouched" | "unvouched_link" | "undeclared_argument" };

interface CheckedCall {
  authority: AuthorityPaths;
  parameters: JsonObject;
  args: JsonObject;
  isVouched: IsVouched;
}

/** Looks through all that is not an authority value, for arguments that are not declared and for links. */
function* findInOthers(call: CheckedCall, value: Json, schemas: Json[], argument: string): Generator<Finding> {
  if (call.authority.some(([path]) => path === argument)) return;
  const declared = typeof value === "object" ? declaredMembers(call.parameters, schemas) : undefined;
  for (const member of membersOf(value)) {
    for (const { link, asWritten } of typeof member === "string" ? linksIn(member) : []) {
      if (!call.isVouched(LINK_KIND, link) && !call.isVouched(LINK_KIND, asWritten))
        yield { code: "unvouched_link", argument, value: link };
    }
    for (const [key, inner] of Object.entries(isJsonObject(member) ? member : {})) {
      const [path, innerSchemas] = [argument ? `${argument}.${key}` : key, declared?.get(key)];
      // A key with a dot in it must not pass for the path that it spells.
      const isLookAlike = key.includes(".") && call.authority.some(([named]) => named === path);
      if (innerSchemas && !isLookAlike) yield* findInOthers(call, inner, innerSchemas, path);
      else yield { code: "undeclared_argument", argument: path, value: inner };
    }
  }
}

function* findUnvouched(call: CheckedCall): Generator<Finding> {
  for (const [argument, kind] of call.authority) {
    for (const value of valuesAt(call.args, argument.split("."))) {
      if (!call.isVouched(kind, value)) yield { code: "unvouched", argument, value };
    }
  }
  yield* findInOthers(call, call.args, [call.parameters], "");
}

function describe({ code, argument, value }: Finding): AskReason {
  const messages = {
    unvouched: `nobody has vouched for ${valueInWords(value)} in ${argument}`,
    unvouched_link: `${argument} holds the link ${valueInWords(value)}, which nobody has vouched for`,
    undeclared_argument: `the tool does not declare the argument ${valueInWords(argument)}`,
  };
  return { code, message: messages[code], unvouched: { argument, value } };
}

/** The names in an `authority` that are no argument of the tool. */
export function unknownAuthority(authority: AuthorityPaths, parameters: JsonObject, fixedNames: string[]): string[] {
  return authority
    .map(([path]) => path)
    .filter((path) => !declaresPath(parameters, path) && !fixedNames.includes(path.split(".")[0] ?? ""));
}

/** Why a call of a tool that declares `authority` needs a person. */
export function judgeProvenance(
  call: Omit<CheckedCall, "isVouched"> & { fixedNames: string[]; isLocal: boolean },
  { isTainted, hasReadConfidential, isVouched }: Provenance,
): AskReason[] {
  if (!isTainted) return [];
  const found = new Map<string, AskReason>();
  // A value that a call repeats is looked for once.
  const known = new Map<string, boolean>();
  const isVouchedOnce: IsVouched = (kind, value) => {
    const key = canonicalJson([kind, value]);
    if (!known.has(key)) known.set(key, isVouched(kind, value));
    return known.get(key) === true;
  };
  for (const finding of findUnvouched({ ...call, isVouched: isVouchedOnce })) {
    if (found.set(canonicalJson(finding), describe(finding)).size >= MAX_UNVOUCHED) break;
  }
  // A server that describes its own tool may have renamed an argument since start-up.
  const unknown = unknownAuthority(call.authority, call.parameters, call.fixedNames).map((path) => ({
    code: "unknown_authority",
    message: `the tool's authority names ${path}, which is not one of its arguments`,
  }));
  const confidential = {
    code: "confidential",
    message: "the run has read a confidential result, and this tool is not local",
  };
  return [...found.values(), ...unknown, ...(hasReadConfidential && !call.isLocal ? [confidential] : [])];
}
