import type { Json } from "../contract/json.ts";
import { didYouMean, quote } from "../contract/wording.ts";
import { bodyOf, type ToolOfKind } from "../definitions/tool.ts";
import { declaredMembers } from "../policy/declared-arguments.ts";
import { checkUrl } from "./check-values.ts";
import type { Entry } from "./entry.ts";
import type { Path } from "./yaml-source.ts";

type HttpTool = ToolOfKind<"http">;

/** The fields of a token request that other keys set. */
const OWN_TOKEN_FIELDS = ["grant_type", "scope", "client_id", "client_secret"];

export function checkAuth(entry: Entry, tool: ToolOfKind<"http" | "mcp">): void {
  if (!tool.auth) return;
  const { oauth2 } = tool.auth;
  const at = (...path: Path) => ["auth", "oauth2", ...path];
  if (tool.url === undefined) entry.report(["auth"], "is for a server with a url: give a command its secrets in env");
  const [header] = headerOf(tool, "authorization");
  if (header) entry.report(["headers", header], "would be replaced by the token of auth: keep one of them");
  checkUrl(entry, at("token_url"), oauth2.token_url);
  if (/^[^/]*\/\/[^/?#]*@/.test(oauth2.token_url))
    entry.report(at("token_url"), "holds a user name or password: give them as client_id and client_secret");
  for (const key of ["client_id", "client_secret"] as const) {
    if (oauth2[key] === "" && oauth2.token_url && tool.url) entry.report(at(key), "must not be empty");
  }
  for (const field of Object.keys(oauth2.token_fields ?? {})) {
    if (OWN_TOKEN_FIELDS.includes(field)) entry.report(at("token_fields", field), "is set by auth.oauth2 itself");
  }
}

/** Checks that the keys which say where arguments go agree with one another and with the schema. */
export function checkPlacement(entry: Entry, tool: HttpTool): void {
  checkBody(entry, tool);
  const { query = [], body_from: bodyFrom } = tool;
  const declared = declaredMembers(tool.parameters ?? {}, [tool.parameters ?? {}]);
  const names = [...declared.keys(), ...Object.keys(tool.fixed_args)];
  // With no declared argument the tool takes any, so no name can be told to be a slip.
  const checkName = (path: Path, name: string, known = declared.size > 0 ? names : []) => {
    if (known.length > 0 && !known.includes(name))
      entry.report(path, `names ${quote(name)}, which is not an argument of the tool${didYouMean(name, known)}`);
  };
  const inUrl = new URLSearchParams(/\?([^#]*)/.exec(tool.url)?.[1]);
  for (const [index, name] of query.entries()) {
    checkName(["query", index], name);
    if (inUrl.has(name)) entry.report(["query", index], `names ${quote(name)}, which the url's query already has`);
    if (name === bodyFrom) entry.report(["query", index], `names ${quote(name)}, which is the body`);
  }
  if (bodyFrom) checkName(["body_from"], bodyFrom);
  const bodySchemas: Json[] = declared.get(bodyFrom ?? "") ?? [];
  const fields = [...declaredMembers(tool.parameters ?? {}, bodySchemas).keys()];
  for (const name of Object.keys(tool.encoding ?? {})) {
    if (!bodyFrom) checkName(["encoding", name], name);
    else if (fields.length > 0) checkName(["encoding", name], name, [...names, ...fields]);
    if (bodyOf(tool) === "json" && (bodyFrom ? name === bodyFrom : !query.includes(name)))
      entry.report(["encoding", name], "is for a query or a form, and this argument goes in the JSON body");
  }
}

function checkBody(entry: Entry, tool: HttpTool): void {
  const body = bodyOf(tool);
  if (tool.method === "GET" && body !== "none") entry.report(["body"], "must be none: a GET has no body");
  if (tool.body_from && body === "none") entry.report(["body_from"], "needs a body: set body to json or form");
  const [header = "", type = ""] = headerOf(tool, "content-type");
  const refuse = (message: string) => entry.report(["headers", header], message);
  if (body !== "none" && /^\s*multipart\//i.test(type))
    refuse("is multipart, which an http tool cannot send: use body: form if the API takes it, or a module tool");
  if (body === "json" && /x-www-form-urlencoded/i.test(type))
    refuse("is that of a form, but the body is JSON: add body: form");
  if (body === "form" && /[/+]json\s*(;|$)/i.test(type))
    refuse("is that of JSON, but the body is a form: take out one of them");
}

/** A header's name as it was written, and its value. */
function headerOf({ headers }: { headers: Record<string, string> }, name: string): [string?, string?] {
  return Object.entries(headers).findLast(([written]) => written.toLowerCase() === name) ?? [];
}
