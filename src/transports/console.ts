import { hash } from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import { posix, sep } from "node:path";
import type { FastifyInstance } from "fastify";
import { Refusal } from "../contract/errors.ts";

const FOLDER = new URL("../../console/", import.meta.url);

export const SIGN_IN_PATH = "/console/sign-in";

const MEDIA_TYPES = new Map([
  [".html", "text/html; charset=utf-8"],
  [".js", "text/javascript; charset=utf-8"],
  [".css", "text/css; charset=utf-8"],
  [".svg", "image/svg+xml"],
]);

const HEADERS = {
  "content-security-policy": [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join("; "),
  "referrer-policy": "no-referrer",
  "cache-control": "no-cache",
};

/** The specifier of a static import at the start of a line, as the console and its libraries write them. */
const IMPORT = /(?<=^import\b[\w\s{},*$]*\bfrom\s*["'])[^"']+/gm;

/** By their paths under /console/. A request only ever looks a path up here, and never reaches the disk. */
type Files = Map<string, { text: string; etag: string }>;

/**
 * Adds a file and what it imports. A browser cannot resolve a package's name, and an import map would be an inline
 * script, so each such name is replaced with the path under lib/ at which the installed package is then served.
 */
async function addFile(files: Files, path: string, source: URL): Promise<void> {
  if (files.has(path)) return;
  const folder = posix.dirname(path);
  const imported = new Map<string, URL>();
  const link = (specifier: string) => {
    if (specifier.startsWith(".")) {
      imported.set(posix.join(folder, specifier), new URL(specifier, source));
      return specifier;
    }
    const target = `lib/${specifier.replace(/\.js$/, "")}.js`;
    imported.set(target, new URL(import.meta.resolve(specifier)));
    return `./${posix.relative(`/${folder}`, `/${target}`)}`;
  };
  const written = await readFile(source, "utf8");
  const text = path.endsWith(".js")
    ? written.replace(IMPORT, link).replace(/^\/\/# sourceMappingURL=.*/m, "")
    : written;
  files.set(path, { text, etag: `"${hash("sha256", text, "base64url")}"` });
  for (const [next, url] of imported) await addFile(files, next, url);
}

async function loadFiles(): Promise<Files> {
  const files: Files = new Map();
  for (const name of await readdir(FOLDER, { recursive: true })) {
    const path = name.replaceAll(sep, "/");
    if (MEDIA_TYPES.has(posix.extname(path))) await addFile(files, path, new URL(path, FOLDER));
  }
  return files;
}

export function consoleRoutes(app: FastifyInstance): void {
  const open = { config: { isPublic: true }, schema: { hide: true } };
  let files: Promise<Files> | undefined;
  // Relative, so that it holds behind a proxy that adds a path prefix.
  for (const path of ["/", "/console"]) app.get(path, open, (_request, reply) => reply.redirect("console/"));
  // The page could learn this from a 401 of its own, but a browser logs each of those as an error.
  app.get("/console/access.json", open, async (_request, reply) => {
    const { statusCode } = await app.inject("/v1/whoami");
    const hasSignIn = app.hasRoute({ method: "POST", url: SIGN_IN_PATH });
    return reply.headers(HEADERS).send({ needs_key: statusCode === 401, sign_in: hasSignIn });
  });
  app.get<{ Params: { "*": string } }>("/console/*", open, async ({ params, headers }, reply) => {
    files ??= loadFiles();
    const path = params["*"] || "index.html";
    const file = (await files).get(path);
    if (!file) throw new Refusal("not_found", "The console has no such file. It starts at /console/.");
    reply.headers({ ...HEADERS, etag: file.etag, "content-type": MEDIA_TYPES.get(posix.extname(path)) });
    return headers["if-none-match"] === file.etag ? reply.code(304).send() : reply.send(file.text);
  });
}
