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
  ["gate"],
  ["registry", "policy", "models", "tools", "store", "outbound", "telemetry", "settings"],
  ["client"],
  ["contract"],
];

/** What only some files may import, because an invariant rests on it. */
const GUARDED = [
  { what: /^(undici|node:https|node:http2)$/, only: /^outbound\// },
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
