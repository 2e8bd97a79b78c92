import type { JsonObject } from "../../contract/json.ts";
import { clip } from "../../contract/wording.ts";
import { Arguments, JSON_TYPE } from "./arguments.ts";
import { addBody } from "./body.ts";
import { type Connections, type Credential, headerOf } from "./connection.ts";
import { type OpenApiDocument, Unsupported } from "./document.ts";
import {
  type Operation,
  operationSchema,
  type Parameter,
  type PathItem,
  parameterSchema,
  responseSchema,
} from "./objects.ts";
import { SchemaConverter } from "./schemas.ts";
import { joined, type Template } from "./template.ts";

const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"];
/** With its ellipsis, this is the longest that some model servers take. */
const MAX_DESCRIPTION_LENGTH = 1023;

/** An operation, and where it stands in the file. */
export interface Located {
  method: string;
  path: string;
  item: PathItem;
  written: unknown;
}

export interface Source {
  document: OpenApiDocument;
  connections: Connections;
  /** The user's own, with names in lower case. They win over the file's. */
  headers: ReadonlyMap<string, Template>;
}

/** An `http` tool's keys, and what its reviewer should know. Throws `Unsupported` if there can be no such tool. */
export function toolFor(source: Source, { method, path, item, written }: Located) {
  const { document, connections } = source;
  if (!METHODS.includes(method)) throw new Unsupported(`an http tool cannot send ${method}`);
  if (!path.startsWith("/")) throw new Unsupported("its path does not start with /");
  const operation = document.read(operationSchema, written, "it");
  const notes = new Set(operation.deprecated ? ["The file marks it as deprecated."] : []);
  const note = (text: string) => void notes.add(text);
  const server = operation.servers?.[0] ?? item.servers?.[0] ?? document.root.servers?.[0];
  const credentials = connections
    .credentials(operation.security ?? document.root.security ?? [], server)
    .filter((credential) => !source.headers.has(headerOf(credential) ?? ""));
  for (const credential of credentials) if (credential.note) note(credential.note);

  const schemas = new SchemaConverter(document, note);
  const args = new Arguments(schemas, note);
  const parameters = parametersIn(document, item, operation);
  const [route = "", ownQuery = ""] = path.replace(/#.*/s, "").split(/\?(.*)/s);
  args.addParameters(parameters.filter((parameter) => !isSupplied(parameter, source.headers, credentials, ownQuery)));
  const slots = new Map<string, string>();
  const withSlots = (text: string) =>
    text.replace(/\{([^{}]+)\}|[\s{}\\]/g, (match, name?: string) => {
      if (name === undefined) return encodeURIComponent(match);
      const declared = parameters.find((parameter) => parameter.in === "path" && parameter.name === name);
      slots.set(name, slots.get(name) ?? args.addSlot(name, declared));
      return `{${slots.get(name)}}`;
    });
  const url = urlOf(connections.baseUrl(server), withSlots(route), withSlots(ownQuery), credentials);
  const body = addBody({ document, schemas, args, note }, method, operation.requestBody);
  const headers = new Map<string, string | Template>([
    ...acceptHeader(document, operation.responses),
    ...args.headers,
    ...credentials.flatMap(({ header }) => (header ? [header] : [])),
    ...source.headers,
  ]);
  const oauth2 = credentials.find((credential) => credential.oauth2)?.oauth2;
  const isRead = method === "GET";
  const definition = {
    kind: "http",
    description: descriptionOf(operation) || `${method} ${path}`,
    method,
    url,
    ...(headers.size > 0 && { headers: Object.fromEntries(headers) }),
    ...(oauth2 && { auth: { oauth2 } }),
    ...(isRead ? { effect: "read" } : { effect: "unsafe", approval: "always", body: body.kind }),
    ...(body.from && { body_from: body.from }),
    ...(body.kind !== "none" && !body.from && slots.size > 0 && { slots_in_body: false }),
    ...(args.query.length > 0 && { query: args.query }),
    ...(args.encoding.size > 0 && { encoding: Object.fromEntries(args.encoding) }),
    parameters: schemas.convert(args.properties, args.required, body.additionalProperties ?? false),
  };
  return { definition, notes: [...notes] };
}

/** An operation's own parameter replaces its path's of the same name and place. */
function parametersIn(document: OpenApiDocument, item: PathItem, operation: Operation): Parameter[] {
  const all = [...(item.parameters ?? []), ...(operation.parameters ?? [])].map((written) =>
    document.read(parameterSchema, written, "one of its parameters"),
  );
  return [...new Map(all.map((parameter) => [`${parameter.in} ${parameter.name}`, parameter])).values()];
}

/** Files often list a key both as a security scheme and as a parameter. A model must never be asked for it. */
function isSupplied(
  { name, in: place }: Parameter,
  ownHeaders: Source["headers"],
  credentials: Credential[],
  ownQuery: string,
): boolean {
  if (place === "query")
    return new URLSearchParams(ownQuery).has(name) || credentials.some(({ query }) => query?.[0] === name);
  const header = name.toLowerCase();
  return place === "header" && (ownHeaders.has(header) || credentials.some((one) => one.header?.[0] === header));
}

function urlOf(base: Template, route: string, ownQuery: string, credentials: Credential[]): Template {
  const keys = credentials.flatMap(({ query }) =>
    query ? [joined(`${new URLSearchParams({ [query[0]]: "" })}`, query[1])] : [],
  );
  const query = [...(ownQuery ? [ownQuery] : []), ...keys].flatMap((part, index) => [index === 0 ? "?" : "&", part]);
  return joined(base, route, ...query);
}

/** Where the server could also answer in XML or the like, JSON is asked for. */
function acceptHeader(document: OpenApiDocument, responses: JsonObject = {}): [string, string][] {
  const [, success] = Object.entries(responses).find(([status]) => status.startsWith("2")) ?? [];
  try {
    const types = Object.keys(document.read(responseSchema, success, "its response").content ?? {});
    const json = types.find((type) => JSON_TYPE.test(type));
    return json && types.length > 1 ? [["accept", json]] : [];
  } catch (error) {
    // A reply is passed on as it comes, so the tool does not depend on what the file says of it.
    if (error instanceof Unsupported) return [];
    throw error;
  }
}

function descriptionOf({ summary = "", description = "" }: Operation): string {
  const parts = description.trim().startsWith(summary.trim()) ? [description] : [summary, description];
  return clip(
    parts
      .map((part) => part.trim())
      .join("\n\n")
      .trim(),
    MAX_DESCRIPTION_LENGTH,
  );
}
