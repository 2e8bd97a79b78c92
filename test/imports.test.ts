import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

const SOURCE = fileURLToPath(new URL("../src", import.meta.url));

/** A folder may import from its own layer and from those below. */
const LAYERS = [
  ["index.ts", "cli"],
  ["rehearsal"],
  ["service"],
  ["transports"],
  ["runs"],
  ["patterns"],
  ["langgraph"],
  ["gate", "replica"],
  ["run-log"],
  ["registry", "models", "tools", "store", "outbound", "telemetry", "settings"],
  ["policy"],
  ["definitions"],
  ["client"],
  ["contract"],
];

const LANGGRAPH_INTERNALS =
  /__pregel|_streamIterator|lc_graph_name|branch:to:|checkpoint_ns|langgraph_[a-z]|"__(start|return|error_source_node)__"|langgraph\/pregel/;
/** The command line talks to a service, and its demo serves a scripted model. The typed client runs in its caller's process. */
const OPENS_SOCKET =
  /(?<![.\w#])fetch\([^:)]*[,)]|\b(createConnection|createServer|new (WebSocket|EventSource))\(|import \{[^}]*\b(connect|request|Socket)\b[^}]*\} from "node:/;

/** What only some files may import, because an invariant rests on it. */
const GUARDED = [
  { what: /^(undici|node:https|node:http2|node:dgram)$/, only: /^outbound\// },
  { what: /^(pg|@electric-sql\/pglite|graphile-worker)$/, only: /^store\// },
  { what: /^langsmith/, only: /^$/ },
];

const files = readdirSync(SOURCE, { recursive: true, encoding: "utf8" }).filter((file) => file.endsWith(".ts"));
const imports = files.flatMap((file) => {
  const text = readFileSync(join(SOURCE, file), "utf8");
  const statements = text.matchAll(/(?:^(?:import|export)( type)?\b[^;"]*?from |\bimport[ (])"([^"]+)"/gm);
  return [...statements].map(([, type, target]) => ({
    file: file.replaceAll(sep, "/"),
    target,
    isType: Boolean(type),
  }));
});
const layerOf = (path: string) => LAYERS.findIndex((folders) => folders.includes(path.split(/[/\\]/)[0]));

test("every source folder has a layer", () => {
  expect(files.filter((file) => layerOf(file) === -1)).toEqual([]);
});

test("imports point one way", () => {
  const own = imports.filter(({ target }) => target.startsWith(".") && target.endsWith(".ts"));
  const upward = own.filter(
    ({ file, target }) => layerOf(relative(SOURCE, join(SOURCE, dirname(file), target))) < layerOf(file),
  );
  expect(own.length).toBeGreaterThan(files.length);
  expect(upward).toEqual([]);
});

test("connections are opened in one place each", () => {
  const guarded = imports.filter(({ target, isType }) => !isType && GUARDED.some(({ what }) => what.test(target)));
  expect(guarded.map(({ target }) => target)).toEqual(expect.arrayContaining(["undici", "pg"]));
  expect(
    guarded.filter(({ file, target }) => GUARDED.some(({ what, only }) => what.test(target) && !only.test(file))),
  ).toEqual([]);
});

/** Gives one cycle as its members in order, or nothing. */
function findCycle(edges: [from: string, to: string][]): string[] | undefined {
  const finished = new Set<string>();
  const descend = (node: string, above: string[]): string[] | undefined => {
    if (above.includes(node)) return [...above.slice(above.indexOf(node)), node];
    if (finished.has(node)) return undefined;
    finished.add(node);
    return edges
      .filter(([from, to]) => from === node && to !== node)
      .map(([, to]) => descend(to, [...above, node]))
      .find(Boolean);
  };
  return edges.map(([from]) => descend(from, [])).find(Boolean);
}

test("imports form no cycle, between files or between folders", () => {
  const edges = imports
    .filter(({ target }) => target.startsWith(".") && target.endsWith(".ts"))
    .map(({ file, target }): [string, string] => [file, join(dirname(file), target).replaceAll(sep, "/")]);
  expect(
    findCycle([
      ["a", "b"],
      ["b", "c"],
      ["c", "b"],
    ]),
  ).toEqual(["b", "c", "b"]);
  expect(findCycle(edges)).toBeUndefined();
  expect(findCycle(edges.map(([from, to]) => [from.split("/")[0], to.split("/")[0]]))).toBeUndefined();
});

function foldersMatching(pattern: RegExp): string[] {
  const matching = files.filter((file) => pattern.test(readFileSync(join(SOURCE, file), "utf8")));
  return [...new Set(matching.map((file) => file.split(sep)[0]))].sort();
}

test("one folder knows LangGraph's internals", () => {
  expect(foldersMatching(LANGGRAPH_INTERNALS)).toEqual(["langgraph"]);
});

test("the service opens no socket outside outbound/", () => {
  expect(foldersMatching(OPENS_SOCKET).filter((folder) => !["outbound", "client"].includes(folder))).toEqual(["cli"]);
});
